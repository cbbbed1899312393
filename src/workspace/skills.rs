//! Puts an agent's skills on disk for one command, so that it can run their scripts.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use ratchetd_core::harness::Skill;

use crate::sandbox::CommandFolders;

/// The files are removed when this is dropped, since the next user of the place may be another agent.
pub(super) struct SkillsOnDisk {
    pub folder: PathBuf,
}

impl SkillsOnDisk {
    pub fn write(skills: &BTreeMap<String, Skill>, place: &CommandFolders) -> io::Result<Self> {
        let written = Self {
            folder: place.skills(),
        };
        // A crash may have left some behind.
        fs::remove_dir_all(&written.folder).ok();
        for (name, skill) in skills {
            for (file, text) in &skill.files {
                let path = written.folder.join(name).join(file);
                fs::create_dir_all(path.parent().unwrap_or(&written.folder))?;
                fs::write(&path, text)?;
                // A harness does not keep modes, so any file may be a script.
                fs::set_permissions(&path, fs::Permissions::from_mode(0o500))?;
            }
        }
        Ok(written)
    }
}

impl Drop for SkillsOnDisk {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.folder).ok();
    }
}
