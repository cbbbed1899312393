//! What is hidden from commands that run in the past, as those of a backtest do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ratchetd_core::event::Timestamp;
use ratchetd_core::project::OwnPackages;

use super::environment::public_paths;

#[derive(Clone, Default)]
pub struct Past {
    /// The package gateway hides what was published after this.
    pub as_of: Timestamp,
    pub own_packages: OwnPackages,
    /// The names of the tags that lead to the commit.
    pub earlier_tags: BTreeSet<String>,
    /// The names of the repository's other tags.
    pub later_tags: BTreeSet<String>,
    /// The real paths of the repository's checkouts on this machine.
    pub checkouts: BTreeSet<PathBuf>,
}

impl Past {
    /// Hides what `other` does too. A sub-agent can bring a second repository into a run.
    pub(super) fn extend(&mut self, other: Self) {
        self.own_packages.extend(other.own_packages);
        self.earlier_tags.extend(other.earlier_tags);
        self.later_tags.extend(other.later_tags);
        self.checkouts.extend(other.checkouts);
    }

    /// Returns the parts of `readable` that are outside the checkouts.
    pub(super) fn without_checkouts(&self, readable: &[PathBuf]) -> Vec<PathBuf> {
        let checkouts = Vec::from_iter(self.checkouts.iter().cloned());
        let mut outside = public_paths(readable, &checkouts);
        outside.retain(|path| !self.is_in_checkout(path));
        outside
    }

    /// Drops the folders of a `PATH` that are in a checkout, such as the user's own virtual environment. Their
    /// programs could be found and not run. `data_dir` may be in a checkout too, so those under `own_root` stay.
    pub(super) fn search_path(&self, path: &str, own_root: &Path) -> String {
        let is_usable = |folder: &&str| {
            let folder = Path::new(folder);
            let is_hidden = || {
                let real = folder.canonicalize();
                real.is_ok_and(|real| self.is_in_checkout(&real))
            };
            folder.is_relative() || folder.starts_with(own_root) || !is_hidden()
        };
        Vec::from_iter(path.split(':').filter(is_usable)).join(":")
    }

    fn is_in_checkout(&self, path: &Path) -> bool {
        let mut checkouts = self.checkouts.iter();
        checkouts.any(|checkout| path.starts_with(checkout))
    }
}
