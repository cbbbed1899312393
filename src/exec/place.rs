//! A command's own folders, under one root.

use std::path::PathBuf;

pub struct Place(pub PathBuf);

impl Place {
    pub fn tree(&self) -> PathBuf {
        self.0.join("tree")
    }

    pub fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    pub fn create(&self) -> std::io::Result<()> {
        [self.tree(), self.home(), self.tmp()]
            .iter()
            .try_for_each(std::fs::create_dir_all)
    }
}
