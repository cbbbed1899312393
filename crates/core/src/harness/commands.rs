//! What an agent's commands may use: `[commands]` and `setup`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Argv, Globs, HostRule, positive_duration};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Commands {
    #[serde(
        deserialize_with = "positive_duration",
        serialize_with = "humantime_serde::serialize"
    )]
    #[schemars(with = "String")]
    pub timeout: Duration,
    pub memory_mib: NonZeroU32,
    pub processes: NonZeroU32,
    pub file_size_mib: NonZeroU32,
    pub env: BTreeMap<String, String>,
    hosts: Vec<HostRule>,
    direct_network: bool,
    pub secrets: Vec<String>,
    /// What code from a fork gets too.
    forks: Vec<Privilege>,
}

impl Grants {
    pub fn reach_outside(&self) -> bool {
        self.direct_network || !self.hosts.is_empty() || !self.secrets.is_empty()
    }
}

impl Commands {
    pub fn withhold_secrets(&mut self) {
        self.secrets.clear();
    }
}

impl Default for Commands {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(600),
            memory_mib: const { NonZeroU32::new(8192).unwrap() },
            processes: const { NonZeroU32::new(512).unwrap() },
            file_size_mib: const { NonZeroU32::new(4096).unwrap() },
            env: BTreeMap::new(),
            hosts: Vec::new(),
            direct_network: false,
            secrets: Vec::new(),
            forks: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Privilege {
    /// `setup` runs on its files even where it gets no copy of the default branch's environment.
    Setup,
    Network,
    Secrets,
    /// It gets a copy of the default branch's environment even if a secret went into that.
    Cache,
}

/// What one command gets beyond its workspace.
#[derive(Clone, Default)]
pub struct Grants {
    pub hosts: Vec<HostRule>,
    pub direct_network: bool,
    pub secrets: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// To read and to run.
    pub files: Vec<PathBuf>,
    /// Whether it may download from the package indexes.
    pub packages: bool,
    pub unlisted: Unlisted,
}

/// Which of the hosts that are not listed a command may reach.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Unlisted {
    #[default]
    Refused,
    Public,
    Any,
}

impl Commands {
    pub fn allows(&self, privilege: Privilege, is_fork: bool) -> bool {
        !is_fork || self.forks.contains(&privilege)
    }

    /// What the agent's commands get, and with them any code that the agent wrote.
    pub fn grants(&self, is_fork: bool) -> Grants {
        let grants = Grants {
            hosts: self.hosts.clone(),
            direct_network: self.direct_network,
            secrets: self.secrets.clone(),
            packages: true,
            ..Grants::default()
        };
        self.narrow(grants, is_fork)
    }

    /// What a set-up gets on the default branch's own files. `setup` is what the agent's settings say of it.
    pub fn grants_for_trusted(&self, setup: Option<&Setup>) -> Grants {
        let mut grants = self.grants(false);
        grants.unlisted = Unlisted::Public;
        let Some(setup) = setup else {
            // Dependencies' install scripts run here, with an open network that the operator did not ask for.
            grants.secrets.clear();
            return grants;
        };
        if let Some(hosts) = &setup.hosts {
            grants.hosts.extend_from_slice(hosts);
            grants.unlisted = Unlisted::Refused;
            grants.packages = false;
        }
        grants.direct_network |= setup.direct_network;
        grants.secrets.extend_from_slice(&setup.secrets);
        grants
    }

    /// Without what a fork's code may not have.
    pub fn narrow(&self, mut grants: Grants, is_fork: bool) -> Grants {
        if !self.allows(Privilege::Network, is_fork) {
            grants.hosts.clear();
            grants.direct_network = false;
            grants.packages = false;
        }
        if !self.allows(Privilege::Secrets, is_fork) {
            grants.secrets.clear();
        }
        grants
    }
}

/// Prepares a workspace for commands, as by installing its dependencies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    /// The repository's own, or the one that is detected, unless this is set.
    pub command: Option<Argv>,
    /// A change to one of these files has it run again, as does one to a file that it opened.
    #[serde(default = "Setup::manifests")]
    pub key: Globs,
    /// The only hosts that it reaches on the default branch. Any public one, unless this is set.
    #[serde(default)]
    hosts: Option<Vec<HostRule>>,
    #[serde(default)]
    direct_network: bool,
    #[serde(default)]
    pub secrets: Vec<String>,
}

impl Setup {
    pub fn plain(command: Argv) -> Self {
        Self {
            command: Some(command),
            key: Self::manifests(),
            hosts: None,
            direct_network: false,
            secrets: Vec::new(),
        }
    }

    /// The usual lock files and manifests.
    pub fn manifests() -> Globs {
        let names = "*.lock *.lockb *-lock.json *-lock.yaml go.sum go.mod requirements*.txt package.json \
            pyproject.toml setup.py setup.cfg Cargo.toml";
        let globs: Vec<String> = names.split(' ').map(|name| format!("**/{name}")).collect();
        Globs::try_from(globs).expect("the globs are valid")
    }
}
