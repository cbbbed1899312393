//! Runs the `git` program, on a mirror or on an operator's own repository, and never in a workspace.
//!
//! It does not use `os::process`, because git is given standard input, its output is streamed or is needed after a
//! failure, and its errors are sorted into transient and permanent faults.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use ratchetd_core::fault::Fault;
use ratchetd_core::text::excerpt;
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_ERROR_BYTES: usize = 400;
/// What git needs to find its helpers, its settings and the network. The daemon's secrets are not among them.
const INHERITED_VARIABLES: &str = "PATH HOME XDG_CONFIG_HOME GIT_SSL_CAINFO SSL_CERT_FILE SSL_CERT_DIR HTTPS_PROXY https_proxy \
    http_proxy ALL_PROXY NO_PROXY no_proxy";
const SETTINGS: [&str; 4] = [
    "core.hooksPath=/dev/null",
    "credential.helper=",
    "gc.autoDetach=false",
    "core.quotePath=false",
];
/// Parts of git's error messages which show that a retry will not help.
const PERMANENT_ERRORS: [&str; 7] = [
    "not found",
    "does not appear to be",
    "couldn't find remote ref",
    "not our ref",
    "could not read Username",
    "Authentication failed",
    "error: 403",
];

/// Runs git on a local repository and returns what it printed. A failure of git itself is a permanent fault.
pub async fn run(repository: &Path, arguments: &[&str]) -> Result<String, Fault> {
    feed(repository, arguments, Vec::new()).await
}

/// Does as [`run`], with `input` as standard input.
pub async fn feed(repository: &Path, arguments: &[&str], input: Vec<u8>) -> Result<String, Fault> {
    run_checked(git(repository, arguments), arguments, input).await
}

/// Runs git on a local repository, for a command that can print a result and still fail.
pub async fn run_unchecked(repository: &Path, arguments: &[&str]) -> Result<Output, Fault> {
    output(git(repository, arguments), Vec::new()).await
}

/// Gives git `input` and writes its output to `file`, since that may be too large to hold in memory.
pub async fn run_into_file(
    repository: &Path,
    arguments: &[&str],
    input: Vec<u8>,
    file: std::fs::File,
) -> Result<(), Fault> {
    let mut command = git(repository, arguments);
    command.stdout(file);
    run_checked(command, arguments, input).await.map(drop)
}

/// Returns the path of `name` in the repository's git directory.
pub async fn internal_path(repository: &Path, name: &str) -> Result<PathBuf, Fault> {
    let folder = run(repository, &["rev-parse", "--git-common-dir"]).await?;
    Ok(repository.join(folder.trim_end()).join(name))
}

/// Runs `command` against `url`. The token reaches git through the environment of this one process.
pub async fn run_on_remote(
    mirror: &Path,
    command: &[&str],
    url: &str,
    arguments: &[&str],
    token: Option<&SecretString>,
) -> Result<Output, Fault> {
    let mut command = git(mirror, &[command, &["--", url], arguments].concat());
    if let Some(token) = token {
        let header = format!("Authorization: {}", credential(token));
        command
            .env("GIT_CONFIG_COUNT", "1")
            .env("GIT_CONFIG_KEY_0", format!("http.{url}.extraHeader"))
            .env("GIT_CONFIG_VALUE_0", header);
    }
    output(command, Vec::new()).await
}

/// Returns the value of an `Authorization` header.
pub fn credential(token: &SecretString) -> String {
    let login = format!("x-access-token:{}", token.expose_secret());
    format!("Basic {}", STANDARD.encode(login))
}

pub struct Output {
    pub stdout: String,
    /// Git's standard error, or `None` if git succeeded.
    error: Option<String>,
}

impl Output {
    pub fn has_succeeded(&self) -> bool {
        self.error.is_none()
    }

    /// Git's standard error, which is empty if git succeeded.
    pub fn errors(&self) -> &str {
        self.error.as_deref().unwrap_or_default()
    }

    /// Whether the server rejected the credentials. Git answers a 401 by asking for a user's name.
    pub fn was_denied(&self) -> bool {
        let signs = ["could not read Username", "Authentication failed"];
        self.error
            .as_ref()
            .is_some_and(|error| git_says(error, &signs))
    }

    /// Returns the output of a command that reached a server, or its fault. `verb` completes "cannot … the repository".
    pub fn or_fault(self, verb: &str) -> Result<String, Fault> {
        let Some(error) = self.error else {
            return Ok(self.stdout);
        };
        let cause = format!(
            "cannot {verb} the repository: {}",
            excerpt(&error, MAX_ERROR_BYTES)
        );
        if git_says(&error, &PERMANENT_ERRORS) {
            return Err(Fault::permanent(
                cause,
                "Check the forge's address (git_url under [github], or url under [gitea]), and the token's permission for the repository's contents.",
            ));
        }
        Err(Fault::transient(cause))
    }
}

/// Whether one of git's own lines in `error` has one of `phrases`. The server's lines can quote any file's name, so they
/// do not count. Git's own quote only URLs and references, which hold no space, and every phrase holds one.
fn git_says(error: &str, phrases: &[&str]) -> bool {
    error
        .lines()
        .filter(|line| line.starts_with("fatal: ") || line.starts_with("error: "))
        .any(|line| phrases.iter().any(|phrase| line.contains(phrase)))
}

/// Reads the contents of a list of objects, in order, from one git process.
pub struct Blobs {
    _git: Child,
    output: BufReader<ChildStdout>,
}

impl Blobs {
    pub fn read<'a>(repository: &Path, ids: impl Iterator<Item = &'a str>) -> Result<Self, Fault> {
        let list: String = ids.flat_map(|id| [id, "\n"]).collect();
        let mut command = git(repository, &["cat-file", "--batch", "--buffer"]);
        command.stderr(Stdio::null());
        let mut git = spawn(command, list.into())?;
        let output = git
            .stdout
            .take()
            .ok_or_else(|| Fault::transient("git has no pipe"))?;
        Ok(Self {
            _git: git,
            output: BufReader::with_capacity(64 << 10, output),
        })
    }

    pub async fn next(&mut self) -> Result<Bytes, Fault> {
        let mut header = String::new();
        self.output
            .read_line(&mut header)
            .await
            .map_err(read_fault)?;
        // The header is `<id> <type> <size>`.
        let size = header
            .split_whitespace()
            .nth(2)
            .and_then(|size| size.parse::<usize>().ok());
        let size =
            size.ok_or_else(|| Fault::transient(format!("git gave no object: {}", header.trim())))?;
        // A newline follows the content.
        let mut content = vec![0; size + 1];
        self.output
            .read_exact(&mut content)
            .await
            .map_err(read_fault)?;
        content.pop();
        Ok(content.into())
    }
}

fn git(repository: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs(
        INHERITED_VARIABLES
            .split_whitespace()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
    command
        .arg("-C")
        .arg(repository)
        .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
        .args(arguments);
    // Git gets its own process group, so that Ctrl-C on the daemon does not fail a run that is being handed back.
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true);
    command
}

fn spawn(mut command: Command, input: Vec<u8>) -> Result<Child, Fault> {
    let mut git = command.spawn().map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => Fault::permanent("git is not installed", "Install git."),
        _ => Fault::transient(format!("cannot run git: {error}")),
    })?;
    // Taking the pipe closes it, even if there is no input.
    let stdin = git.stdin.take();
    if let Some(mut pipe) = stdin
        && !input.is_empty()
    {
        // Another task writes the input, or a long input and its output would wait for each other.
        tokio::spawn(async move { pipe.write_all(&input).await });
    }
    Ok(git)
}

async fn output(command: Command, input: Vec<u8>) -> Result<Output, Fault> {
    let output = tokio::time::timeout(TIMEOUT, spawn(command, input)?.wait_with_output()).await;
    let output = output
        .map_err(|_| Fault::transient("git took over ten minutes"))?
        .map_err(read_fault)?;
    let code = output
        .status
        .code()
        .ok_or_else(|| Fault::transient(format!("git was ended by {}", output.status)))?;
    let error = (code != 0).then(|| String::from_utf8_lossy(&output.stderr).into_owned());
    Ok(Output {
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        error,
    })
}

fn read_fault(error: std::io::Error) -> Fault {
    Fault::transient(format!("cannot read from git: {error}"))
}

async fn run_checked(
    command: Command,
    arguments: &[&str],
    input: Vec<u8>,
) -> Result<String, Fault> {
    let Output { stdout, error } = output(command, input).await?;
    let Some(error) = error else {
        return Ok(stdout);
    };
    Err(Fault::permanent(
        format!(
            "git {} failed on the agent's repository: {}",
            arguments[0],
            excerpt(&error, MAX_ERROR_BYTES)
        ),
        "Check the agent's repo and base, and that there is a commit.",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gits_own_words_make_a_fault_permanent() {
        let is_permanent = |error: String| {
            let output = Output {
                stdout: String::new(),
                error: Some(error),
            };
            matches!(output.or_fault("reach"), Err(Fault::Permanent { .. }))
        };
        let from_server = "remote: warning: docs/page not found.md is large\n".repeat(20);
        assert!(!is_permanent(format!("{from_server}fatal: early EOF")));
        assert!(is_permanent(format!(
            "{from_server}fatal: repository 'a' not found"
        )));
    }
}
