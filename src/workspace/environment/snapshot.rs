//! Saves a slot's folders, and makes any slot the same as what was saved.

use std::fs;
use std::io;
use std::path::Path;

use ratchetd_core::event::Timestamp;
use serde::{Deserialize, Serialize};

use super::cache::Slot;
use super::failure::SetupFailure;
use super::inputs::Inputs;
use super::stat_index::StatIndex;
use super::worktree::WorktreeState;
use crate::sandbox::{FOLDERS, folder_entries};
use crate::workspace::folders::{copy, empty_place, remove};

const SNAPSHOT_FILE: &str = "snapshot.json";

/// What is known about a saved environment. Its files are beside this record.
#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// A random ID, which no other snapshot has.
    pub generation: String,
    pub fingerprint: String,
    pub made_at: Timestamp,
    /// The commit that `.git` is at.
    pub head: Option<String>,
    pub files: WorktreeState,
    pub inputs: Inputs,
    /// The committed files that the set-up changed.
    pub rewritten: Vec<String>,
    pub failures: Vec<SetupFailure>,
}

impl Snapshot {
    /// Makes `slot` the same as its snapshot. If there is none with this `fingerprint`, it is emptied.
    pub fn restore(slot: &Slot, fingerprint: &str) -> io::Result<Option<(Self, StatIndex)>> {
        let root = &slot.place.root;
        let Some(snapshot) = Self::load(&slot.saved, fingerprint) else {
            empty_place(root)?;
            slot.place.create()?;
            return Ok(None);
        };
        let index = if let Some(index) = StatIndex::load(root, &snapshot.generation)
            && let Ok(repaired) = index.repair(root, &slot.saved)
        {
            repaired
        } else {
            empty_place(root)?;
            copy(&slot.saved, FOLDERS, root)?;
            StatIndex::record(root, &snapshot.generation)?
        };
        slot.place.create()?;
        Ok(Some((snapshot, index)))
    }

    /// Makes the snapshot in `folder` unusable, before its files are changed.
    pub fn forget(folder: &Path) {
        fs::remove_file(folder.join(SNAPSHOT_FILE)).ok();
    }

    pub fn load(folder: &Path, fingerprint: &str) -> Option<Self> {
        let json = fs::read(folder.join(SNAPSHOT_FILE)).ok()?;
        let snapshot: Self = serde_json::from_slice(&json).ok()?;
        (snapshot.fingerprint == fingerprint).then_some(snapshot)
    }

    pub fn save(&self, slot: &Slot) -> io::Result<()> {
        let root = &slot.place.root;
        slot.forget_size();
        remove(&folder_entries(&slot.place.tmp()).collect::<Vec<_>>());
        // The record is removed first and written last, so that a crash leaves no partial snapshot that looks whole.
        Self::forget(&slot.saved);
        fs::create_dir_all(&slot.saved)?;
        empty_place(&slot.saved)?;
        copy(root, FOLDERS, &slot.saved)?;
        StatIndex::record(root, &self.generation)?;
        fs::write(slot.saved.join(SNAPSHOT_FILE), serde_json::to_vec(self)?)
    }
}
