//! Runs the `git` program. Only plumbing that reads objects or fills a mirror: no hook or filter ever runs.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

use crate::fault::Fault;
use crate::text::excerpt;

const TIMEOUT: Duration = Duration::from_secs(600);
/// What git needs to find its helpers, its settings and the network. The daemon's secrets are not among them.
const INHERITED: [&str; 12] = [
    "PATH",
    "HOME",
    "XDG_CONFIG_HOME",
    "GIT_SSL_CAINFO",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTPS_PROXY",
    "https_proxy",
    "http_proxy",
    "ALL_PROXY",
    "NO_PROXY",
    "no_proxy",
];

fn git(repository: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
    command.arg("-C").arg(repository).args([
        "-c",
        "core.hooksPath=/dev/null",
        "-c",
        "maintenance.auto=false",
    ]);
    // Its own group, so that Ctrl-C on the daemon does not fail a run that is being handed back.
    command.args(arguments).stdin(Stdio::null()).process_group(0).kill_on_drop(true);
    command
}

fn cannot_start(error: std::io::Error) -> Fault {
    match error.kind() {
        std::io::ErrorKind::NotFound => Fault::permanent("git is not installed", "Install git."),
        _ => Fault::passing(format!("cannot run git: {error}")),
    }
}

/// Git's output, or its complaint.
async fn output(mut command: Command) -> Result<Result<String, String>, Fault> {
    let output = tokio::time::timeout(TIMEOUT, command.output()).await;
    let output = output.map_err(|_| Fault::passing("git took over ten minutes"))?.map_err(cannot_start)?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    match output.status.code() {
        Some(0) => Ok(Ok(text(&output.stdout))),
        Some(_) => Ok(Err(excerpt(&text(&output.stderr), 400))),
        None => Err(Fault::passing(format!("git was ended by {}", output.status))),
    }
}

pub async fn run(repository: &Path, arguments: &[&str]) -> Result<String, Fault> {
    output(git(repository, arguments)).await?.map_err(|complaint| {
        let cause = format!("git {} failed on the agent's repository: {complaint}", arguments[0]);
        Fault::permanent(cause, "Check the agent's repo, and that it has a commit.")
    })
}

/// The token reaches git through the environment of this one command.
pub async fn fetch(mirror: &Path, url: &str, refspec: &str, token: &SecretString) -> Result<(), Fault> {
    let mut command = git(mirror, &["fetch", "--quiet", "--no-tags", "--", url, refspec]);
    let credential = STANDARD.encode(format!("x-access-token:{}", token.expose_secret()));
    command.env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_KEY_0", format!("http.{url}.extraHeader"));
    command.env("GIT_CONFIG_VALUE_0", format!("Authorization: Basic {credential}"));
    output(command).await?.map(drop).map_err(|complaint| {
        const LASTING: [&str; 7] = [
            "not found",
            "does not appear to be",
            "couldn't find remote ref",
            "not our ref",
            "could not read Username",
            "Authentication failed",
            "error: 403",
        ];
        let cause = format!("cannot fetch the repository: {complaint}");
        if LASTING.iter().any(|sign| complaint.contains(sign)) {
            Fault::permanent(
                cause,
                "Check git_url under [github], and that the token may read the repository's contents.",
            )
        } else {
            Fault::passing(cause)
        }
    })
}

/// The contents of a list of objects, in order, from one process.
pub struct Blobs {
    _git: Child,
    output: BufReader<ChildStdout>,
}

impl Blobs {
    pub fn read<'a>(repository: &Path, ids: impl Iterator<Item = &'a str>) -> Result<Self, Fault> {
        let list: String = ids.flat_map(|id| [id, "\n"]).collect();
        let mut command = git(repository, &["cat-file", "--batch", "--buffer"]);
        let mut git = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(cannot_start)?;
        let (mut input, output) =
            git.stdin.take().zip(git.stdout.take()).ok_or_else(|| Fault::passing("git has no pipes"))?;
        // Written aside, or a long list and its output would wait for each other.
        tokio::spawn(async move { input.write_all(list.as_bytes()).await });
        Ok(Self { _git: git, output: BufReader::new(output) })
    }

    pub async fn next(&mut self) -> Result<Bytes, Fault> {
        let broken = |error: std::io::Error| Fault::passing(format!("cannot read from git: {error}"));
        let mut header = String::new();
        self.output.read_line(&mut header).await.map_err(broken)?;
        let size = header.split_whitespace().nth(2).and_then(|size| size.parse::<usize>().ok());
        let size = size.ok_or_else(|| Fault::passing(format!("git gave no object: {}", header.trim())))?;
        let mut content = vec![0; size + 1];
        self.output.read_exact(&mut content).await.map_err(broken)?;
        content.pop();
        Ok(content.into())
    }
}
