//! Creates the folders under `data_dir/work` in which hooks and MCP servers run, and copies and removes the files of
//! any folder that commands use.
//!
//! A folder is locked by its run and by any command's helper, so one with no lock on it is abandoned.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ratchetd_core::fault::Fault;
use tokio::task::block_in_place;

use crate::os::process;
use crate::sandbox::{CommandFolders, FOLDERS, folder_entries};

const MAX_PATHS_PER_COMMAND: usize = 200;

#[derive(Clone)]
pub struct Folders {
    work: PathBuf,
}

pub struct Folder {
    pub place: CommandFolders,
    lock: File,
}

impl Folders {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            work: data_dir.join("work"),
        }
    }

    pub fn create(&self) -> io::Result<Folder> {
        // The name is short, because programs put sockets and long names under it.
        let root = self.work.join(format!("{:012x}", fastrand::u64(..1 << 48)));
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&root)?;
        let place = CommandFolders::at(root.canonicalize()?);
        let lock = File::open(&root)?;
        lock.lock_shared()?;
        place.create()?;
        Ok(Folder { place, lock })
    }

    /// Removes the folders that a crash left behind.
    pub fn remove_abandoned(&self) {
        // A folder that has no tree yet is being made.
        for folder in folder_entries(&self.work).filter(|folder| folder.join("tree").exists()) {
            if File::open(&folder).is_ok_and(|lock| lock.try_lock().is_ok()) {
                remove(&[folder]);
            }
        }
    }
}

impl Folder {
    /// Waits until the helper of a cancelled command has released its lock, and then removes the folder.
    pub fn remove(self) {
        self.lock.lock().ok();
        remove(&[self.place.root]);
    }
}

/// Runs blocking file work from async code, and reports its error as a transient fault.
pub fn on_disk<T>(work: impl FnOnce() -> io::Result<T>) -> Result<T, Fault> {
    block_in_place(work).map_err(|error| {
        Fault::transient(format!("cannot work on the files under data_dir: {error}"))
    })
}

/// Copies each of `paths` from under `from` to the same place under `to`, with its times. Links are copied as links.
pub fn copy<T: AsRef<OsStr>>(from: &Path, paths: impl AsRef<[T]>, to: &Path) -> io::Result<()> {
    for paths in paths.as_ref().chunks(MAX_PATHS_PER_COMMAND) {
        let mut cp = Command::new("cp");
        cp.args(["-a", "--parents", "--"]).args(paths).arg(to);
        process::run_blocking(cp.current_dir(from))?;
    }
    Ok(())
}

/// Removes `paths` as far as it can. `rm` and `chmod` cope with any depth, and with folders that were made read-only.
pub fn remove(paths: &[PathBuf]) {
    let mut folders = Vec::new();
    for path in paths {
        let Ok(metadata) = path.symlink_metadata() else {
            continue;
        };
        if let Some(parent) = path.parent().filter(|parent| is_read_only(parent)) {
            fs::set_permissions(parent, fs::Permissions::from_mode(0o700)).ok();
        }
        // Only a real folder is given to `chmod`, which follows a link that it is given.
        if metadata.is_dir() {
            folders.push(path);
        } else {
            fs::remove_file(path).ok();
        }
    }
    for folders in folders.chunks(MAX_PATHS_PER_COMMAND) {
        let run = |program: &str, options: &[&str]| {
            process::run_blocking(Command::new(program).args(options).args(folders)).is_ok()
        };
        if !run("rm", &["-rf"]) {
            run("chmod", &["-R", "u+rwX"]);
            if !run("rm", &["-rf"]) {
                tracing::warn!(folder = %folders[0].display(), "cannot remove a command's files");
            }
        }
    }
}

/// Removes the folders of the [`CommandFolders`] at `root`, and fails if one is left.
pub fn empty_place(root: &Path) -> io::Result<()> {
    let folders = FOLDERS.map(|name| root.join(name));
    remove(&folders);
    match folders
        .iter()
        .find(|folder| folder.symlink_metadata().is_ok())
    {
        Some(left) => Err(cannot_remove(left)),
        None => Ok(()),
    }
}

pub fn cannot_remove(path: &Path) -> io::Error {
    io::Error::other(format!("cannot remove {}", path.display()))
}

fn is_read_only(folder: &Path) -> bool {
    folder
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir() && metadata.mode() & 0o200 == 0)
}

/// Waits for the file system's coarse clock to move on, so that the next write to any file changes its change time.
pub fn wait_for_clock_tick(folder: &Path) -> io::Result<()> {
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
