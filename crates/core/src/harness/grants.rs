//! What a command is granted beyond its workspace: hosts, secrets, variables and files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Argv, HostRule};

/// What one command gets beyond its workspace.
#[derive(Clone, Default)]
pub struct Grants {
    pub hosts: Vec<HostRule>,
    /// Whether it uses the network directly, and not through the proxy.
    pub direct_network: bool,
    /// The names of entries under `[secrets]`.
    pub secrets: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Files that it may read and execute.
    pub files: Vec<PathBuf>,
    /// Whether it may download from the package indexes.
    pub packages: bool,
    pub unlisted: Unlisted,
}

impl Grants {
    /// Whether the command has a network or a secret, with which it could act outside the sandbox.
    pub fn reach_outside(&self) -> bool {
        self.direct_network || !self.hosts.is_empty() || !self.secrets.is_empty()
    }
}

/// Which of the hosts that are not listed a command may reach.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Unlisted {
    #[default]
    Refused,
    Public,
    Any,
}

/// Defines the table of one of the operator's own programs: an engine, a tool, a hook or an MCP server.
///
/// It adds the keys `env`, `hosts`, `direct_network` and `secrets`. They cannot be a shared struct, because serde
/// cannot flatten one into a table that rejects unknown keys.
macro_rules! with_grants {
    ($(#[$attribute:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$attribute])*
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
            secrets: Vec<String>,
        }

        impl $name {
            /// The names of the secrets that the program is given.
            pub fn secrets(&self) -> &[String] {
                &self.secrets
            }

            /// The program gets only its own grants, and none of those under the agent's `[commands]`.
            pub fn grants(&self) -> super::Grants {
                super::Grants {
                    hosts: self.hosts.clone(),
                    direct_network: self.direct_network,
                    secrets: self.secrets.clone(),
                    env: self.env.clone(),
                    files: super::grants::absolute_paths(&self.command),
                    ..super::Grants::default()
                }
            }
        }
    };
}
pub(super) use with_grants;

/// Lists the absolute paths in a command line. The sandbox lets the program read those that are files.
pub(super) fn absolute_paths<'a>(command: impl Into<Option<&'a Argv>>) -> Vec<PathBuf> {
    let Some(Argv(arguments)) = command.into() else {
        return Vec::new();
    };
    let paths = arguments.iter().map(PathBuf::from);
    paths.filter(|path| path.is_absolute()).collect()
}
