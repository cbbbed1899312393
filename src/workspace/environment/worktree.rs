//! Keeps a checkout the same as a workspace, by writing only the files that differ.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Changes, File, Mode};
use ratchetd_core::text::join;
use serde::{Deserialize, Serialize};

use super::cache::Slot;
use super::stat_index::StatIndex;
use crate::workspace::attributes::Attributes;
use crate::workspace::checkout::Checkout;
use crate::workspace::folders::{on_disk, wait_for_clock_tick};
use crate::workspace::lfs::{self, Pointer};
use crate::workspace::{Base, Workspace};

pub struct Worktree {
    pub checkout: Checkout,
    tree: PathBuf,
    lfs_objects: PathBuf,
    /// The commits and the attributes that `committed` was written for.
    version: Version,
    /// Each committed file's mode and object.
    committed: BTreeMap<String, String>,
    /// The paths that may differ from `committed`.
    dirty: BTreeSet<String>,
    /// The files that hold an LFS pointer in place of their content, each with the reason.
    missing: BTreeMap<String, String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Version {
    commits: String,
    attributes: String,
}

/// What a snapshot keeps of a worktree that has no changes.
#[derive(Default, Serialize, Deserialize)]
pub struct WorktreeState {
    version: Version,
    /// Each file's path, its mode and object, and the hash of what is on disk.
    files: Vec<(String, String, u64)>,
    #[serde(rename = "ambient")]
    setup_output: BTreeSet<String>,
    missing: BTreeSet<String>,
}

/// A file whose content has to be fetched from LFS.
struct LfsFile {
    path: String,
    file: File,
    pointer: Pointer,
}

impl Worktree {
    pub fn open(slot: &Slot, state: WorktreeState, index: &StatIndex) -> io::Result<Self> {
        let mut checkout = Checkout::open(&slot.place.tree())?;
        checkout.setup_output = state.setup_output;
        let mut committed = BTreeMap::new();
        for (path, object, hash) in state.files {
            checkout.adopt(&path, index.stat_of(&path).unwrap_or_default(), hash);
            committed.insert(path, object);
        }
        Ok(Self {
            checkout,
            tree: slot.place.tree(),
            lfs_objects: slot.shared.join("lfs"),
            version: state.version,
            committed,
            // LFS content that was missing is asked for again.
            dirty: state.missing,
            missing: BTreeMap::new(),
        })
    }

    pub fn state(&self) -> WorktreeState {
        let hashes = self.checkout.hashes();
        let file = |(path, object): (&String, &String)| {
            Some((path.clone(), object.clone(), *hashes.get(path)?))
        };
        WorktreeState {
            version: self.version.clone(),
            files: self.committed.iter().filter_map(file).collect(),
            setup_output: self.checkout.setup_output.clone(),
            missing: self.missing.keys().cloned().collect(),
        }
    }

    /// Returns a sentence for each reason why LFS files are not there.
    pub fn describe_missing_lfs(&self) -> Vec<String> {
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (path, reason) in &self.missing {
            by_reason.entry(reason).or_default().push(path);
        }
        let sentence = |(reason, paths): (&&str, &Vec<&str>)| {
            let more = if paths.len() > 5 { " and others" } else { "" };
            let paths = join(paths.iter().take(5), ", ");
            format!("the LFS content of {paths}{more} is missing, because {reason}")
        };
        by_reason.iter().map(sentence).collect()
    }

    /// Makes the files what `workspace` says that they are.
    pub async fn write(&mut self, workspace: &Workspace<'_>) -> Result<(), Fault> {
        let attributes = workspace.attributes().await?;
        let version = Version {
            commits: join(workspace.checked_out().map(|base| &base.commit), " "),
            attributes: attributes.digest.clone(),
        };
        let mut stale = std::mem::take(&mut self.dirty);
        stale.extend(workspace.changes.keys().cloned());
        if version != self.version {
            let is_all_stale = version.attributes != self.version.attributes;
            stale.extend(self.switch_commits(workspace, is_all_stale));
            self.version = version;
        }
        self.dirty = workspace.changes.keys().cloned().collect();
        if stale.is_empty() {
            return Ok(());
        }
        // Removals come first, since a folder may take the place of a file.
        for path in stale.iter().filter(|path| workspace.mode(path).is_none()) {
            self.missing.remove(path);
            on_disk(|| self.checkout.put(path, None))?;
        }
        for base in workspace.checked_out() {
            let is_from_base = |path: &&String| !workspace.changes.contains_key(*path);
            let paths = stale.iter().filter(is_from_base).map(String::as_str);
            self.write_from(base, paths, workspace, &attributes).await?;
        }
        let mut pointers = Vec::new();
        for (path, file) in workspace.changes {
            if let Some(file) = file {
                pointers.extend(self.put(path, file, &attributes)?);
            }
        }
        if let Some(base) = workspace.base() {
            self.put_lfs(base, pointers, workspace).await?;
        }
        on_disk(|| wait_for_clock_tick(&self.tree))
    }

    /// Switches to the commits of `workspace`, and returns the paths in which they differ from the last ones.
    fn switch_commits(&mut self, workspace: &Workspace<'_>, is_all_stale: bool) -> Vec<String> {
        let mut earlier = std::mem::take(&mut self.committed);
        let mut stale = Vec::new();
        for (path, node, mode) in workspace.checked_out().flat_map(Base::files) {
            let object = format!("{} {}", mode.in_git(), node.id);
            if earlier.remove(path).as_ref() != Some(&object) || is_all_stale {
                stale.push(path.to_owned());
            }
            self.committed.insert(path.to_owned(), object);
        }
        stale.extend(earlier.into_keys());
        stale
    }

    /// Writes those of `paths` that `base` has.
    async fn write_from(
        &mut self,
        base: &Base,
        paths: impl Iterator<Item = &str>,
        workspace: &Workspace<'_>,
        attributes: &Attributes,
    ) -> Result<(), Fault> {
        let files: Vec<_> = paths.filter_map(|path| base.file(path)).collect();
        if files.is_empty() {
            return Ok(());
        }
        let mut blobs = base.read_many(files.iter().map(|(_, node, _)| *node))?;
        let mut pointers = Vec::new();
        for (path, _, mode) in files {
            let content = blobs.next().await?;
            pointers.extend(self.put(path, &File { mode, content }, attributes)?);
        }
        self.put_lfs(base, pointers, workspace).await
    }

    /// Writes `file`, unless it is an LFS pointer. That is returned instead, for [`Self::put_lfs`].
    fn put(
        &mut self,
        path: &str,
        file: &File,
        attributes: &Attributes,
    ) -> Result<Option<LfsFile>, Fault> {
        let attributes = attributes.for_path(path);
        if attributes.is_lfs
            && let Some(pointer) = Pointer::parse(file)
        {
            return Ok(Some(LfsFile {
                path: path.to_owned(),
                file: file.clone(),
                pointer,
            }));
        }
        self.missing.remove(path);
        let converted = attributes.for_disk(file);
        on_disk(|| self.checkout.put(path, Some(&converted)))?;
        Ok(None)
    }

    async fn put_lfs(
        &mut self,
        base: &Base,
        files: Vec<LfsFile>,
        workspace: &Workspace<'_>,
    ) -> Result<(), Fault> {
        let pointers: Vec<&Pointer> = files.iter().map(|lfs_file| &lfs_file.pointer).collect();
        let objects = lfs::fetch(workspace, base, &pointers, &self.lfs_objects).await;
        for (LfsFile { path, file, .. }, object) in files.iter().zip(objects) {
            match object {
                Ok(object) => {
                    self.missing.remove(path);
                    on_disk(|| self.checkout.put_copy(path, file, &object))?;
                }
                Err(reason) => {
                    self.missing.insert(path.clone(), reason);
                    on_disk(|| self.checkout.put(path, Some(file)))?;
                }
            }
        }
        Ok(())
    }

    /// Keeps what a set-up added, as no part of any change, and undoes what it changed. Returns the paths that it undid.
    pub async fn absorb_setup(&mut self, workspace: &Workspace<'_>) -> Result<Vec<String>, Fault> {
        self.checkout.setup_output = on_disk(|| self.checkout.untracked())?;
        let changed = self.scan(workspace)?.unwrap_or_default();
        self.write(workspace).await?;
        Ok(changed.into_keys().collect())
    }

    /// Returns what has changed on disk, or why that cannot be kept. The next write undoes each change that its
    /// workspace lacks.
    pub fn scan(&mut self, workspace: &Workspace<'_>) -> Result<Result<Changes, String>, Fault> {
        let mut scan = on_disk(|| self.checkout.scan())?;
        self.dirty.extend(scan.touched);
        // Many programs edit a file by putting a new one in its place, and forget its mode.
        for (path, file) in scan.changes.iter_mut().flatten() {
            if let Some(file) = file
                && scan.replaced.contains(path)
                && workspace.mode(path) == Some(Mode::Executable)
            {
                file.mode = Mode::Executable;
            }
        }
        Ok(scan.changes)
    }

    /// Removes a file until the next write.
    pub fn remove(&mut self, path: &str) -> Result<(), Fault> {
        self.dirty.insert(path.to_owned());
        on_disk(|| self.checkout.put(path, None))
    }
}
