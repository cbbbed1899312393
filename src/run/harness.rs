//! Everything about an agent that shapes a run. It is stored under its hash before the run starts, and the
//! run keeps it whatever happens to the agent's folder.

use serde::{Deserialize, Serialize};

use crate::config::{Criterion, Limits, ModelSettings, Repo};
use crate::controller::Controller;
use crate::conversation::ToolSpec;
use crate::id::HarnessId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Harness {
    pub agent: String,
    pub model: ModelSettings,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub repo: Option<Repo>,
    pub judge: Option<Judge>,
    pub controller: Controller,
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judge {
    pub model: ModelSettings,
    pub system: String,
    pub criteria: Vec<Criterion>,
}

impl Harness {
    pub fn id(&self) -> Result<HarnessId, serde_json::Error> {
        serde_json::to_string(self).map(|json| HarnessId::of(&json))
    }
}
