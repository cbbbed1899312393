//! A command's own folders, under one root.

use std::path::PathBuf;

pub const FOLDERS: [&str; 3] = ["tree", "home", "tmp"];

#[derive(Clone)]
pub struct Place {
    pub root: PathBuf,
    /// Where commands see the folders. Only a mount namespace can make this differ from `root`.
    pub seen_at: PathBuf,
}

impl Place {
    pub fn at(root: PathBuf) -> Self {
        Self {
            seen_at: root.clone(),
            root,
        }
    }

    /// The same folders, by the paths that commands know them by.
    pub fn as_seen(&self) -> Self {
        Self::at(self.seen_at.clone())
    }

    pub fn tree(&self) -> PathBuf {
        self.root.join("tree")
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn tmp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// The authorities that commands trust. They can read this file, and cannot change it.
    pub fn certificates(&self) -> PathBuf {
        self.root.join("certificates.pem")
    }

    pub fn create(&self) -> std::io::Result<()> {
        for folder in FOLDERS {
            std::fs::create_dir_all(self.root.join(folder))?;
            std::fs::create_dir_all(self.seen_at.join(folder))?;
        }
        Ok(())
    }
}
