//! Saves and restores a working tree as commits under `refs/ratchetd/loop/`, which outlast any crash.
//!
//! It has an index of its own, and never moves the person's branch, index or stash. Files are overwritten only
//! once they have been saved. What git ignored at the start is neither saved nor touched.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use chrono::Utc;

pub struct Snapshots {
    top: PathBuf,
    folder: PathBuf,
    prefix: String,
    /// As pathspecs. An agent that edits `.gitignore` must not bring them within reach of a restore.
    ignored: Vec<u8>,
    _only_loop: File,
}

#[derive(Clone)]
pub struct Snapshot {
    /// Its ref.
    pub name: String,
    pub tree: String,
}

fn output(git: &mut Command) -> anyhow::Result<Vec<u8>> {
    // Its own group, so that Ctrl-C cannot stop a restore half way.
    let output = git.process_group(0).output().context("cannot run git; install it")?;
    ensure!(output.status.success(), "git failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

fn line(git: &mut Command) -> anyhow::Result<String> {
    Ok(String::from_utf8(output(git)?)?.trim_end_matches('\n').to_owned())
}

impl Snapshots {
    pub fn open() -> anyhow::Result<Self> {
        let locate = |what: &[&str]| {
            line(Command::new("git").args(["rev-parse", "--path-format=absolute"]).args(what))
        };
        let top = locate(&["--show-toplevel"])
            .context("run this in a git repository, or make one with `git init`")?;
        let folder = PathBuf::from(locate(&["--git-path", "ratchetd-loop"])?);
        std::fs::create_dir_all(&folder)?;
        let only_loop = File::create(folder.join("lock"))?;
        only_loop
            .try_lock()
            .ok()
            .context("another `ratchetd loop` is at work here; wait for it, or stop it")?;
        let prefix = format!("refs/ratchetd/loop/{}", Utc::now().format("%Y%m%d-%H%M%S%.3f"));
        let mut this = Self { top: top.into(), folder, prefix, ignored: Vec::new(), _only_loop: only_loop };

        for leftover in ["index", "index.lock"] {
            std::fs::remove_file(this.folder.join(leftover)).ok();
        }
        // Through git and not by copying, so that no file is passed over for a flag or a time in the real index.
        let staged = output(Command::new("git").current_dir(&this.top).args(["ls-files", "--stage", "-z"]))?;
        output(this.git().args(["update-index", "-z", "--index-info"]).stdin(feed(&staged)?))?;
        this.ignored = output(this.git().args([
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ]))?;
        // An index with conflicts is no tree. Its files are still saved.
        this.save("staged").ok();
        Ok(this)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn git(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.top).env("GIT_INDEX_FILE", self.folder.join("index"));
        git.args([
            "-c",
            "core.autocrlf=false",
            "-c",
            "core.safecrlf=false",
            "-c",
            "core.hooksPath=/dev/null",
        ]);
        git.args(["-c", "user.name=ratchetd", "-c", "user.email=ratchetd@localhost", "--literal-pathspecs"]);
        git
    }

    pub fn take(&self, label: &str) -> anyhow::Result<Snapshot> {
        output(self.git().args(["add", "--all"])).context("cannot save the files")?;
        if !self.ignored.is_empty() {
            let forget = [
                "rm",
                "-rqf",
                "--cached",
                "--ignore-unmatch",
                "--pathspec-file-nul",
                "--pathspec-from-file=-",
            ];
            output(self.git().args(forget).stdin(feed(&self.ignored)?))?;
        }
        self.save(label)
    }

    fn save(&self, label: &str) -> anyhow::Result<Snapshot> {
        let (name, tree) = (format!("{}/{label}", self.prefix), line(self.git().arg("write-tree"))?);
        let commit = line(self.git().args(["commit-tree", "--no-gpg-sign", "-m", &name, &tree]))?;
        output(self.git().args(["update-ref", &name, &commit]))?;
        Ok(Snapshot { name, tree })
    }

    /// Saves the files as they are under `label`, and then makes them those of `to`.
    pub fn go_back(&self, label: &str, to: &Snapshot) -> anyhow::Result<()> {
        self.take(label)?;
        let restored =
            output(self.git().args(["read-tree", "--reset", "-u", "--no-recurse-submodules", &to.tree]));
        restored.map(drop).with_context(|| format!("cannot restore {}", to.name))
    }
}

fn feed(input: &[u8]) -> std::io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input)?;
    file.rewind().map(|()| file)
}
