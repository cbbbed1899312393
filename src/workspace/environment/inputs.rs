//! Records which of a repository's files a set-up depends on, by asking inotify which ones it opens.
//!
//! This is how a set-up that installs a copy of the project is told from one that only installs its dependencies,
//! whatever the package manager.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use serde::{Deserialize, Serialize};

/// Whatever opens a file here can get at any of the repository's files.
const GIT_OBJECTS: &str = ".git/objects/pack/";
/// Events are read often, because the kernel keeps only 16,384 of them.
const READ_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inputs {
    /// Whether every file counts, because it is not known which were opened.
    is_everything: bool,
    opened: BTreeSet<String>,
    /// The folders whose names were read. Each ends in `/`, except for the top one, which is empty.
    listed: BTreeSet<String>,
}

struct Watch {
    events: OwnedFd,
    folders: HashMap<i32, String>,
}

/// Returns the folders that hold `path`, innermost first.
fn folders_of(path: &str) -> impl Iterator<Item = &str> {
    let inner = path.rmatch_indices('/').map(|(end, _)| &path[..=end]);
    inner.chain([""])
}

impl Inputs {
    pub fn has_opened(&self, path: &str) -> bool {
        self.is_everything || self.opened.contains(path)
    }

    /// Whether the set-up would have noticed `path` come or go. `files` are those that it ran among.
    pub fn has_listed(&self, path: &str, files: &BTreeMap<String, u64>) -> bool {
        let existed = |folder: &&str| {
            let next = files.range((*folder).to_owned()..).next();
            next.is_some_and(|(file, _)| file.starts_with(folder))
        };
        let nearest = folders_of(path).find(existed).unwrap_or_default();
        self.listed.contains(nearest)
    }

    /// Adds files that were used without being opened, such as by making a hard link or changing permissions.
    pub fn add(&mut self, paths: impl IntoIterator<Item = String>) {
        self.opened.extend(paths);
    }

    /// Adds those of `files` that are opened while `work` runs. With `counts_git`, reading the history counts as
    /// reading everything.
    pub async fn watch<T>(
        &mut self,
        tree: &Path,
        files: &BTreeMap<String, u64>,
        counts_git: bool,
        work: impl Future<Output = T>,
    ) -> T {
        let mut folders: BTreeSet<&str> = files.keys().flat_map(|path| folders_of(path)).collect();
        if counts_git && tree.join(GIT_OBJECTS).is_dir() {
            folders.insert(GIT_OBJECTS);
        }
        let watch = match Watch::start(tree, folders) {
            Ok(watch) => watch,
            Err(error) => {
                tracing::info!(%error, "cannot see what setup reads, so it will run again after any change");
                self.is_everything = true;
                return work.await;
            }
        };
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                () = tokio::time::sleep(READ_INTERVAL) => self.take_events(&watch, files),
                result = &mut work => {
                    self.take_events(&watch, files);
                    return result;
                }
            }
        }
    }

    fn take_events(&mut self, watch: &Watch, files: &BTreeMap<String, u64>) {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut events = inotify::Reader::new(&watch.events, &mut buffer);
        while let Ok(event) = events.next() {
            let folder = watch.folders.get(&event.wd()).map_or("", String::as_str);
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) || folder == GIT_OBJECTS {
                self.is_everything = true;
            } else if let Some(name) = event.file_name() {
                let path = format!("{folder}{}", name.to_string_lossy());
                if files.contains_key(&path) {
                    self.opened.insert(path);
                }
            } else {
                self.listed.insert(folder.to_owned());
            }
        }
    }
}

impl Watch {
    fn start(tree: &Path, folders: BTreeSet<&str>) -> io::Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let mut watched = HashMap::new();
        for folder in folders {
            let descriptor = inotify::add_watch(&events, tree.join(folder), WatchFlags::OPEN)?;
            watched.insert(descriptor, folder.to_owned());
        }
        Ok(Self {
            events,
            folders: watched,
        })
    }
}
