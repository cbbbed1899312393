//! `[commands]` and `setup`: the limits on an agent's commands, and what each kind of command is granted.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Argv, Globs, Grants, HostRule, Unlisted, positive_duration};

/// The limits and grants of the agent's commands.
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
    secrets: Vec<String>,
    /// The privileges that code from a fork gets too.
    forks: Vec<Privilege>,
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

/// Something that code from a fork gets only if `forks` lists it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Privilege {
    /// `setup` runs on the fork's files, even where the fork gets no copy of the default branch's environment.
    Setup,
    Network,
    Secrets,
    /// The fork gets a copy of the default branch's environment even if a secret went into that.
    Cache,
}

impl Commands {
    /// The names of the secrets that commands are given.
    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    pub fn withhold_secrets(&mut self) {
        self.secrets.clear();
    }

    /// Whether code gets `privilege`. Code from a fork gets only what `forks` lists.
    pub fn allows(&self, privilege: Privilege, is_fork: bool) -> bool {
        !is_fork || self.forks.contains(&privilege)
    }

    /// Returns what the agent's commands get, and with them any code that the agent wrote.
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

    /// Returns what a set-up gets when it runs on the default branch's own files.
    ///
    /// `setup` is the table in the agent's settings, if there is one.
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

    /// Removes from `grants` what a fork's code may not have.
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
    /// The default is the repository's own command, or else the one that is detected.
    pub command: Option<Argv>,
    /// The set-up runs again when one of these files changes, or a file that it opened.
    #[serde(default = "Setup::manifests")]
    pub key: Globs,
    /// The only hosts that the set-up may reach on the default branch. The default is any public host.
    #[serde(default)]
    hosts: Option<Vec<HostRule>>,
    #[serde(default)]
    direct_network: bool,
    #[serde(default)]
    secrets: Vec<String>,
}

impl Setup {
    /// Makes a set-up that has no grants of its own.
    pub fn plain(command: Argv) -> Self {
        Self {
            command: Some(command),
            key: Self::manifests(),
            hosts: None,
            direct_network: false,
            secrets: Vec::new(),
        }
    }

    /// Whether it has secrets, hosts or a network of its own.
    pub fn has_grants(&self) -> bool {
        !self.secrets.is_empty() || self.hosts.is_some() || self.direct_network
    }

    /// The names of the secrets that the set-up is given, in addition to those of `[commands]`.
    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    /// Matches the lock files and manifests of the common ecosystems.
    pub fn manifests() -> Globs {
        let names = "*.lock *.lockb *-lock.json *-lock.yaml go.sum go.mod requirements*.txt package.json \
            pyproject.toml setup.py setup.cfg Cargo.toml";
        let globs: Vec<String> = names.split(' ').map(|name| format!("**/{name}")).collect();
        Globs::try_from(globs).expect("the globs are valid")
    }
}
