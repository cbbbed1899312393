//! `engine`: an outside program that makes each attempt, in place of the built-in agent.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::program::with_grants;
use super::{Argv, Price, positive_duration};

with_grants! {
    pub struct Engine {
        pub command: Argv,
        #[serde(default)]
        pub input: EngineInput,
        #[serde(default = "half_an_hour", deserialize_with = "positive_duration")]
        #[serde(serialize_with = "humantime_serde::serialize")]
        #[schemars(with = "String")]
        pub timeout: Duration,
        /// For usage that comes with no cost.
        pub price: Option<Price>,
    }
}

fn half_an_hour() -> Duration {
    Duration::from_secs(1800)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EngineInput {
    #[default]
    Json,
    Prompt,
}
