//! `engine`: an outside program that makes each attempt, in place of the built-in agent.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::grants::with_grants;
use super::{Argv, Price, positive_duration};

with_grants! {
    /// An outside program that makes each attempt, in place of the built-in agent.
    pub struct Engine {
        pub command: Argv,
        #[serde(default)]
        pub input: EngineInput,
        #[serde(default = "default_timeout", deserialize_with = "positive_duration")]
        #[serde(serialize_with = "humantime_serde::serialize")]
        #[schemars(with = "String")]
        pub timeout: Duration,
        /// The price of usage for which the engine reports no cost.
        pub price: Option<Price>,
        /// One of `[models]`. The engine calls it through the daemon, which keeps the key and counts each call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub model: Option<String>,
        /// How the daemon talks to the program.
        #[serde(default, skip_serializing_if = "EngineProtocol::is_plain")]
        pub protocol: EngineProtocol,
        /// The vendor's own tools that the engine's model calls may use, such as "web_search".
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub hosted_tools: Vec<String>,
    }
}

impl Engine {
    /// The note on the record of an engine's own process.
    pub const LABEL: &str = "engine";
    /// In `command` and `env`, this stands for the gateway's base URL.
    pub const MODEL_URL: &str = "{model_url}";
    /// In `command` and `env`, this stands for the vendor's name of the model.
    pub const MODEL_NAME: &str = "{model}";
    /// In `env`, this stands for the gateway's token.
    pub const MODEL_KEY: &str = "{model_key}";

    pub fn speaks_acp(&self) -> bool {
        self.protocol == EngineProtocol::Acp
    }
}

fn default_timeout() -> Duration {
    Duration::from_secs(1800)
}

/// How the daemon talks to an engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EngineProtocol {
    /// The task goes to standard input, and the answer comes from standard output.
    #[default]
    Plain,
    /// The Agent Client Protocol.
    Acp,
}

impl EngineProtocol {
    pub fn is_plain(&self) -> bool {
        *self == Self::Plain
    }
}

/// The form in which an engine is given its task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EngineInput {
    #[default]
    Json,
    Prompt,
}
