//! Saves a slot's folders, and makes any slot the same as what was saved.
//!
//! A slot keeps the inode and change time of everything in it. No program can set those, so only what a run touched
//! has to be copied again.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ratchetd_core::event::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cache::Slot;
use super::inputs::Inputs;
use super::install::SetupFailure;
use super::worktree::State;
use crate::sandbox::{FOLDERS, children};
use crate::workspace::checkout::Stamp;
use crate::workspace::folders::{copy, let_clock_tick, remove};

const SNAPSHOT: &str = "snapshot.json";
const STAMPS: &str = "stamps.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// No two snapshots have the same.
    pub generation: String,
    pub fingerprint: String,
    pub made_at: Timestamp,
    /// The commit that `.git` is at.
    pub head: Option<String>,
    pub files: State,
    pub inputs: Inputs,
    pub rewritten: Vec<String>,
    pub failures: Vec<SetupFailure>,
}

/// Everything in a slot when it was last the same as a snapshot.
#[derive(Default, Serialize, Deserialize)]
pub struct Stamps {
    generation: String,
    /// By path from the slot's root, each with its type and permissions.
    entries: HashMap<String, (Stamp, u32)>,
}

impl Snapshot {
    /// Makes `slot` the same as its snapshot. If there is none with this `fingerprint`, it is emptied.
    pub fn restore(slot: &Slot, fingerprint: &str) -> io::Result<Option<(Self, Stamps)>> {
        let root = &slot.place.root;
        let snapshot = read::<Self>(&slot.saved.join(SNAPSHOT));
        let Some(snapshot) = snapshot.filter(|it| it.fingerprint == fingerprint) else {
            empty(root)?;
            return slot.place.create().map(|()| None);
        };
        let known = read::<Stamps>(&root.join(STAMPS));
        let known = known.filter(|stamps| stamps.generation == snapshot.generation);
        let stamps = match known.map(|stamps| stamps.repair(root, &slot.saved)) {
            Some(Ok(stamps)) => stamps,
            Some(Err(_)) | None => {
                empty(root)?;
                copy(&slot.saved, FOLDERS, root)?;
                Stamps::take(root, &snapshot.generation)?
            }
        };
        slot.place.create()?;
        Ok(Some((snapshot, stamps)))
    }

    pub fn save(&self, slot: &Slot) -> io::Result<()> {
        let root = &slot.place.root;
        slot.note_growth();
        remove(&children(&slot.place.tmp()).collect::<Vec<_>>());
        // The file that vouches for the rest goes first and comes back last.
        fs::remove_file(slot.saved.join(SNAPSHOT)).ok();
        fs::create_dir_all(&slot.saved)?;
        empty(&slot.saved)?;
        copy(root, FOLDERS, &slot.saved)?;
        Stamps::take(root, &self.generation)?;
        fs::write(slot.saved.join(SNAPSHOT), serde_json::to_vec(self)?)
    }
}

fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

pub fn empty(root: &Path) -> io::Result<()> {
    let folders = FOLDERS.map(|name| root.join(name));
    remove(&folders);
    match folders.iter().find(|it| it.symlink_metadata().is_ok()) {
        Some(left) => Err(io::Error::other(format!(
            "cannot remove {}",
            left.display()
        ))),
        None => Ok(()),
    }
}

fn entry(found: &Metadata) -> (Stamp, u32) {
    let stamp = (found.ino(), found.ctime(), found.ctime_nsec());
    (stamp, found.mode())
}

/// The names in `folder`, as paths from `root`. Links are not followed.
fn list(root: &Path, folder: &str) -> io::Result<Vec<(String, Metadata)>> {
    let mut found = Vec::new();
    for child in fs::read_dir(root.join(folder))? {
        let child = child?;
        let name = child.file_name();
        found.push((format!("{folder}/{}", name.display()), child.metadata()?));
    }
    Ok(found)
}

/// A folder's attributes could carry data, or change the permissions of new files.
fn has_attributes(folder: &Path) -> bool {
    let mut names = [0; 4096];
    match rustix::fs::llistxattr(folder, &mut names[..]) {
        Ok(length) => names[..length]
            .split(|byte| *byte == 0)
            .any(|name| !name.is_empty() && !name.starts_with(b"security.")),
        Err(error) => error == rustix::io::Errno::RANGE,
    }
}

impl Stamps {
    pub fn of_file(&self, path_in_tree: &str) -> Option<Stamp> {
        let (stamp, _) = self.entries.get(&format!("tree/{path_in_tree}"))?;
        Some(*stamp)
    }

    fn take(root: &Path, generation: &str) -> io::Result<Self> {
        let mut stamps = Self {
            generation: generation.to_owned(),
            entries: HashMap::new(),
        };
        stamps.add(root, FOLDERS.map(str::to_owned).into())?;
        Ok(stamps)
    }

    /// Notes each of `paths` and all that is under it, and stores the result.
    fn add(&mut self, root: &Path, paths: Vec<String>) -> io::Result<()> {
        let mut waiting = Vec::new();
        for path in paths {
            let found = root.join(&path).symlink_metadata()?;
            waiting.push((path, found));
        }
        while let Some((path, found)) = waiting.pop() {
            if found.is_dir() {
                waiting.extend(list(root, &path)?);
            }
            self.entries.insert(path, entry(&found));
        }
        fs::write(root.join(STAMPS), serde_json::to_vec(self)?)?;
        let_clock_tick(root)
    }

    /// Removes what is new or changed, and copies what is then missing from `saved`.
    fn repair(mut self, root: &Path, saved: &Path) -> io::Result<Self> {
        let mut intact = HashSet::with_capacity(self.entries.len());
        let mut unwanted: Vec<PathBuf> = Vec::new();
        let mut waiting = Vec::new();
        for name in FOLDERS {
            waiting.push((name.to_owned(), root.join(name).symlink_metadata()?));
        }
        while let Some((path, found)) = waiting.pop() {
            let now = entry(&found);
            match self.entries.get(&path) {
                Some(before) if *before == now => {}
                Some((_, mode))
                    if found.is_dir()
                        && mode & libc::S_IFMT == libc::S_IFDIR
                        && !has_attributes(&root.join(&path)) =>
                {
                    fs::set_permissions(root.join(&path), fs::Permissions::from_mode(*mode))?;
                }
                Some(_) | None => {
                    unwanted.push(root.join(path));
                    continue;
                }
            }
            if found.is_dir() {
                waiting.extend(list(root, &path)?);
            }
            intact.insert(path);
        }
        remove(&unwanted);
        if let Some(left) = unwanted.iter().find(|it| is_there(it)) {
            return Err(io::Error::other(format!(
                "cannot remove {}",
                left.display()
            )));
        }
        let is_outermost_gap = |path: &&String| {
            let parent = path.rsplit_once('/').map(|(parent, _)| parent);
            !intact.contains(*path) && parent.is_none_or(|parent| intact.contains(parent))
        };
        let gaps: Vec<String> = self
            .entries
            .keys()
            .filter(is_outermost_gap)
            .cloned()
            .collect();
        if !gaps.is_empty() {
            copy(saved, &gaps, root)?;
            self.add(root, gaps)?;
        }
        Ok(self)
    }
}

/// A name that is not UTF-8 cannot be told from its path here, so it counts as still there.
fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok() || path.to_string_lossy().contains(char::REPLACEMENT_CHARACTER)
}
