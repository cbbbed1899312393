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
    }
}

fn default_timeout() -> Duration {
    Duration::from_secs(1800)
}

/// The form in which an engine is given its task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EngineInput {
    #[default]
    Json,
    Prompt,
}
