//! Saves and restores a working tree as commits under `refs/ratchetd/loop/`, which outlast any crash.
//!
//! It has a git folder of its own, and never moves the person's branch, index or stash. Files are overwritten only
//! once they have been saved. What git ignored at the start is neither saved nor touched.

mod difference;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use chrono::Utc;
pub use difference::Difference;

use crate::os::process;

pub struct Snapshots {
    top: PathBuf,
    folder: PathBuf,
    prefix: String,
    /// As pathspecs. An agent that edits `.gitignore` must not bring them within reach of a restore.
    ignored: Vec<u8>,
    /// The permissions of the files that others could not read at the start.
    private: HashMap<PathBuf, Permissions>,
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
    Ok(process::run_blocking(git.process_group(0))?)
}

fn line(git: &mut Command) -> anyhow::Result<String> {
    Ok(String::from_utf8(output(git)?)?
        .trim_end_matches('\n')
        .to_owned())
}

/// Each of these could make git pass over a file, or change one.
const SETTINGS: &str = "[core]\nautocrlf = false\nsafecrlf = false\nsparseCheckout = false\nignoreStat = false\n\
    fsmonitor = false\nfileMode = true\nhooksPath = /dev/null\n[user]\nname = ratchetd\nemail = ratchetd@localhost\n";
const ATTRIBUTES: &str = "* -text -eol -filter -ident -working-tree-encoding\n";

/// In the person's own repository.
fn theirs(arguments: &[&str]) -> anyhow::Result<String> {
    line(Command::new("git").args(arguments))
}

fn locate(what: &[&str]) -> anyhow::Result<PathBuf> {
    theirs(&[&["rev-parse", "--path-format=absolute"], what].concat()).map(PathBuf::from)
}

/// A git folder that shares their objects and their ignore rules, and nothing else.
fn make_own_folder(own: &Path) -> anyhow::Result<()> {
    std::fs::remove_dir_all(own).ok();
    let format = format!(
        "--object-format={}",
        theirs(&["rev-parse", "--show-object-format"])?
    );
    output(
        Command::new("git")
            .env_remove("GIT_DIR")
            .args(["init", "--bare", "--template=", &format])
            .arg(own),
    )?;
    std::fs::remove_dir_all(own.join("objects"))?;
    symlink(locate(&["--git-path", "objects"])?, own.join("objects"))?;
    std::fs::create_dir_all(own.join("info"))?;
    symlink(
        locate(&["--git-path", "info/exclude"])?,
        own.join("info/exclude"),
    )?;
    std::fs::write(own.join("info/attributes"), ATTRIBUTES)?;
    let excludes = theirs(&["config", "core.excludesFile"])
        .map(|path| format!("[core]\nexcludesFile = {path:?}\n"));
    let settings = format!("{SETTINGS}{}", excludes.unwrap_or_default());
    Ok(File::options()
        .append(true)
        .open(own.join("config"))?
        .write_all(settings.as_bytes())?)
}

impl Snapshots {
    pub fn open() -> anyhow::Result<Self> {
        let top = locate(&["--show-toplevel"])
            .context("run this in a git repository, or make one with `git init`")?;
        let folder = locate(&["--git-path", "ratchetd-loop"])?;
        std::fs::create_dir_all(&folder)?;
        let only_loop = File::create(folder.join("lock"))?;
        only_loop
            .try_lock()
            .ok()
            .context("another `ratchetd loop` is at work here; wait for it, or stop it")?;
        make_own_folder(&folder.join("git"))?;
        let prefix = format!(
            "refs/ratchetd/loop/{}",
            Utc::now().format("%Y%m%d-%H%M%S%.3f")
        );
        let mut this = Self {
            top,
            folder,
            prefix,
            ignored: Vec::new(),
            private: HashMap::new(),
            _only_loop: only_loop,
        };

        // Through git and not by copying, so that no file is passed over for a flag or a time in the real index.
        let staged = output(
            Command::new("git")
                .current_dir(&this.top)
                .args(["ls-files", "--stage", "-z"]),
        )?;
        output(
            this.git()
                .args(["update-index", "-z", "--index-info"])
                .stdin(feed(&staged)?),
        )?;
        this.ignored = output(this.git().args([
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ]))?;
        let all = output(this.git().args([
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ]))?;
        let paths = all
            .split(|byte| *byte == 0)
            .map(|path| this.top.join(OsStr::from_bytes(path)));
        let modes =
            paths.filter_map(|path| Some((path.symlink_metadata().ok()?.permissions(), path)));
        this.private = modes
            .filter(|(mode, _)| mode.mode() & 0o004 == 0)
            .map(|(mode, path)| (path, mode))
            .collect();
        // An index with conflicts is no tree. Its files are still saved.
        this.save("staged").ok();
        Ok(this)
    }

    /// The command that brings a snapshot's files back, byte for byte.
    pub fn way_back(&self, to: &Snapshot) -> String {
        let quoted =
            |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
        let (top, own) = (quoted(&self.top), self.folder.join("git"));
        let own = quoted(own.strip_prefix(&self.top).unwrap_or(&own));
        format!(
            "git -C {top} --git-dir {own} --work-tree . restore --overlay -s {:.12} .",
            to.tree
        )
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn git(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.top)
            .env("GIT_DIR", self.folder.join("git"))
            .env("GIT_WORK_TREE", &self.top);
        git.env_remove("GIT_INDEX_FILE").arg("--literal-pathspecs");
        git
    }

    pub fn take(&self, label: &str) -> anyhow::Result<Snapshot> {
        // A repository inside this one is its own affair, and git refuses to add one that has no commit.
        let new = output(
            self.git()
                .args(["ls-files", "-z", "--others", "--exclude-standard"]),
        )?;
        let new: Vec<u8> = new
            .split_inclusive(|byte| *byte == 0)
            .filter(|path| !path.ends_with(b"/\0"))
            .flatten()
            .copied()
            .collect();
        output(self.git().args(["add", "--update"])).context("cannot save the files")?;
        output(
            self.git()
                .args(["update-index", "--add", "--replace", "-z", "--stdin"])
                .stdin(feed(&new)?),
        )
        .context("cannot save the files")?;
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
        let (name, tree) = (
            format!("{}/{label}", self.prefix),
            line(self.git().arg("write-tree"))?,
        );
        let commit = line(
            self.git()
                .args(["commit-tree", "--no-gpg-sign", "-m", &name, &tree]),
        )?;
        output(
            Command::new("git")
                .current_dir(&self.top)
                .args(["update-ref", &name, &commit]),
        )?;
        Ok(Snapshot { name, tree })
    }

    /// The current folder, from the top of the repository.
    pub fn cwd(&self) -> anyhow::Result<String> {
        let prefix = theirs(&["rev-parse", "--show-prefix"])?;
        Ok(prefix.trim_end_matches('/').to_owned())
    }

    /// `None` if it has no text file there.
    pub fn read(&self, snapshot: &Snapshot, path: &str) -> Option<String> {
        let object = format!("{}:{path}", snapshot.tree);
        line(self.git().args(["cat-file", "blob", &object])).ok()
    }

    /// Saves the files as they are under `label`, and then makes them those of `to`. Returns what it saved.
    pub fn go_back(&self, label: &str, to: &Snapshot) -> anyhow::Result<Snapshot> {
        let was = self.take(label)?;
        self.restore(&was, to).map(|()| was)
    }

    /// Makes the files those of `to`. `was` must be the last snapshot that was taken.
    pub fn restore(&self, was: &Snapshot, to: &Snapshot) -> anyhow::Result<()> {
        let here = std::env::current_dir()?;
        let differing =
            output(
                self.git()
                    .args(["diff-tree", "-r", "-z", "--name-only", &was.tree, &to.tree]),
            )?;
        let restored = output(self.git().args([
            "read-tree",
            "--reset",
            "-u",
            "--no-recurse-submodules",
            &to.tree,
        ]));
        restored.with_context(|| format!("cannot restore {}", to.name))?;
        // Git writes files for all to read, and removes folders that it has emptied.
        for path in differing
            .split(|byte| *byte == 0)
            .map(|path| self.top.join(OsStr::from_bytes(path)))
        {
            if let Some(mode) = self.private.get(&path).filter(|_| !path.is_symlink()) {
                std::fs::set_permissions(&path, mode.clone()).ok();
            }
        }
        std::fs::create_dir_all(&here)?;
        Ok(std::env::set_current_dir(here)?)
    }
}

fn feed(input: &[u8]) -> std::io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input)?;
    file.rewind().map(|()| file)
}
