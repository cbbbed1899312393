//! The folders under `data_dir` that commands work in, and the cache of what `setup` leaves.
//!
//! A folder is locked by its run and by any command's helper, so one with no lock on it is left over.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use crate::exec::Place;
use crate::process;

const UNUSED_SETUP: Duration = Duration::from_secs(7 * 24 * 3600);
const LEFT_BY_SETUP: &str = "left.json";

#[derive(Clone)]
pub struct Folders {
    work: PathBuf,
    setups: PathBuf,
}

pub struct Folder {
    pub place: Place,
    lock: File,
}

impl Folders {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            work: data_dir.join("work"),
            setups: data_dir.join("setup"),
        }
    }

    pub fn create(&self) -> io::Result<Folder> {
        // Short, because programs put sockets and long names under it.
        let root = self.work.join(format!("{:012x}", fastrand::u64(..1 << 48)));
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&root)?;
        let (place, lock) = (Place(root.canonicalize()?), File::open(&root)?);
        lock.lock_shared()?;
        place.create()?;
        Ok(Folder { place, lock })
    }

    /// Removes what a crash left, and results of `setup` that nobody has used for a week.
    pub fn sweep(&self) {
        let entries = |folder| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        };
        // A folder that has no tree yet is being made.
        for folder in entries(&self.work).filter(|folder| folder.join("tree").exists()) {
            if File::open(&folder).is_ok_and(|lock| lock.try_lock().is_ok()) {
                remove(&folder);
            }
        }
        let age = |folder: &Path| folder.metadata().ok()?.modified().ok()?.elapsed().ok();
        entries(&self.setups)
            .filter(|folder| age(folder) > Some(UNUSED_SETUP))
            .for_each(|folder| remove(&folder));
    }

    /// Copies the result saved under `key` into an empty `place`, and returns its paths in the tree.
    pub fn restore_setup(&self, key: &str, place: &Place) -> io::Result<Option<BTreeSet<String>>> {
        let saved = self.setups.join(key);
        let Ok(left) = fs::read(saved.join(LEFT_BY_SETUP)) else {
            return Ok(None);
        };
        File::open(&saved)?.set_modified(SystemTime::now())?;
        copy(&saved, ["tree", "home"], &place.0)?;
        Ok(Some(serde_json::from_slice(&left)?))
    }

    /// Saves the home folder, and the paths of the tree that `setup` `left`.
    pub fn save_setup(&self, key: &str, place: &Place, left: &BTreeSet<String>) -> io::Result<()> {
        let partial = self.setups.join(format!("{key}.{:x}", fastrand::u32(..)));
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(partial.join("tree"))?;
        let paths: Vec<String> = left
            .iter()
            .map(|path| format!("tree/{path}"))
            .chain(["home".to_owned()])
            .collect();
        let saved = paths
            .chunks(500)
            .try_for_each(|paths| copy(&place.0, paths, &partial));
        let saved =
            saved.and_then(|()| fs::write(partial.join(LEFT_BY_SETUP), serde_json::to_vec(left)?));
        saved
            .and_then(|()| fs::rename(&partial, self.setups.join(key)))
            .inspect_err(|_| remove(&partial))
    }
}

impl Folder {
    /// Waits for a cancelled command's helper to let go.
    pub fn remove(self) {
        self.lock.lock().ok();
        remove(&self.place.0);
    }
}

/// Links are copied as links.
fn copy<T: AsRef<std::ffi::OsStr>>(
    from: &Path,
    paths: impl IntoIterator<Item = T>,
    to: &Path,
) -> io::Result<()> {
    process::run_blocking(
        Command::new("cp")
            .args(["-a", "--parents", "--"])
            .args(paths)
            .arg(to)
            .current_dir(from),
    )
    .map(drop)
}

/// The programs cope with any depth, and with folders that a command made read-only.
fn remove(folder: &Path) {
    let run = |program: &str, options: &[&str]| {
        Command::new(program)
            .args(options)
            .arg(folder)
            .stderr(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
    };
    if !run("rm", &["-rf"]) {
        run("chmod", &["-R", "u+rwX"]);
        if !run("rm", &["-rf"]) {
            tracing::warn!(folder = %folder.display(), "cannot remove a workspace");
        }
    }
}
