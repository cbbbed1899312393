//! What the operator's own programs share: engines, tools, hooks and MCP servers.

use std::path::{Path, PathBuf};

use super::pattern::Argv;

/// A table that also has `env`, `hosts`, `direct_network` and `secrets`. Serde cannot flatten those into a
/// table that refuses unknown keys.
macro_rules! with_grants {
    ($(#[$about:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            #[serde(default)]
            env: std::collections::BTreeMap<String, String>,
            #[serde(default)]
            hosts: Vec<super::HostRule>,
            #[serde(default)]
            direct_network: bool,
            #[serde(default)]
            pub(super) secrets: Vec<String>,
        }

        impl $name {
            /// Its own, and none of those of the agent's other commands.
            pub fn grants(&self) -> super::Grants {
                super::Grants {
                    hosts: self.hosts.clone(),
                    direct_network: self.direct_network,
                    secrets: self.secrets.clone(),
                    env: self.env.clone(),
                    files: super::program::files(&self.command),
                    ..super::Grants::default()
                }
            }
        }
    };
}
pub(super) use with_grants;

/// The files that a command names, which it may then read.
pub(super) fn files<'a>(command: impl Into<Option<&'a Argv>>) -> Vec<PathBuf> {
    let words = command
        .into()
        .into_iter()
        .flat_map(|command| &command.0)
        .map(PathBuf::from);
    words
        .filter(|path| path.is_absolute() && path.is_file())
        .collect()
}

impl Argv {
    /// Words that name a file beside `agent.toml` become its whole path, since the program runs elsewhere.
    pub(super) fn resolve_files(&mut self, folder: &Path) {
        for word in self.0.iter_mut().filter(|word| folder.join(word).is_file()) {
            *word = folder.join(&word).display().to_string();
        }
    }

    /// Words that look like a script's path, and lead nowhere on this machine.
    pub fn missing_files(&self) -> impl Iterator<Item = &String> {
        let is_script = |word: &str| {
            [".py", ".sh", ".js", ".mjs"]
                .iter()
                .any(|end| word.ends_with(end))
                || word.starts_with(['/', '.'])
        };
        self.0
            .iter()
            .filter(move |word| is_script(word) && !word.contains(' ') && !Path::new(word).exists())
    }
}
