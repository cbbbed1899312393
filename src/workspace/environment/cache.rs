//! The folder `environments` under `data_dir`: who has which slot, and how much space it all takes.
//!
//! ```text
//! environments/<key>/           one repository with one set-up; locked, shared, by each run that uses it
//!     name, size                the repository, and the bytes that it took when last measured
//!     0/, 1/, …                 the slots, each locked by its run and by its commands' helpers
//!     at/                       where commands see any slot, if they have a mount namespace
//!     saved-at/, saved-0/, …    a snapshot for each path that commands see, since an environment holds its own path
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

use super::snapshot;
use crate::config::Settings;
use crate::sandbox::{Place, children};
use crate::workspace::folders::remove;
use crate::workspace::shell::disk;

const NAME: &str = "name";
const SIZE: &str = "size";
const DISCARDED: &str = "discarded";
const LONGEST_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);
const MEASURED_EVERY: Duration = Duration::from_secs(600);
const TURN_POLL: Duration = Duration::from_millis(25);

#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    most_bytes: u64,
}

#[derive(Serialize)]
pub struct CacheEntry {
    pub repository: String,
    pub bytes: u64,
    pub used_at: Timestamp,
    #[serde(skip)]
    folder: PathBuf,
}

pub struct Slot {
    pub place: Place,
    /// The folder of its snapshot.
    pub saved: PathBuf,
    /// The repository's folder.
    pub shared: PathBuf,
    _locks: [Lock; 2],
}

/// It is let go when dropped, even if a child that is being started still holds a copy of the descriptor.
pub struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

impl Lock {
    /// `None` if somebody else has it.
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
            most_bytes: u64::from(settings.cache_gib.get()) << 30,
        }
    }

    /// The first slot under `key` that is free. It holds whatever its last run left.
    pub(super) fn lease(&self, key: &str, repository: &str, can_move: bool) -> io::Result<Slot> {
        let (shared, in_use) = self.enter(key)?;
        fs::write(shared.join(NAME), repository)?;
        let mut number = 0;
        loop {
            let root = shared.join(number.to_string());
            fs::create_dir_all(&root)?;
            if let Some(lease) = try_lease(&root)? {
                let seen = match can_move {
                    true => "at".to_owned(),
                    false => number.to_string(),
                };
                let seen_at = shared.join(&seen);
                return Ok(Slot {
                    place: Place { root, seen_at },
                    saved: shared.join(format!("saved-{seen}")),
                    shared,
                    _locks: [lease, in_use],
                });
            }
            number += 1;
        }
    }

    /// Makes the folder for `key`, and keeps it from being cleared.
    fn enter(&self, key: &str) -> io::Result<(PathBuf, Lock)> {
        let folder = self.folder.join(key);
        loop {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&folder)?;
            let lock = Lock(File::open(&folder)?);
            lock.0.lock_shared()?;
            let locked = lock.0.metadata()?.ino();
            if folder.metadata().is_ok_and(|now| now.ino() == locked) {
                return Ok((folder.canonicalize()?, lock));
            }
        }
    }

    pub(super) fn release(&self, slot: Slot) {
        let size = slot.shared.join(SIZE);
        if age(&size).is_none_or(|age| age > MEASURED_EVERY) {
            fs::write(size, measure(&slot.shared).to_string()).ok();
            drop(slot);
            self.trim();
        }
    }

    /// Removes what was used longest ago, until the rest is within the limit.
    pub fn trim(&self) {
        let leftovers: Vec<PathBuf> = children(&self.folder)
            .filter(|folder| folder.extension().is_some_and(|it| it == DISCARDED))
            .collect();
        remove(&leftovers);
        let recorded = |folder: &Path| {
            let text = fs::read_to_string(folder.join(SIZE)).unwrap_or_default();
            text.parse().unwrap_or_default()
        };
        let mut total = 0;
        for entry in self.entries(recorded) {
            total += entry.bytes;
            let is_old = age(&entry.folder.join(NAME)) > Some(LONGEST_UNUSED);
            if total > self.most_bytes || is_old {
                total -= entry.bytes;
                if !entry.clear().is_ok_and(|is_gone| is_gone) {
                    total += entry.empty_idle_slots();
                }
            }
        }
    }

    /// The most recently used is first.
    pub fn list(&self) -> Vec<CacheEntry> {
        self.entries(measure)
    }

    fn entries(&self, size_of: impl Fn(&Path) -> u64) -> Vec<CacheEntry> {
        let entry = |folder: PathBuf| {
            let name = folder.join(NAME);
            Some(CacheEntry {
                repository: fs::read_to_string(&name).ok()?,
                bytes: size_of(&folder),
                used_at: name.metadata().ok()?.modified().ok()?.into(),
                folder,
            })
        };
        let folders = children(&self.folder).filter(|folder| folder.extension().is_none());
        let mut entries: Vec<CacheEntry> = folders.filter_map(entry).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.used_at));
        entries
    }
}

impl CacheEntry {
    /// For one that a run is using. Returns the bytes that are left.
    fn empty_idle_slots(&self) -> u64 {
        for root in children(&self.folder).filter(|it| it.join("lease").exists()) {
            if let Ok(Some(_lease)) = try_lease(&root) {
                snapshot::empty(&root).ok();
            }
        }
        let bytes = measure(&self.folder);
        fs::write(self.folder.join(SIZE), bytes.to_string()).ok();
        bytes
    }

    /// Removes it, unless a run is using it.
    pub fn clear(&self) -> io::Result<bool> {
        let Some(lock) = Lock::try_exclusive(File::open(&self.folder)?)? else {
            return Ok(false);
        };
        // It is moved away first, so that a crash leaves nothing half removed for a run to use.
        let aside = format!("{:x}.{DISCARDED}", fastrand::u32(..));
        let aside = self.folder.with_extension(aside);
        fs::rename(&self.folder, &aside)?;
        drop(lock);
        remove(&[aside]);
        Ok(true)
    }
}

impl Slot {
    /// Has its repository measured when the next run ends.
    pub(super) fn note_growth(&self) {
        fs::remove_file(self.shared.join(SIZE)).ok();
    }

    /// Waits until no other run, of this daemon or another, is reading or making the snapshot.
    pub(super) async fn turn_at_snapshot(&self) -> Result<Lock, Fault> {
        let path = self.saved.with_extension("lock");
        loop {
            if let Some(turn) = disk(|| Lock::try_exclusive(File::create(&path)?))? {
                return Ok(turn);
            }
            tokio::time::sleep(TURN_POLL).await;
        }
    }
}

/// `None` if a run has the slot at `root`.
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

/// `du` gives a total even where files vanish under it or cannot be read.
fn measure(folder: &Path) -> u64 {
    let output = Command::new("du").arg("-sk").arg(folder).output();
    let printed = output.map(|it| it.stdout).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    let kibibytes = printed.split_whitespace().next().unwrap_or_default();
    kibibytes.parse::<u64>().unwrap_or_default() << 10
}
