//! Chooses the repository whose history is tested, and checks that a local one can be.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail, ensure};
use ratchetd_core::event::RepoName;
use ratchetd_core::harness::Repo;

use crate::app::terminal::Terminal;
use crate::config::Agent;
use crate::ports::Services;

/// `given` is the value of `--repo`. Without it, the agent's own repository is used, or else the current checkout.
pub fn choose(
    given: Option<&str>,
    agent: &Agent,
    services: &Services,
    terminal: &Terminal,
) -> anyhow::Result<Repo> {
    let wanted = match (given, &agent.workspace_config.repo) {
        (Some(given), _) => parse(given, agent),
        (None, Some(own)) => own.clone(),
        (None, None) => Repo::Path(".".into()),
    };
    let checkout = match wanted {
        Repo::Path(path) => checkout_at(&path)?,
        Repo::Forge(name) if services.forge(name.forge()).is_ok() => return Ok(Repo::Forge(name)),
        Repo::Forge(name) => current_checkout_of(&name).with_context(|| {
            format!(
                "{name} cannot be fetched, because its forge's token is not set; set it, or name a clone with --repo PATH"
            )
        })?,
    };
    warn_of_uncommitted_changes(&checkout, terminal);
    Ok(Repo::Path(checkout))
}

/// A value is a path, unless nothing is there and it names one of the agent's repositories on a forge.
fn parse(given: &str, agent: &Agent) -> Repo {
    let mut names = agent
        .forge_repos()
        .filter_map(|pattern| RepoName::parse_on(pattern.forge(), given).ok());
    match names.find(|name| agent.works_in(name)) {
        Some(name) if !Path::new(given).exists() => Repo::Forge(name),
        Some(_) | None => Repo::Path(given.into()),
    }
}

/// Returns the top of the git repository that `path` is in, which must have a commit.
pub fn checkout_at(path: &Path) -> anyhow::Result<PathBuf> {
    let cure = "run this in a clone of your project, or name one with --repo PATH";
    let folder = path.canonicalize().ok().filter(|folder| folder.is_dir());
    let folder = folder.with_context(|| format!("{} is not a folder; {cure}", path.display()))?;
    let top = match git(&folder, &["rev-parse", "--is-bare-repository"])? {
        Ok(is_bare) if is_bare == "true" => git(&folder, &["rev-parse", "--absolute-git-dir"])?,
        Ok(_) => git(&folder, &["rev-parse", "--show-toplevel"])?,
        Err(reason) => Err(reason),
    };
    let top = match top {
        Ok(top) => PathBuf::from(top),
        Err(reason) if reason.contains("not a git repository") => {
            bail!("{} is not in a git repository; {cure}", folder.display())
        }
        Err(reason) => bail!("git cannot read {}: {reason}", folder.display()),
    };
    ensure!(
        git(&top, &["rev-parse", "--verify", "HEAD"])?.is_ok(),
        "{} has no commits, and a backtest's cases are made from them; {cure}",
        top.display()
    );
    Ok(top)
}

/// Returns the current checkout, if one of its remotes is `name`.
fn current_checkout_of(name: &RepoName) -> Option<PathBuf> {
    let checkout = checkout_at(Path::new(".")).ok()?;
    let remotes = git(&checkout, &["config", "--get-regexp", r"^remote\..*\.url$"]);
    let name = name.to_string().to_lowercase();
    let is_named = |line: &str| {
        let url = line.trim_end_matches('/').trim_end_matches(".git");
        let start = url.strip_suffix(&name);
        start.is_some_and(|start| start.ends_with(['/', ':']))
    };
    let remotes = remotes.ok()?.ok()?.to_lowercase();
    remotes.lines().any(is_named).then_some(checkout)
}

fn warn_of_uncommitted_changes(checkout: &Path, terminal: &Terminal) {
    if let Ok(Ok(changes)) = git(checkout, &["status", "--porcelain"])
        && !changes.is_empty()
    {
        terminal.warn(format!(
            "{} has changes that are not committed. A backtest reads only commits, and leaves your files alone; commit what should count, such as .ratchetd.toml",
            checkout.display()
        ));
    }
}

/// Returns what git printed, or else why it refused. The outer error means that git could not be started.
fn git(folder: &Path, arguments: &[&str]) -> anyhow::Result<Result<String, String>> {
    let mut command = Command::new("git");
    // Otherwise `status` would refresh the checkout's index.
    command.arg("--no-optional-locks").args(arguments);
    let output = match command.current_dir(folder).env("LC_ALL", "C").output() {
        Ok(output) => output,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("git is not on the PATH; install it")
        }
        Err(error) => return Err(error).context("cannot start git"),
    };
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    Ok(if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    })
}
