//! Validated settings: `ratchetd.toml`, and the agents in the folder beside it.
//!
//! Loading reads no secret, so commands that only look at the store need none in their environment.

mod agent;
mod model;
mod rubric;
mod secret;
mod settings;
mod source;
mod trigger;

use std::collections::BTreeMap;
use std::path::Path;

pub use agent::{Agent, Limits, Repo, ToolName};
pub use model::{Api, MaxTokensField, Model, ModelSettings};
pub use rubric::{Criterion, Rubric};
pub use secret::Secret;
pub use settings::{BaseUrl, Github, GithubAuth, Settings, Slack};
use source::{Problem, Source};
pub use source::{Problems, suggest};
pub use trigger::{Cron, Schedule, SlackTrigger};

use crate::redact::Redactor;

pub struct Config {
    pub settings: Settings,
    pub agents: BTreeMap<String, Agent>,
    source: Source,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let (source, settings) = Settings::load(path, &mut problems)?;
        let agents = agent::load_all(&source.folder().join("agents"), &settings, &mut problems);
        problems.or(Self { settings, agents, source })
    }

    /// Reads `ratchetd.toml` alone, so that a slip in an agent's folder does not lock an operator out of the store.
    pub fn load_without_agents(path: &Path) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let (source, settings) = Settings::load(path, &mut problems)?;
        problems.or(Self { settings, agents: BTreeMap::new(), source })
    }

    /// Confirms that every secret can be read, and that every local repository exists.
    pub fn check_environment(&self) -> Result<(), Problems> {
        let mut problems = Problems::default();
        for (key, secret) in self.settings.secrets() {
            if let Err(error) = secret.read() {
                problems.push(self.source.problem(&key, error));
            }
        }
        for agent in self.agents.values() {
            agent.check_repository(&mut problems);
        }
        problems.or(())
    }

    /// Knows every secret that this process can read.
    pub fn redactor(&self) -> Redactor {
        Redactor::new(self.settings.secrets().into_iter().filter_map(|(_, secret)| secret.read().ok()))
    }
}

/// The `deserialize_with` for a time that would make no sense as zero.
fn positive_duration<'de, D: serde::Deserializer<'de>>(input: D) -> Result<std::time::Duration, D::Error> {
    const YEAR: std::time::Duration = std::time::Duration::from_secs(365 * 24 * 3600);
    match humantime_serde::deserialize::<std::time::Duration, _>(input) {
        Ok(time) if !time.is_zero() && time <= YEAR => Ok(time),
        _ => Err(serde::de::Error::custom(
            "write a time above zero and under a year, such as \"30s\" or \"2h\"",
        )),
    }
}
