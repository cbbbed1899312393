//! Everything about an agent that shapes a run. It is stored under its hash before the run starts, and the
//! run keeps it whatever happens to the agent's folder.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::config::{Criterion, Engine, Limits, ModelSettings, Sources, Workplace};
use crate::controller::Policy;
use crate::conversation::ToolSpec;
use crate::id::HarnessId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Harness {
    pub agent: String,
    pub engine: Option<Engine>,
    /// Only an agent with an engine can be without one.
    pub model: Option<ModelSettings>,
    pub fallback: Option<ModelSettings>,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// The names of those that can act outside the workspace, and so are never repeated.
    pub effectful_tools: Vec<String>,
    /// The names of those that read `sources`.
    pub outside_tools: Vec<String>,
    pub sources: Sources,
    pub workplace: Workplace,
    pub rubric: Option<Rubric>,
    pub policy: Policy,
    pub max_attempts: NonZeroU32,
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rubric {
    pub judge_model: Option<ModelSettings>,
    pub judge_prompt: String,
    pub skip_judge_on_failure: bool,
    pub criteria: Vec<Criterion>,
}

impl Harness {
    pub fn id(&self) -> Result<HarnessId, serde_json::Error> {
        serde_json::to_string(self).map(|json| HarnessId::of(&json))
    }
}
