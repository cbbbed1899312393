//! Remembers the inode and change time of everything in a slot, to undo what a run did there.
//!
//! No program can set those, so only what a run touched has to be copied from the snapshot again.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::sandbox::FOLDERS;
use crate::workspace::checkout::FileStat;
use crate::workspace::folders::{cannot_remove, copy, remove, wait_for_clock_tick};

const INDEX_FILE: &str = "stamps.json";

/// Everything in a slot when it was last the same as a snapshot.
#[derive(Default, Serialize, Deserialize)]
pub struct StatIndex {
    generation: String,
    /// The key is a path from the slot's root. The number is the file's type and permissions.
    entries: HashMap<String, (FileStat, u32)>,
}

impl StatIndex {
    pub fn stat_of(&self, path_in_tree: &str) -> Option<FileStat> {
        let (stat, _) = self.entries.get(&format!("tree/{path_in_tree}"))?;
        Some(*stat)
    }

    /// Reads the index of the slot at `root`, if it was recorded for the snapshot `generation`.
    pub fn load(root: &Path, generation: &str) -> Option<Self> {
        let json = fs::read(root.join(INDEX_FILE)).ok()?;
        let index: Self = serde_json::from_slice(&json).ok()?;
        (index.generation == generation).then_some(index)
    }

    /// Indexes the slot at `root`, which is the same as the snapshot `generation`.
    pub fn record(root: &Path, generation: &str) -> io::Result<Self> {
        let mut index = Self {
            generation: generation.to_owned(),
            entries: HashMap::new(),
        };
        index.add(root, FOLDERS.map(str::to_owned).into())?;
        Ok(index)
    }

    /// Indexes each of `paths` and all that is under it, and stores the result.
    fn add(&mut self, root: &Path, paths: Vec<String>) -> io::Result<()> {
        let mut pending = Vec::new();
        for path in paths {
            let metadata = root.join(&path).symlink_metadata()?;
            pending.push((path, metadata));
        }
        while let Some((path, metadata)) = pending.pop() {
            if metadata.is_dir() {
                pending.extend(list(root, &path)?);
            }
            self.entries.insert(path, entry(&metadata));
        }
        fs::write(root.join(INDEX_FILE), serde_json::to_vec(self)?)?;
        wait_for_clock_tick(root)
    }

    /// Removes what is new or changed, and copies what is then missing from `saved`.
    pub fn repair(mut self, root: &Path, saved: &Path) -> io::Result<Self> {
        let mut intact = HashSet::with_capacity(self.entries.len());
        let mut unwanted: Vec<PathBuf> = Vec::new();
        let mut pending = Vec::new();
        for name in FOLDERS {
            pending.push((name.to_owned(), root.join(name).symlink_metadata()?));
        }
        while let Some((path, metadata)) = pending.pop() {
            let now = entry(&metadata);
            match self.entries.get(&path) {
                Some(before) if *before == now => {}
                // A folder changes whenever its entries do, so it is kept and its entries are compared.
                Some((_, mode))
                    if metadata.is_dir()
                        && mode & libc::S_IFMT == libc::S_IFDIR
                        && !has_extended_attributes(&root.join(&path)) =>
                {
                    fs::set_permissions(root.join(&path), fs::Permissions::from_mode(*mode))?;
                }
                Some(_) | None => {
                    unwanted.push(root.join(path));
                    continue;
                }
            }
            if metadata.is_dir() {
                pending.extend(list(root, &path)?);
            }
            intact.insert(path);
        }
        remove(&unwanted);
        if let Some(left) = unwanted.iter().find(|path| may_exist(path)) {
            return Err(cannot_remove(left));
        }
        let is_outermost_missing = |path: &&String| {
            let parent = path.rsplit_once('/').map(|(parent, _)| parent);
            !intact.contains(*path) && parent.is_none_or(|parent| intact.contains(parent))
        };
        let missing: Vec<String> = self
            .entries
            .keys()
            .filter(is_outermost_missing)
            .cloned()
            .collect();
        if !missing.is_empty() {
            copy(saved, &missing, root)?;
            self.add(root, missing)?;
        }
        Ok(self)
    }
}

/// A name that is not UTF-8 cannot be told from its path here, so it counts as still there.
fn may_exist(path: &Path) -> bool {
    path.symlink_metadata().is_ok() || path.to_string_lossy().contains(char::REPLACEMENT_CHARACTER)
}

fn entry(metadata: &Metadata) -> (FileStat, u32) {
    let stat = (metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
    (stat, metadata.mode())
}

/// Lists the names in `folder`, as paths from `root`. Links are not followed.
fn list(root: &Path, folder: &str) -> io::Result<Vec<(String, Metadata)>> {
    let mut folder_entries = Vec::new();
    for child in fs::read_dir(root.join(folder))? {
        let child = child?;
        let name = child.file_name();
        folder_entries.push((format!("{folder}/{}", name.display()), child.metadata()?));
    }
    Ok(folder_entries)
}

/// A folder's extended attributes could carry data, or change the permissions of new files.
fn has_extended_attributes(folder: &Path) -> bool {
    let mut names = [0; 4096];
    match rustix::fs::llistxattr(folder, &mut names[..]) {
        Ok(length) => names[..length]
            .split(|byte| *byte == 0)
            .any(|name| !name.is_empty() && !name.starts_with(b"security.")),
        Err(error) => error == rustix::io::Errno::RANGE,
    }
}
