//! The folders under `data_dir` in which hooks and MCP servers run, and the chores of any folder that commands use.
//!
//! A folder is locked by its run and by any command's helper, so one with no lock on it is left over.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::os::process;
use crate::sandbox::{Place, children};

const PATHS_PER_COMMAND: usize = 200;

#[derive(Clone)]
pub struct Folders {
    work: PathBuf,
}

pub struct Folder {
    pub place: Place,
    lock: File,
}

impl Folders {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            work: data_dir.join("work"),
        }
    }

    pub fn create(&self) -> io::Result<Folder> {
        // Short, because programs put sockets and long names under it.
        let root = self.work.join(format!("{:012x}", fastrand::u64(..1 << 48)));
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&root)?;
        let place = Place::at(root.canonicalize()?);
        let lock = File::open(&root)?;
        lock.lock_shared()?;
        place.create()?;
        Ok(Folder { place, lock })
    }

    /// Removes what a crash left.
    pub fn sweep(&self) {
        // A folder that has no tree yet is being made.
        for folder in children(&self.work).filter(|folder| folder.join("tree").exists()) {
            if File::open(&folder).is_ok_and(|lock| lock.try_lock().is_ok()) {
                remove(&[folder]);
            }
        }
    }
}

impl Folder {
    /// Waits for a cancelled command's helper to let go.
    pub fn remove(self) {
        self.lock.lock().ok();
        remove(&[self.place.root]);
    }
}

/// Copies each of `paths` from under `from` to the same place under `to`, with its times. Links are copied as links.
pub fn copy<T: AsRef<OsStr>>(from: &Path, paths: impl AsRef<[T]>, to: &Path) -> io::Result<()> {
    for paths in paths.as_ref().chunks(PATHS_PER_COMMAND) {
        let mut cp = Command::new("cp");
        cp.args(["-a", "--parents", "--"]).args(paths).arg(to);
        process::run_blocking(cp.current_dir(from))?;
    }
    Ok(())
}

/// The programs cope with any depth, and with folders that a command made read-only.
pub fn remove(paths: &[PathBuf]) {
    let mut folders = Vec::new();
    for path in paths {
        let Ok(found) = path.symlink_metadata() else {
            continue;
        };
        if let Some(parent) = path.parent().filter(|it| is_read_only(it)) {
            fs::set_permissions(parent, fs::Permissions::from_mode(0o700)).ok();
        }
        // Only a real folder is given to `chmod`, which follows a link that it is given.
        if found.is_dir() {
            folders.push(path);
        } else {
            fs::remove_file(path).ok();
        }
    }
    for folders in folders.chunks(PATHS_PER_COMMAND) {
        let run = |program: &str, options: &[&str]| {
            let mut command = Command::new(program);
            command.args(options).args(folders).stderr(Stdio::null());
            command.status().is_ok_and(|status| status.success())
        };
        if !run("rm", &["-rf"]) {
            run("chmod", &["-R", "u+rwX"]);
            if !run("rm", &["-rf"]) {
                tracing::warn!(folder = %folders[0].display(), "cannot remove a command's files");
            }
        }
    }
}

fn is_read_only(folder: &Path) -> bool {
    let found = folder.symlink_metadata();
    found.is_ok_and(|it| it.is_dir() && it.mode() & 0o200 == 0)
}

/// Waits for the file system's coarse clock to move on, so that the next write to any file changes its change time.
pub fn let_clock_tick(folder: &Path) -> io::Result<()> {
    let now = || {
        fs::set_permissions(folder, folder.metadata()?.permissions())?;
        let touched = folder.metadata()?;
        io::Result::Ok((touched.ctime(), touched.ctime_nsec()))
    };
    let before = now()?;
    while now()? == before {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
