//! The snapshots of a repository's past, and which of them a run in the past may start from.
//!
//! An environment holds code in many places: git's objects, installed copies, build outputs and caches. So a run gets
//! only a snapshot that was made at an ancestor of its commit, and as of no later time. Several are kept, since runs
//! that are near each other in history do not start in a strict order.

use std::cmp::Reverse;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ratchetd_core::event::Timestamp;
use tokio::task::block_in_place;

use super::cache::Slot;
use super::snapshot::Snapshot;
use crate::sandbox::folder_entries;
use crate::workspace::folders::remove;
use crate::workspace::{Base, git};

const MAX_SNAPSHOTS: usize = 8;

/// Use it only while holding the slot's lock on its snapshots.
pub struct Lineage<'a> {
    /// It holds a folder `<time>_<commit>` for each snapshot.
    folder: PathBuf,
    base: &'a Base,
    as_of: i64,
}

struct Saved {
    folder: PathBuf,
    as_of: i64,
    commit: String,
    used_at: SystemTime,
}

impl<'a> Lineage<'a> {
    pub fn new(slot: &Slot, base: &'a Base, as_of: Timestamp) -> Self {
        Self {
            folder: slot.saved.clone(),
            base,
            as_of: as_of.timestamp(),
        }
    }

    /// Returns the folder of the newest snapshot that holds only this run's past, or else one that has no usable one.
    pub async fn nearest(&self, fingerprint: &str) -> PathBuf {
        let mut earlier = self.list();
        earlier.retain(|saved| saved.as_of <= self.as_of);
        earlier.sort_by_key(|saved| Reverse((saved.commit == self.base.commit, saved.as_of)));
        for saved in earlier {
            let is_ancestor = [
                "merge-base",
                "--is-ancestor",
                &saved.commit,
                &self.base.commit,
            ];
            if git::run(&self.base.repository, &is_ancestor).await.is_ok()
                && block_in_place(|| Snapshot::load(&saved.folder, fingerprint)).is_some()
            {
                mark_used(&saved.folder);
                return saved.folder;
            }
        }
        self.own_folder()
    }

    /// Returns the folder in which to save this run's snapshot, after removing those that were used longest ago.
    pub fn make_room(&self) -> PathBuf {
        let own = self.own_folder();
        let mut others = self.list();
        others.retain(|saved| saved.folder != own);
        // The oldest always stays, since every later commit can start from its downloads.
        let oldest = others.iter().map(|saved| saved.as_of).min();
        others.sort_by_key(|saved| Reverse((Some(saved.as_of) == oldest, saved.used_at)));
        for saved in others.into_iter().skip(MAX_SNAPSHOTS - 1) {
            block_in_place(|| {
                Snapshot::forget(&saved.folder);
                remove(&[saved.folder]);
            });
        }
        own
    }

    fn own_folder(&self) -> PathBuf {
        let name = format!("{}_{}", self.as_of, self.base.commit);
        self.folder.join(name)
    }

    fn list(&self) -> Vec<Saved> {
        let saved = |folder: PathBuf| {
            let (as_of, commit) = folder.file_name()?.to_str()?.split_once('_')?;
            Some(Saved {
                as_of: as_of.parse().ok()?,
                commit: commit.to_owned(),
                used_at: folder.metadata().ok()?.modified().ok()?,
                folder,
            })
        };
        folder_entries(&self.folder).filter_map(saved).collect()
    }
}

/// A failure only makes the snapshot likelier to be removed.
fn mark_used(folder: &Path) {
    if let Ok(folder) = File::open(folder) {
        folder.set_modified(SystemTime::now()).ok();
    }
}
