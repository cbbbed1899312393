//! Reads the variables and the files in which this machine configures its package managers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use secrecy::SecretString;

use super::index;
use crate::config::read_text;
use crate::sandbox::environment;

/// A set of environment variables, which also says where the settings files are.
pub struct MachineSettings {
    pub variables: BTreeMap<String, String>,
}

impl MachineSettings {
    pub fn current() -> Self {
        Self {
            variables: environment::own_variables(),
        }
    }

    /// Returns the value of the variable `name`, unless it is unset or empty.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = self.variables.get(name)?;
        (!value.is_empty()).then(|| value.clone())
    }

    /// Returns the text of the file at `path`, which may start with `~/`. A missing file reads as empty.
    pub fn read(&self, path: &str) -> String {
        let path = match (path.strip_prefix("~/"), self.variable("HOME")) {
            (Some(rest), Some(home)) => Path::new(&home).join(rest),
            _ => PathBuf::from(path),
        };
        read_text(&path).unwrap_or_default()
    }

    /// Reads the file `name` in the user's XDG configuration folder.
    pub fn read_config_file(&self, name: &str) -> String {
        let folder = self.variable("XDG_CONFIG_HOME");
        self.read(&format!(
            "{}/{name}",
            folder.as_deref().unwrap_or("~/.config")
        ))
    }

    /// Returns the `Authorization` header for the login that `.netrc` has for `host`.
    pub fn netrc_login(&self, host: &str) -> Option<SecretString> {
        let text = self.read(self.variable("NETRC").as_deref().unwrap_or("~/.netrc"));
        let words: Vec<&str> = text.split_whitespace().collect();
        let mut entries = words.split(|word| matches!(*word, "machine" | "default"));
        let entry = entries.find(|entry| entry.first() == Some(&host))?;
        let field = |name: &str| {
            entry
                .windows(2)
                .find(|pair| pair[0] == name)
                .map(|pair| pair[1])
        };
        Some(index::basic_auth(
            field("login").unwrap_or_default(),
            field("password")?,
        ))
    }
}
