//! A workspace as real files, for commands. It is only a cache of the journal, and is made when one first runs.
//!
//! No git is involved, so nothing that a command plants here can make the daemon run anything. Files are opened
//! beneath the folder, never through a link out of it, and only once the command's process tree has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use cap_std::fs::{
    Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt,
};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{LARGEST_FILE, LONGEST_PATH};
use crate::run::{Changes, File, Mode};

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
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct Seen {
    stamp: Stamp,
    hash: u64,
}

/// The inode and its change time, which no program can set.
type Stamp = (u64, i64, i64);

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
}

/// What a command did to the files.
pub struct Scan {
    pub touched: BTreeSet<String>,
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
            hasher: RandomState::new(),
        })
    }

    fn hash(&self, file: &File) -> u64 {
        self.hasher.hash_one((file.mode, &file.content))
    }

    /// Makes `path` hold `file`, or nothing. A file that is right already keeps its times, so builds stay warm.
    pub fn put(&mut self, path: &str, file: Option<&File>) -> io::Result<()> {
        let hash = file.map(|file| self.hash(file));
        if hash.is_some() && self.known.get(path).map(|seen| seen.hash) == hash {
            return Ok(());
        }
        self.known.remove(path);
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        let obstacle = folders.find(|folder| {
            !self
                .tree
                .symlink_metadata(folder)
                .is_ok_and(|found| found.is_dir())
        });
        let (Some(file), Some(hash)) = (file, hash) else {
            // A folder that stands where a file was belongs to the files in it.
            let is_file = obstacle.is_none()
                && self
                    .tree
                    .symlink_metadata(path)
                    .is_ok_and(|found| !found.is_dir());
            return if is_file {
                self.tree.remove_file(path)
            } else {
                Ok(())
            };
        };
        self.remove(obstacle.unwrap_or(path))?;
        if let Some((folder, _)) = path.rsplit_once('/').filter(|_| obstacle.is_some()) {
            self.tree.create_dir_all(folder)?;
        }
        match file.mode {
            Mode::Link => self
                .tree
                .symlink_contents(std::ffi::OsStr::from_bytes(&file.content), path)?,
            mode => {
                let bits = if mode == Mode::Executable {
                    0o755
                } else {
                    0o644
                };
                self.tree
                    .open_with(
                        path,
                        OpenOptions::new().write(true).create_new(true).mode(bits),
                    )?
                    .write_all(&file.content)?;
            }
        }
        self.known.insert(
            path.to_owned(),
            Seen {
                stamp: stamp(&self.tree.symlink_metadata(path)?),
                hash,
            },
        );
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        match self.tree.symlink_metadata(path) {
            Ok(found) if found.is_dir() => self.tree.remove_dir_all(path),
            Ok(_) => self.tree.remove_file(path),
            Err(_) => Ok(()),
        }
    }

    /// Waits for the file system's coarse clock to move on, so that the next write to any file changes its stamp.
    pub fn let_clock_tick(&self) -> io::Result<()> {
        let now = || {
            self.tree
                .set_permissions(".", Permissions::from_mode(0o755))?;
            self.tree
                .dir_metadata()
                .map(|top| (top.ctime(), top.ctime_nsec()))
        };
        let before = now()?;
        while now()? == before {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(())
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
        let (mut touched, mut size, mut trouble) =
            (changes.keys().cloned().collect::<BTreeSet<_>>(), 0, None);
        for (path, stamp) in files {
            let before = self.known.get(&path).copied();
            if before.is_some_and(|before| before.stamp == stamp) {
                continue;
            }
            let file = self.read(&path).filter(|_| trouble.is_none());
            let hash = file
                .as_ref()
                .map_or_else(|| fastrand::u64(..), |file| self.hash(file));
            self.known.insert(path.clone(), Seen { stamp, hash });
            if before.is_some_and(|before| before.hash == hash) {
                continue;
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
            changes: trouble.map_or(Ok(changes), Err),
        })
    }
}
