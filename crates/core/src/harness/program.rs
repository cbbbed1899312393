//! What the operator's own programs share: engines, tools, hooks and MCP servers.

use std::path::PathBuf;

use super::Argv;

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
            pub secrets: Vec<String>,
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

/// The absolute paths in a command line. The sandbox lets the program read those that are files.
pub(super) fn files<'a>(command: impl Into<Option<&'a Argv>>) -> Vec<PathBuf> {
    let words = command
        .into()
        .into_iter()
        .flat_map(|command| &command.0)
        .map(PathBuf::from);
    words.filter(|path| path.is_absolute()).collect()
}
