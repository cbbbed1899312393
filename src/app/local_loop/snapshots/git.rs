//! Runs git, and makes the separate git folder in which snapshots are taken.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::os::process;

/// These turn off whatever could make git skip a file or change one.
const SETTINGS: &str = "[core]\nautocrlf = false\nsafecrlf = false\nsparseCheckout = false\nignoreStat = false\n\
    fsmonitor = false\nfileMode = true\nhooksPath = /dev/null\n[user]\nname = ratchetd\nemail = ratchetd@localhost\n";
const ATTRIBUTES: &str = "* -text -eol -filter -ident -working-tree-encoding\n";

/// Runs `git`, and returns its standard output.
pub fn output(git: &mut Command) -> anyhow::Result<Vec<u8>> {
    // Git gets a process group of its own, so that Ctrl-C cannot stop a restore half way.
    Ok(process::run_blocking(git.process_group(0))?)
}

/// As [`output`], with `input` on standard input.
pub fn output_with_input(git: &mut Command, input: &[u8]) -> anyhow::Result<Vec<u8>> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input)?;
    file.rewind()?;
    output(git.stdin(file))
}

/// Runs `git`, and returns its standard output as text with no final newline.
pub fn output_text(git: &mut Command) -> anyhow::Result<String> {
    let text = String::from_utf8(output(git)?)?;
    Ok(text.trim_end_matches('\n').to_owned())
}

/// Runs git in the user's own repository.
pub fn query_user_repo(arguments: &[&str]) -> anyhow::Result<String> {
    output_text(Command::new("git").args(arguments))
}

/// Asks `git rev-parse` for an absolute path in the user's repository.
pub fn user_repo_path(arguments: &[&str]) -> anyhow::Result<PathBuf> {
    query_user_repo(&[&["rev-parse", "--path-format=absolute"], arguments].concat())
        .map(PathBuf::from)
}

/// Makes a git folder that shares the objects and the ignore rules of the user's repository, and nothing else.
pub fn create_git_dir(git_dir: &Path) -> anyhow::Result<()> {
    std::fs::remove_dir_all(git_dir).ok();
    let format = query_user_repo(&["rev-parse", "--show-object-format"])?;
    let init = [
        "init",
        "--bare",
        "--template=",
        &format!("--object-format={format}"),
    ];
    output(
        Command::new("git")
            .env_remove("GIT_DIR")
            .args(init)
            .arg(git_dir),
    )?;

    std::fs::remove_dir_all(git_dir.join("objects"))?;
    std::fs::create_dir_all(git_dir.join("info"))?;
    for shared in ["objects", "info/exclude"] {
        symlink(
            user_repo_path(&["--git-path", shared])?,
            git_dir.join(shared),
        )?;
    }
    std::fs::write(git_dir.join("info/attributes"), ATTRIBUTES)?;

    let mut config = File::options().append(true).open(git_dir.join("config"))?;
    config.write_all(SETTINGS.as_bytes())?;
    if let Ok(path) = query_user_repo(&["config", "core.excludesFile"]) {
        writeln!(config, "[core]\nexcludesFile = {path:?}")?;
    }
    Ok(())
}
