//! A workspace as real files, for commands. It is only a cache of the journal, and is made when one first runs.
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

use super::{LARGEST_FILE, LONGEST_PATH};

const MOST_CHANGED_FILES: usize = 5_000;
const MOST_CHANGED_BYTES: usize = 32 << 20;
/// Left out even where a repository forgot to ignore them, like any folder with a `CACHEDIR.TAG`.
const CACHES: [&str; 2] = ["__pycache__", "node_modules"];

pub struct Checkout {
    tree: Dir,
    /// The files that belong to the workspace, as they were when last written or read.
    known: BTreeMap<String, Seen>,
    /// What `setup` left, which is no part of any change.
    pub ambient: BTreeSet<String>,
}

#[derive(Clone, Copy)]
struct Seen {
    stamp: Stamp,
    hash: u64,
}

/// The inode and its change time, which no program can set.
pub type Stamp = (u64, i64, i64);

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

/// The time for a file that replaces one written in the second `old`, if that second is not over.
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

/// What a command did to the files.
pub struct Scan {
    pub touched: BTreeSet<String>,
    /// Those that are another file now, and not executable.
    pub replaced: BTreeSet<String>,
    /// Their new state, or why it cannot be kept.
    pub changes: Result<Changes, String>,
}

impl Checkout {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let tree = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
        Ok(Self {
            tree,
            known: BTreeMap::new(),
            ambient: BTreeSet::new(),
        })
    }

    /// Takes in a file that is on disk already.
    pub fn adopt(&mut self, path: &str, stamp: Stamp, hash: u64) {
        self.known.insert(path.to_owned(), Seen { stamp, hash });
    }

    /// Each file's, as it was when last written or read.
    pub fn hashes(&self) -> BTreeMap<String, u64> {
        let known = self.known.iter();
        known
            .map(|(path, seen)| (path.clone(), seen.hash))
            .collect()
    }

    /// The files that something has been done to since they were last written or read.
    pub fn restamped(&self) -> Vec<String> {
        let stamp_of = |path| self.tree.symlink_metadata(path).ok().map(|it| stamp(&it));
        let known = self.known.iter();
        let restamped = known.filter(|(path, seen)| stamp_of(*path) != Some(seen.stamp));
        restamped.map(|(path, _)| path.clone()).collect()
    }

    /// Renews the change time of each file that has one of these `names`.
    pub fn touch(&mut self, names: &[&str]) -> io::Result<()> {
        for (path, seen) in &mut self.known {
            if names.iter().any(|name| Path::new(path).ends_with(name)) {
                let found = self.tree.symlink_metadata(path)?;
                if found.is_file() {
                    self.tree.set_permissions(path, found.permissions())?;
                    seen.stamp = stamp(&self.tree.symlink_metadata(path)?);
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

    /// The outermost folder on the way to `path` that is not there, or is something else.
    fn obstacle<'a>(&self, path: &'a str) -> Option<&'a str> {
        let is_folder = |path: &str| self.tree.symlink_metadata(path).is_ok_and(|it| it.is_dir());
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        folders.find(|folder| !is_folder(folder))
    }

    fn delete(&mut self, path: &str) -> io::Result<()> {
        self.known.remove(path);
        // A folder that stands where a file was belongs to the files in it.
        let is_file = self.obstacle(path).is_none()
            && self
                .tree
                .symlink_metadata(path)
                .is_ok_and(|it| !it.is_dir());
        if is_file {
            self.tree.remove_file(path)?;
            // A fresh clone has no empty folder. One that holds anything stays.
            for (end, _) in path.rmatch_indices('/') {
                if self.holds_known(&path[..end]) {
                    break;
                }
                self.remove(&format!("{}/__pycache__", &path[..end]))?;
                self.tree.remove_dir(&path[..end]).ok();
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
        if self.known.get(path).is_some_and(|seen| seen.hash == hash) {
            return Ok(());
        }
        self.known.remove(path);
        let obstacle = self.obstacle(path);
        let replaced = self.tree.symlink_metadata(path).ok();
        self.remove(obstacle.unwrap_or(path))?;
        if let Some((folder, _)) = path.rsplit_once('/').filter(|_| obstacle.is_some()) {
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
        let stamp = stamp(&self.tree.symlink_metadata(path)?);
        self.adopt(path, stamp, hash);
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        match self.tree.symlink_metadata(path) {
            Ok(found) if found.is_dir() => self.tree.remove_dir_all(path),
            Ok(_) => self.tree.remove_file(path),
            Err(_) => Ok(()),
        }
    }

    /// A regular file's content, or a link's target. `None` if it is neither, or is too large.
    pub fn read(&self, path: &str) -> Option<File> {
        let found = self.tree.symlink_metadata(path).ok()?;
        if found.is_symlink() {
            let target = self.tree.read_link_contents(path).ok()?;
            return Some(File {
                mode: Mode::Link,
                content: target.as_os_str().as_bytes().to_vec().into(),
            });
        }
        (found.is_file() && found.len() <= LARGEST_FILE as u64).then_some(())?;
        let mut content = Vec::new();
        let file = self
            .tree
            .open_with(
                path,
                OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK),
            )
            .ok()?;
        file.take(LARGEST_FILE as u64)
            .read_to_end(&mut content)
            .ok()?;
        Some(File {
            mode: if found.mode() & 0o100 == 0 {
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

    /// The entries of `folder`, which is empty or ends in `/`. Names that git or a patch cannot hold are left out.
    fn entries(&self, folder: &str) -> io::Result<Vec<(String, Metadata)>> {
        let here = format!("./{folder}");
        if self.tree.symlink_metadata(&here)?.mode() & 0o700 != 0o700 {
            self.tree
                .set_permissions(&here, Permissions::from_mode(0o755))?;
        }
        let named = self.tree.read_dir(&here)?.flatten().filter_map(|entry| {
            Some((
                entry.file_name().into_string().ok()?,
                entry.metadata().ok()?,
            ))
        });
        let usable = named.filter(|(name, _)| {
            !name.eq_ignore_ascii_case(".git") && !name.contains(char::is_control)
        });
        Ok(usable
            .map(|(name, metadata)| (format!("{folder}{name}"), metadata))
            .filter(|(path, _)| path.len() <= LONGEST_PATH)
            .collect())
    }

    /// The outermost files and folders that are no part of the workspace.
    pub fn strangers(&self) -> io::Result<BTreeSet<String>> {
        let (mut strangers, mut folders) = (BTreeSet::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for (path, found) in self.entries(&folder)? {
                if found.is_dir() && self.holds_known(&path) {
                    folders.push(format!("{path}/"));
                } else if !self.known.contains_key(&path) {
                    strangers.insert(path);
                }
            }
        }
        Ok(strangers)
    }

    /// Every file that is known, or that git would add.
    fn walk(&self) -> io::Result<BTreeMap<String, Stamp>> {
        let mut files = BTreeMap::new();
        let mut folders = vec![(String::new(), Vec::<Arc<Gitignore>>::new(), false)];
        while let Some((folder, mut rules, is_folder_ignored)) = folders.pop() {
            let entries = self.entries(&folder)?;
            rules.extend(self.ignore_rules(&folder).map(Arc::new));
            for (path, found) in entries {
                let is_cache = || {
                    CACHES.iter().any(|name| Path::new(&path).ends_with(name))
                        || self.tree.exists(format!("{path}/CACHEDIR.TAG"))
                };
                let is_ignored = || {
                    let rule = rules
                        .iter()
                        .rev()
                        .map(|rules| rules.matched(Path::new("/").join(&path), found.is_dir()))
                        .find(|rule| !rule.is_none());
                    is_folder_ignored
                        || self.ambient.contains(&path)
                        || rule.is_some_and(|rule| rule.is_ignore())
                };
                if found.is_dir() {
                    let is_ignored = is_ignored() || is_cache();
                    if !is_ignored || self.holds_known(&path) {
                        folders.push((format!("{path}/"), rules.clone(), is_ignored));
                    }
                } else if (found.is_file() || found.is_symlink())
                    && (self.known.contains_key(&path) || !is_ignored())
                {
                    files.insert(path, stamp(&found));
                }
            }
        }
        Ok(files)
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
            // Git passes over a line that it cannot read, too.
            rules.add_line(None, line).ok();
        }
        rules.build().ok()
    }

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
        let mut trouble = None;
        for (path, stamp) in files {
            let before = self.known.get(&path).copied();
            if before.is_some_and(|before| before.stamp == stamp) {
                continue;
            }
            let file = self.read(&path).filter(|_| trouble.is_none());
            let hash = file.as_ref().map_or_else(|| fastrand::u64(..), hash);
            self.known.insert(path.clone(), Seen { stamp, hash });
            if before.is_some_and(|before| before.hash == hash) {
                continue;
            }
            if let (Some(before), Some(file)) = (before, &file)
                && before.stamp.0 != stamp.0
                && file.mode == Mode::Regular
            {
                replaced.insert(path.clone());
            }
            touched.insert(path.clone());
            size += file.as_ref().map_or(0, |file| file.content.len());
            if file.is_none() {
                trouble.get_or_insert_with(|| {
                    format!(
                        "{path} is unreadable or larger than {} MiB",
                        LARGEST_FILE >> 20
                    )
                });
            } else if size > MOST_CHANGED_BYTES || touched.len() > MOST_CHANGED_FILES {
                trouble = Some(format!(
                    "they are over {MOST_CHANGED_FILES} files or {} MiB",
                    MOST_CHANGED_BYTES >> 20
                ));
            } else {
                changes.insert(path, file);
            }
        }
        Ok(Scan {
            touched,
            replaced,
            changes: trouble.map_or(Ok(changes), Err),
        })
    }
}
