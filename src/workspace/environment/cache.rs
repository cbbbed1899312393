//! The folder `environments` under `data_dir`: who has which slot, and how much space it all takes.
//!
//! ```text
//! environments/<key>/           one repository with one set-up; locked, shared, by each run that uses it
//!     name, size                the repository, and the bytes that it took when last measured
//!     0/, 1/, …                 the slots, each locked by its run and by its commands' helpers
//!     at/                       where commands see any slot, if they have a mount namespace
//!     saved-at/, saved-0/, …    a snapshot for each path that commands see, since an environment holds its own path
//!                               (for runs in the past, several: see `lineage`)
//! ```

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use serde::Serialize;

use crate::config::Settings;
use crate::sandbox::{CommandFolders, folder_entries};
use crate::workspace::folders::{empty_place, on_disk, remove};

const NAME_FILE: &str = "name";
const SIZE_FILE: &str = "size";
const DISCARDED_EXTENSION: &str = "discarded";
const MAX_IDLE_TIME: Duration = Duration::from_secs(30 * 24 * 3600);
const MEASURE_INTERVAL: Duration = Duration::from_secs(600);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    max_bytes: u64,
}

/// The environments of one repository with one set-up.
#[derive(Serialize)]
pub struct CacheEntry {
    pub repository: String,
    pub bytes: u64,
    pub used_at: Timestamp,
    #[serde(skip)]
    folder: PathBuf,
}

/// A folder that one run has leased for its environment.
pub struct Slot {
    pub place: CommandFolders,
    /// The folder of its snapshot.
    pub saved: PathBuf,
    /// The folder `environments/<key>`, which all of the repository's slots share.
    pub shared: PathBuf,
    _locks: [Lock; 2],
}

/// A file lock. It is released when dropped, even if a child that is being started still holds a copy of the descriptor.
pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

impl Lock {
    /// Returns `None` if somebody else holds the lock.
    fn try_exclusive(file: File) -> io::Result<Option<Self>> {
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Cache {
    pub fn new(settings: &Settings) -> Self {
        Self {
            folder: settings.data_dir.join("environments"),
            max_bytes: u64::from(settings.cache_gib.get()) << 30,
        }
    }

    /// Leases the first free slot under `key`. It holds whatever its last run left.
    ///
    /// `can_move` says that commands have a mount namespace, in which every slot appears at the same path.
    pub(super) fn lease(&self, key: &str, repository: &str, can_move: bool) -> io::Result<Slot> {
        let (shared, in_use) = self.lock_shared_folder(key)?;
        fs::write(shared.join(NAME_FILE), repository)?;
        let mut number = 0;
        loop {
            let root = shared.join(number.to_string());
            fs::create_dir_all(&root)?;
            if let Some(lease) = try_lease(&root)? {
                let seen = if can_move {
                    "at".to_owned()
                } else {
                    number.to_string()
                };
                let seen_at = shared.join(&seen);
                return Ok(Slot {
                    place: CommandFolders { root, seen_at },
                    saved: shared.join(format!("saved-{seen}")),
                    shared,
                    _locks: [lease, in_use],
                });
            }
            number += 1;
        }
    }

    /// Returns `path` from the top of its working tree, if it is an absolute path into one of the slots.
    ///
    /// Any slot counts, because a run that was resumed has another than the one that its commands printed.
    pub fn path_in_tree<'a>(&self, path: &'a str) -> Option<&'a str> {
        let real_folder = self.folder.canonicalize().ok()?;
        let inside = [&self.folder, &real_folder]
            .into_iter()
            .find_map(|folder| std::path::Path::new(path).strip_prefix(folder).ok())?;
        // The key and the slot come first.
        let mut components = inside.components();
        let is_in_tree = components.nth(2)?.as_os_str() == "tree";
        components.as_path().to_str().filter(|_| is_in_tree)
    }

    /// Makes the folder for `key`, and keeps it from being cleared.
    fn lock_shared_folder(&self, key: &str) -> io::Result<(PathBuf, Lock)> {
        let folder = self.folder.join(key);
        loop {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&folder)?;
            let lock = Lock(File::open(&folder)?);
            lock.0.lock_shared()?;
            // The folder may have been cleared while this waited for the lock.
            let locked = lock.0.metadata()?.ino();
            if folder.metadata().is_ok_and(|now| now.ino() == locked) {
                return Ok((folder.canonicalize()?, lock));
            }
        }
    }

    /// Frees `slot`. If its repository has not been measured lately, this measures it and trims the cache.
    pub(super) fn release(&self, slot: Slot) {
        let size = slot.shared.join(SIZE_FILE);
        if age(&size).is_none_or(|age| age > MEASURE_INTERVAL) {
            fs::write(size, disk_usage(&slot.shared).to_string()).ok();
            drop(slot);
            self.trim();
        }
    }

    /// Removes leftovers and what has long been idle, and then what was used longest ago, until the rest is within the limit.
    pub fn trim(&self) {
        let leftovers: Vec<PathBuf> = folder_entries(&self.folder)
            .filter(|folder| {
                folder
                    .extension()
                    .is_some_and(|extension| extension == DISCARDED_EXTENSION)
            })
            .collect();
        remove(&leftovers);
        let recorded = |folder: &Path| {
            let text = fs::read_to_string(folder.join(SIZE_FILE)).unwrap_or_default();
            text.parse().unwrap_or_default()
        };
        let mut total = 0;
        for entry in self.entries(recorded) {
            total += entry.bytes;
            let is_old = age(&entry.folder.join(NAME_FILE)) > Some(MAX_IDLE_TIME);
            if total > self.max_bytes || is_old {
                total -= entry.bytes;
                if !entry.clear().is_ok_and(|is_gone| is_gone) {
                    total += entry.empty_idle_slots();
                }
            }
        }
    }

    /// Lists the entries, with the most recently used first.
    pub fn list(&self) -> Vec<CacheEntry> {
        self.entries(disk_usage)
    }

    fn entries(&self, size_of: impl Fn(&Path) -> u64) -> Vec<CacheEntry> {
        let entry = |folder: PathBuf| {
            let name = folder.join(NAME_FILE);
            Some(CacheEntry {
                repository: fs::read_to_string(&name).ok()?,
                bytes: size_of(&folder),
                used_at: name.metadata().ok()?.modified().ok()?.into(),
                folder,
            })
        };
        let folders = folder_entries(&self.folder).filter(|folder| folder.extension().is_none());
        let mut entries: Vec<CacheEntry> = folders.filter_map(entry).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.used_at));
        entries
    }
}

impl CacheEntry {
    /// Shrinks an entry that cannot be cleared because a run is using it. Returns the bytes that are left.
    fn empty_idle_slots(&self) -> u64 {
        for root in folder_entries(&self.folder).filter(|root| root.join("lease").exists()) {
            if let Ok(Some(_lease)) = try_lease(&root) {
                empty_place(&root).ok();
            }
        }
        let bytes = disk_usage(&self.folder);
        fs::write(self.folder.join(SIZE_FILE), bytes.to_string()).ok();
        bytes
    }

    /// Removes the entry, unless a run is using it. Returns whether it was removed.
    pub fn clear(&self) -> io::Result<bool> {
        let Some(lock) = Lock::try_exclusive(File::open(&self.folder)?)? else {
            return Ok(false);
        };
        // It is moved away first, so that a crash leaves nothing half removed for a run to use.
        let discarded = format!("{:x}.{DISCARDED_EXTENSION}", fastrand::u32(..));
        let discarded = self.folder.with_extension(discarded);
        fs::rename(&self.folder, &discarded)?;
        drop(lock);
        remove(&[discarded]);
        Ok(true)
    }
}

impl Slot {
    /// Drops the repository's recorded size, so that it is measured when the next run ends.
    pub(super) fn forget_size(&self) {
        fs::remove_file(self.shared.join(SIZE_FILE)).ok();
    }

    /// Waits until no other run, of this daemon or another, is reading or making the snapshot.
    pub(super) async fn lock_snapshot(&self) -> Result<Lock, Fault> {
        let path = self.saved.with_extension("lock");
        loop {
            if let Some(lock) = on_disk(|| Lock::try_exclusive(File::create(&path)?))? {
                return Ok(lock);
            }
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
    }
}

/// Returns `None` if a run has the slot at `root`.
fn try_lease(root: &Path) -> io::Result<Option<Lock>> {
    let Some(lease) = Lock::try_exclusive(File::create(root.join("lease"))?)? else {
        return Ok(None);
    };
    // The helper of a cancelled command holds the folder until its processes have ended.
    Ok(Lock::try_exclusive(File::open(root)?)?.map(|_| lease))
}

fn age(file: &Path) -> Option<Duration> {
    file.metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// `du` prints a total even if it fails because files vanish or cannot be read. `os::process` would discard that.
fn disk_usage(folder: &Path) -> u64 {
    let output = Command::new("du").arg("-sk").arg(folder).output();
    let Ok(output) = output else {
        return 0;
    };
    let printed = String::from_utf8_lossy(&output.stdout);
    let kibibytes = printed.split_whitespace().next().unwrap_or_default();
    kibibytes.parse::<u64>().unwrap_or_default() << 10
}
