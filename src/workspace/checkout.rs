//! Writes a workspace's files to disk for commands, and finds what a command changed. The files are only a cache of
//! the journal.
//!
//! The daemon runs no git here, so nothing that a command plants here can make the daemon run anything. Files are opened
//! beneath the folder, never through a link out of it, and only once the command's process tree has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cap_std::fs::{
    Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt,
};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ratchetd_core::run::{Changes, File, Mode};

use super::MAX_FILE_BYTES;
use super::path::{MAX_PATH_BYTES, parent_folders};

const MAX_CHANGED_FILES: usize = 5_000;
const MAX_CHANGED_BYTES: usize = 32 << 20;
/// These are never part of a change, even where a repository forgot to ignore them. Nor is any folder with a
/// `CACHEDIR.TAG`.
const CACHE_FOLDERS: [&str; 2] = ["__pycache__", "node_modules"];

pub struct Checkout {
    tree: Dir,
    /// The files that belong to the workspace, as they were when last written or read.
    known: BTreeMap<String, KnownFile>,
    /// The paths that the set-up created, which are no part of any change.
    pub setup_output: BTreeSet<String>,
}

#[derive(Clone, Copy)]
struct KnownFile {
    stat: FileStat,
    hash: u64,
}

/// A file's inode number, and its change time in seconds and nanoseconds. No program can set these, so they reveal
/// any write.
pub type FileStat = (u64, i64, i64);

/// What a command did to the files.
pub struct Scan {
    /// The paths that were created, changed or deleted.
    pub touched: BTreeSet<String>,
    /// The touched paths that have a new inode and are not executable.
    pub replaced: BTreeSet<String>,
    /// The new state of the touched paths, or why it cannot be kept.
    pub changes: Result<Changes, String>,
}

impl Checkout {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let tree = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
        Ok(Self {
            tree,
            known: BTreeMap::new(),
            setup_output: BTreeSet::new(),
        })
    }

    /// Starts to track a file that is on disk already.
    pub fn adopt(&mut self, path: &str, stat: FileStat, hash: u64) {
        self.known.insert(path.to_owned(), KnownFile { stat, hash });
    }

    /// Returns the hash of each file, as it was when last written or read.
    pub fn hashes(&self) -> BTreeMap<String, u64> {
        let known = self.known.iter();
        known
            .map(|(path, known)| (path.clone(), known.hash))
            .collect()
    }

    /// Returns the files whose inode has changed in any way since they were last written or read.
    pub fn touched_files(&self) -> Vec<String> {
        let mut touched = Vec::new();
        for (path, known) in &self.known {
            let metadata = self.tree.symlink_metadata(path);
            if !metadata.is_ok_and(|metadata| stat(&metadata) == known.stat) {
                touched.push(path.clone());
            }
        }
        touched
    }

    /// Renews the change time of each file that has one of these `names`.
    pub fn touch(&mut self, names: &[&str]) -> io::Result<()> {
        for (path, known) in &mut self.known {
            if names.iter().any(|name| Path::new(path).ends_with(name)) {
                let metadata = self.tree.symlink_metadata(path)?;
                if metadata.is_file() {
                    self.tree.set_permissions(path, metadata.permissions())?;
                    known.stat = stat(&self.tree.symlink_metadata(path)?);
                }
            }
        }
        Ok(())
    }

    /// Makes `path` hold `file`, or nothing. A file that is right already keeps its times, so builds stay warm.
    pub fn put(&mut self, path: &str, file: Option<&File>) -> io::Result<()> {
        match file {
            Some(file) => self.write(path, file.mode, hash(file), &file.content[..]),
            None => self.delete(path),
        }
    }

    /// Makes `path` hold the content of `object`, which the LFS `pointer` stands for.
    pub fn put_copy(&mut self, path: &str, pointer: &File, object: &Path) -> io::Result<()> {
        // The hash differs from that of the pointer itself, which is written where the content is missing.
        let content = std::fs::File::open(object)?;
        self.write(path, pointer.mode, !hash(pointer), content)
    }

    /// Returns the outermost parent of `path` that is missing, or is not a folder.
    fn first_missing_folder<'a>(&self, path: &'a str) -> Option<&'a str> {
        let is_folder = |path: &str| {
            self.tree
                .symlink_metadata(path)
                .is_ok_and(|metadata| metadata.is_dir())
        };
        parent_folders(path).find(|folder| !is_folder(folder))
    }

    fn delete(&mut self, path: &str) -> io::Result<()> {
        self.known.remove(path);
        // A folder that stands where a file was belongs to the files in it.
        let is_file = self.first_missing_folder(path).is_none()
            && self
                .tree
                .symlink_metadata(path)
                .is_ok_and(|metadata| !metadata.is_dir());
        if is_file {
            self.tree.remove_file(path)?;
            // A fresh clone has no empty folder. One that holds anything stays.
            for folder in parent_folders(path).rev() {
                if self.holds_known(folder) {
                    break;
                }
                self.remove(&format!("{folder}/__pycache__"))?;
                self.tree.remove_dir(folder).ok();
            }
        }
        Ok(())
    }

    fn write(
        &mut self,
        path: &str,
        mode: Mode,
        hash: u64,
        mut content: impl Read,
    ) -> io::Result<()> {
        if self.known.get(path).is_some_and(|known| known.hash == hash) {
            return Ok(());
        }
        self.known.remove(path);
        let missing_folder = self.first_missing_folder(path);
        let replaced = self.tree.symlink_metadata(path).ok();
        self.remove(missing_folder.unwrap_or(path))?;
        if missing_folder.is_some()
            && let Some((folder, _)) = path.rsplit_once('/')
        {
            self.tree.create_dir_all(folder)?;
        }
        if mode == Mode::Link {
            let mut target = Vec::new();
            content.read_to_end(&mut target)?;
            self.tree
                .symlink_contents(std::ffi::OsStr::from_bytes(&target), path)?;
        } else {
            let bits = if mode == Mode::Executable {
                0o755
            } else {
                0o644
            };
            let mut options = OpenOptions::new();
            options.write(true).create_new(true).mode(bits);
            let mut file = self.tree.open_with(path, &options)?.into_std();
            io::copy(&mut content, &mut file)?;
            if let Some(time) = replaced.and_then(|old| later_second(old.mtime())) {
                file.set_modified(time)?;
            }
        }
        let stat = stat(&self.tree.symlink_metadata(path)?);
        self.adopt(path, stat, hash);
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        match self.tree.symlink_metadata(path) {
            Ok(metadata) if metadata.is_dir() => self.tree.remove_dir_all(path),
            Ok(_) => self.tree.remove_file(path),
            Err(_) => Ok(()),
        }
    }

    /// Reads a regular file's content, or a link's target. Returns `None` for anything else, and for too large a file.
    pub fn read(&self, path: &str) -> Option<File> {
        let metadata = self.tree.symlink_metadata(path).ok()?;
        if metadata.is_symlink() {
            let target = self.tree.read_link_contents(path).ok()?;
            return Some(File {
                mode: Mode::Link,
                content: target.as_os_str().as_bytes().to_vec().into(),
            });
        }
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES as u64 {
            return None;
        }
        let mut content = Vec::new();
        let file = self
            .tree
            .open_with(
                path,
                OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK),
            )
            .ok()?;
        file.take(MAX_FILE_BYTES as u64)
            .read_to_end(&mut content)
            .ok()?;
        Some(File {
            mode: if metadata.mode() & 0o100 == 0 {
                Mode::Regular
            } else {
                Mode::Executable
            },
            content: content.into(),
        })
    }

    fn holds_known(&self, folder: &str) -> bool {
        let prefix = format!("{folder}/");
        self.known
            .range(prefix.clone()..)
            .next()
            .is_some_and(|(path, _)| path.starts_with(&prefix))
    }

    /// Lists the entries of `folder`, which is empty or ends in `/`. Names that git or a patch cannot hold are left out.
    fn entries(&self, folder: &str) -> io::Result<Vec<(String, Metadata)>> {
        let here = format!("./{folder}");
        // A command may have taken away the permissions that are needed to list and change the folder.
        if self.tree.symlink_metadata(&here)?.mode() & 0o700 != 0o700 {
            self.tree
                .set_permissions(&here, Permissions::from_mode(0o755))?;
        }
        let mut entries = Vec::new();
        for entry in self.tree.read_dir(&here)?.flatten() {
            let Ok(name) = entry.file_name().into_string() else {
                continue;
            };
            let path = format!("{folder}{name}");
            let is_usable = !name.eq_ignore_ascii_case(".git")
                && !name.contains(char::is_control)
                && path.len() <= MAX_PATH_BYTES;
            if is_usable && let Ok(metadata) = entry.metadata() {
                entries.push((path, metadata));
            }
        }
        Ok(entries)
    }

    /// Returns the outermost files and folders that are no part of the workspace.
    pub fn untracked(&self) -> io::Result<BTreeSet<String>> {
        let mut untracked = BTreeSet::new();
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            for (path, metadata) in self.entries(&folder)? {
                if metadata.is_dir() && self.holds_known(&path) {
                    folders.push(format!("{path}/"));
                } else if !self.known.contains_key(&path) {
                    untracked.insert(path);
                }
            }
        }
        Ok(untracked)
    }

    /// Lists every file that is known, or that git would add.
    fn walk(&self) -> io::Result<BTreeMap<String, FileStat>> {
        let mut files = BTreeMap::new();
        let mut folders = vec![(String::new(), Vec::<Arc<Gitignore>>::new(), false)];
        while let Some((folder, mut rules, is_folder_ignored)) = folders.pop() {
            let entries = self.entries(&folder)?;
            rules.extend(self.ignore_rules(&folder).map(Arc::new));
            for (path, metadata) in entries {
                let is_ignored = || {
                    is_folder_ignored
                        || self.setup_output.contains(&path)
                        || is_ignored_by(&rules, &path, metadata.is_dir())
                };
                if metadata.is_dir() {
                    let is_ignored = is_ignored() || self.is_cache_folder(&path);
                    if !is_ignored || self.holds_known(&path) {
                        folders.push((format!("{path}/"), rules.clone(), is_ignored));
                    }
                } else if (metadata.is_file() || metadata.is_symlink())
                    && (self.known.contains_key(&path) || !is_ignored())
                {
                    files.insert(path, stat(&metadata));
                }
            }
        }
        Ok(files)
    }

    fn is_cache_folder(&self, path: &str) -> bool {
        CACHE_FOLDERS
            .iter()
            .any(|name| Path::new(path).ends_with(name))
            || self.tree.exists(format!("{path}/CACHEDIR.TAG"))
    }

    fn ignore_rules(&self, folder: &str) -> Option<Gitignore> {
        let file = self
            .read(&format!("{folder}.gitignore"))
            .filter(|file| file.mode != Mode::Link)?;
        let mut rules = GitignoreBuilder::new(Path::new("/").join(folder));
        for line in String::from_utf8_lossy(&file.content)
            .trim_start_matches('\u{feff}')
            .lines()
        {
            // Git ignores a line that it cannot read, too.
            rules.add_line(None, line).ok();
        }
        rules.build().ok()
    }

    /// Finds what has changed on disk since the files were last written or scanned.
    pub fn scan(&mut self) -> io::Result<Scan> {
        let files = self.walk()?;
        let mut changes: Changes = self
            .known
            .keys()
            .filter(|path| !files.contains_key(*path))
            .map(|path| (path.clone(), None))
            .collect();
        self.known.retain(|path, _| files.contains_key(path));
        let mut touched: BTreeSet<String> = changes.keys().cloned().collect();
        let mut replaced = BTreeSet::new();
        let mut size = 0;
        let mut problem: Option<String> = None;
        for (path, stat) in files {
            let before = self.known.get(&path).copied();
            if before.is_some_and(|before| before.stat == stat) {
                continue;
            }
            // After a problem nothing is kept, so the remaining files need not be read.
            let file = match problem {
                None => self.read(&path),
                Some(_) => None,
            };
            // A file that was not read gets a random hash, so that the next write replaces it.
            let hash = file.as_ref().map_or_else(|| fastrand::u64(..), hash);
            self.known.insert(path.clone(), KnownFile { stat, hash });
            if before.is_some_and(|before| before.hash == hash) {
                continue;
            }
            if let Some(before) = before
                && let Some(file) = &file
                && before.stat.0 != stat.0
                && file.mode == Mode::Regular
            {
                replaced.insert(path.clone());
            }
            touched.insert(path.clone());
            size += file.as_ref().map_or(0, |file| file.content.len());
            if file.is_none() {
                problem.get_or_insert_with(|| {
                    format!(
                        "{path} is unreadable or larger than {} MiB",
                        MAX_FILE_BYTES >> 20
                    )
                });
            } else if size > MAX_CHANGED_BYTES || touched.len() > MAX_CHANGED_FILES {
                problem = Some(format!(
                    "they are over {MAX_CHANGED_FILES} files or {} MiB",
                    MAX_CHANGED_BYTES >> 20
                ));
            } else {
                changes.insert(path, file);
            }
        }
        Ok(Scan {
            touched,
            replaced,
            changes: problem.map_or(Ok(changes), Err),
        })
    }
}

/// Applies the `.gitignore` files in `rules`, of which the innermost comes last and wins.
fn is_ignored_by(rules: &[Arc<Gitignore>], path: &str, is_folder: bool) -> bool {
    let path = Path::new("/").join(path);
    let mut matches = rules
        .iter()
        .rev()
        .map(|file| file.matched(&path, is_folder));
    matches
        .find(|rule| !rule.is_none())
        .is_some_and(|rule| rule.is_ignore())
}

fn stat(metadata: &Metadata) -> FileStat {
    (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

/// Returns the modification time for a file that replaces one written in the second `old`, if that second is not over.
///
/// Python and git take a file with the same size and the same whole second for the same file.
fn later_second(old: i64) -> Option<SystemTime> {
    let next = UNIX_EPOCH + Duration::from_secs(u64::try_from(old).ok()? + 1);
    // The file system's clock lags a little behind this one.
    let wait = (next + Duration::from_millis(20))
        .duration_since(SystemTime::now())
        .ok()?;
    (wait < Duration::from_secs(60)).then_some(next.max(SystemTime::now()))
}

fn hash(file: &File) -> u64 {
    let mut hasher = DefaultHasher::new();
    (file.mode, &file.content).hash(&mut hasher);
    hasher.finish()
}
