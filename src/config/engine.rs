//! `engine`: an outside program that makes each attempt, in place of the built-in agent.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::model::Price;
use super::pattern::Argv;
use super::{Commands, Grants, HostRule, Privilege};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Engine {
    pub command: Argv,
    #[serde(default)]
    pub input: EngineInput,
    #[serde(
        default = "half_an_hour",
        deserialize_with = "super::positive_duration",
        serialize_with = "humantime_serde::serialize"
    )]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// For usage that comes with no cost.
    pub price: Option<Price>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    hosts: Vec<HostRule>,
    #[serde(default)]
    direct_network: bool,
    #[serde(default)]
    pub(super) secrets: Vec<String>,
}

fn half_an_hour() -> Duration {
    Duration::from_secs(1800)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EngineInput {
    #[default]
    Json,
    Prompt,
}

impl Engine {
    /// Words that name a file beside `agent.toml` become its whole path, since the engine runs elsewhere.
    pub(super) fn resolve_files(&mut self, folder: &Path) {
        for word in &mut self.command.0 {
            if folder.join(&word).is_file() {
                *word = folder.join(&word).display().to_string();
            }
        }
    }

    /// Words that look like a script's path, and lead nowhere on this machine.
    pub fn missing_files(&self) -> impl Iterator<Item = &String> {
        let is_script = |word: &str| {
            [".py", ".sh", ".js", ".mjs"].iter().any(|end| word.ends_with(end))
                || word.starts_with(['/', '.'])
        };
        self.command
            .0
            .iter()
            .filter(move |word| is_script(word) && !word.contains(' ') && !Path::new(word).exists())
    }

    /// Its own, and none of those of the agent's other commands.
    pub fn grants(&self, commands: &Commands, is_fork: bool) -> Grants {
        let [has_network, has_secrets] =
            [Privilege::Network, Privilege::Secrets].map(|privilege| commands.allows(privilege, is_fork));
        let words = self.command.0.iter().map(PathBuf::from);
        Grants {
            hosts: if has_network { self.hosts.clone() } else { Vec::new() },
            direct_network: has_network && self.direct_network,
            secrets: if has_secrets { self.secrets.clone() } else { Vec::new() },
            env: self.env.clone(),
            files: words.filter(|path| path.is_absolute() && path.is_file()).collect(),
        }
    }
}
