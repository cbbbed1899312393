//! The three folders that a command may write to.

use std::path::PathBuf;

/// The names of the folders, which are siblings under one root.
pub const FOLDERS: [&str; 3] = ["tree", "home", "tmp"];

/// Where a command's working tree, home folder and temporary folder are.
#[derive(Clone)]
pub struct CommandFolders {
    /// The real path of the folder that holds the three.
    pub root: PathBuf,
    /// The path at which commands see `root`. Only a mount namespace can make the two differ.
    pub seen_at: PathBuf,
}

impl CommandFolders {
    /// Returns folders that commands see at their real paths.
    pub fn at(root: PathBuf) -> Self {
        Self {
            seen_at: root.clone(),
            root,
        }
    }

    /// Returns the same folders, under the paths at which commands see them.
    pub fn as_seen(&self) -> Self {
        Self::at(self.seen_at.clone())
    }

    pub fn needs_mount_namespace(&self) -> bool {
        self.seen_at != self.root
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

    /// Returns the file of the certificate authorities that commands trust. They can read it, but not change it.
    pub fn certificates(&self) -> PathBuf {
        self.root.join("certificates.pem")
    }

    /// Returns the folder of the agent's skills. Commands can read and run its files, but not change them.
    pub fn skills(&self) -> PathBuf {
        self.root.join("skills")
    }

    pub fn create(&self) -> std::io::Result<()> {
        for folder in FOLDERS {
            std::fs::create_dir_all(self.root.join(folder))?;
            std::fs::create_dir_all(self.seen_at.join(folder))?;
        }
        Ok(())
    }
}
