//! Saves and restores a working tree as commits under `refs/ratchetd/loop/`, which outlast any crash.
//!
//! It has a git folder of its own, and never moves the user's branch, index or stash. Files are overwritten only
//! once they have been saved. What git ignored at the start is neither saved nor touched.

mod difference;
mod git;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use chrono::Utc;
pub use difference::Difference;
use git::{
    create_git_dir, output, output_text, output_with_input, query_user_repo, user_repo_path,
};

const READABLE_BY_OTHERS: u32 = 0o004;

pub struct Snapshots {
    /// The top of the user's working tree.
    root: PathBuf,
    /// The loop's own folder, inside the user's git folder.
    folder: PathBuf,
    ref_prefix: String,
    /// The pathspecs of the files that were ignored at the start. An agent that edits `.gitignore` must not bring
    /// them within reach of a restore.
    ignored: Vec<u8>,
    /// The permissions of the files that others could not read at the start.
    private_files: HashMap<PathBuf, Permissions>,
    /// This keeps a second loop out of the working tree.
    _lock: File,
}

#[derive(Clone)]
pub struct Snapshot {
    /// The snapshot's ref, or the ID of its tree if it has no ref.
    pub name: String,
    /// The ID of its tree in git.
    pub tree: String,
}

impl Snapshots {
    /// Locks the repository around the current folder, and saves what the user has staged.
    pub fn open() -> anyhow::Result<Self> {
        let root = user_repo_path(&["--show-toplevel"])
            .context("run this in a git repository, or make one with `git init`")?;
        let folder = user_repo_path(&["--git-path", "ratchetd-loop"])?;
        std::fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.try_lock()
            .ok()
            .context("another `ratchetd loop` is at work here; wait for it, or stop it")?;
        create_git_dir(&folder.join("git"))?;
        let mut snapshots = Self {
            root,
            folder,
            ref_prefix: format!(
                "refs/ratchetd/loop/{}",
                Utc::now().format("%Y%m%d-%H%M%S%.3f")
            ),
            ignored: Vec::new(),
            private_files: HashMap::new(),
            _lock: lock,
        };

        // The index is rebuilt and not copied, so that no flag or time in the user's index makes git skip a file.
        let staged = output(snapshots.user_git().args(["ls-files", "--stage", "-z"]))?;
        output_with_input(
            snapshots.git().args(["update-index", "-z", "--index-info"]),
            &staged,
        )?;
        snapshots.ignored = snapshots.list_files(&["--others", "--ignored", "--directory"])?;
        snapshots.private_files = snapshots.find_private_files()?;
        // An index with conflicts cannot be saved as a tree. Its files are still saved, with the working tree.
        snapshots.save_index("staged").ok();
        Ok(snapshots)
    }

    /// Saves the working tree as a ref that ends in `label`.
    pub fn take(&self, label: &str) -> anyhow::Result<Snapshot> {
        // A nested repository, which is listed as a folder, is left out. Git refuses to add one that has no commit.
        let untracked = self.list_files(&["--others"])?;
        let paths = untracked.split_inclusive(|byte| *byte == 0);
        let new_files: Vec<u8> = paths
            .filter(|path| !path.ends_with(b"/\0"))
            .flatten()
            .copied()
            .collect();
        output(self.git().args(["add", "--update"])).context("cannot save the files")?;
        let add = ["update-index", "--add", "--replace", "-z", "--stdin"];
        output_with_input(self.git().args(add), &new_files).context("cannot save the files")?;
        if !self.ignored.is_empty() {
            let unstage = [
                "rm",
                "-rqf",
                "--cached",
                "--ignore-unmatch",
                "--pathspec-file-nul",
                "--pathspec-from-file=-",
            ];
            output_with_input(self.git().args(unstage), &self.ignored)?;
        }
        self.save_index(label)
    }

    /// Saves the working tree under `label`, and then restores `target`. Returns what it saved.
    pub fn save_and_restore(&self, label: &str, target: &Snapshot) -> anyhow::Result<Snapshot> {
        let current = self.take(label)?;
        self.restore(&current, target)?;
        Ok(current)
    }

    /// Makes the files those of `target`. `current` must be the last snapshot that was taken.
    pub fn restore(&self, current: &Snapshot, target: &Snapshot) -> anyhow::Result<()> {
        let cwd = std::env::current_dir()?;
        let diff = [
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            &current.tree,
            &target.tree,
        ];
        let changed = output(self.git().args(diff))?;
        let reset = [
            "read-tree",
            "--reset",
            "-u",
            "--no-recurse-submodules",
            &target.tree,
        ];
        output(self.git().args(reset))
            .with_context(|| format!("cannot restore {}", target.name))?;
        // Git writes files that everyone can read.
        for path in self.absolute_paths(&changed) {
            if let Some(permissions) = self.private_files.get(&path)
                && !path.is_symlink()
            {
                std::fs::set_permissions(&path, permissions.clone()).ok();
            }
        }
        // Git removes the folders that it has emptied, and the current folder may be one of them.
        std::fs::create_dir_all(&cwd)?;
        Ok(std::env::set_current_dir(cwd)?)
    }

    /// Returns the shell command that brings a snapshot's files back, byte for byte.
    pub fn restore_command(&self, snapshot: &Snapshot) -> String {
        let quoted =
            |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
        let root = quoted(&self.root);
        let git_dir = self.folder.join("git");
        let git_dir = quoted(git_dir.strip_prefix(&self.root).unwrap_or(&git_dir));
        format!(
            "git -C {root} --git-dir {git_dir} --work-tree . restore --overlay -s {:.12} .",
            snapshot.tree
        )
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns the current folder, relative to the top of the repository.
    pub fn cwd(&self) -> anyhow::Result<String> {
        let prefix = query_user_repo(&["rev-parse", "--show-prefix"])?;
        Ok(prefix.trim_end_matches('/').to_owned())
    }

    /// Returns `None` if the snapshot has no text file at `path`.
    pub fn read(&self, snapshot: &Snapshot, path: &str) -> Option<String> {
        let object = format!("{}:{path}", snapshot.tree);
        output_text(self.git().args(["cat-file", "blob", &object])).ok()
    }

    fn save_index(&self, label: &str) -> anyhow::Result<Snapshot> {
        let name = format!("{}/{label}", self.ref_prefix);
        let tree = output_text(self.git().arg("write-tree"))?;
        let commit =
            output_text(
                self.git()
                    .args(["commit-tree", "--no-gpg-sign", "-m", &name, &tree]),
            )?;
        output(self.user_git().args(["update-ref", &name, &commit]))?;
        Ok(Snapshot { name, tree })
    }

    fn find_private_files(&self) -> anyhow::Result<HashMap<PathBuf, Permissions>> {
        let mut private_files = HashMap::new();
        for path in self.absolute_paths(&self.list_files(&["--cached", "--others"])?) {
            if let Ok(metadata) = path.symlink_metadata()
                && metadata.permissions().mode() & READABLE_BY_OTHERS == 0
            {
                private_files.insert(path, metadata.permissions());
            }
        }
        Ok(private_files)
    }

    /// Runs `git ls-files` with the user's ignore rules. Each path in the listing ends with a NUL.
    fn list_files(&self, options: &[&str]) -> anyhow::Result<Vec<u8>> {
        output(
            self.git()
                .args(["ls-files", "-z", "--exclude-standard"])
                .args(options),
        )
    }

    fn absolute_paths(&self, listing: &[u8]) -> impl Iterator<Item = PathBuf> {
        listing
            .split(|byte| *byte == 0)
            .map(|path| self.root.join(OsStr::from_bytes(path)))
    }

    /// Starts a git command that uses the loop's own git folder and index.
    fn git(&self) -> Command {
        let mut git = self.user_git();
        git.env("GIT_DIR", self.folder.join("git"))
            .env("GIT_WORK_TREE", &self.root)
            .env_remove("GIT_INDEX_FILE")
            .arg("--literal-pathspecs");
        git
    }

    /// Starts a git command that uses the user's git folder.
    fn user_git(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.root);
        git
    }
}
