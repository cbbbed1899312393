//! The machine's package indexes, and the settings that point commands at them without their credentials.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::index::{Ecosystem, Index};
use crate::net;

#[derive(Default)]
pub struct Mirrors {
    pub(super) indexes: Vec<Index>,
    /// The variables to add to a command's environment.
    pub variables: BTreeMap<String, String>,
    /// The settings files to write in a command's home folder, by their paths in it.
    pub files: BTreeMap<&'static str, String>,
    /// The local folders of packages that commands must be able to read.
    pub readable: Vec<PathBuf>,
}

impl Mirrors {
    /// Adds the index at `configured`, and returns the URL to give to commands. Anything but an HTTP URL is returned as
    /// it is.
    pub(super) fn add(
        &mut self,
        ecosystem: Ecosystem,
        configured: &str,
        replaces_default: bool,
    ) -> String {
        let Some(index) = Index::parse(ecosystem, configured, replaces_default) else {
            let folder = Path::new(configured.trim_start_matches("file://"));
            if folder.is_absolute() {
                self.readable.push(folder.to_owned());
            }
            return configured.to_owned();
        };
        // Lock files hold the URL as it was written, so a slash is neither added nor taken away.
        let url = if configured.ends_with('/') {
            index.url.to_string()
        } else {
            index.url.as_str().trim_end_matches('/').to_owned()
        };
        self.indexes.push(index);
        url
    }

    pub fn has_tokens(&self) -> bool {
        self.indexes
            .iter()
            .any(|index| index.authorization.is_some())
    }

    pub fn has_index_on_loopback(&self) -> bool {
        self.indexes
            .iter()
            .any(|index| net::is_loopback(&index.url))
    }
}
