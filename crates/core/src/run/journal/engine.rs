//! What the journal records while an engine is at work: its model calls, and what it tells of its progress.

use serde::{Deserialize, Serialize};

use super::{Changes, CommandRecord};
use crate::conversation::{ToolCall, Usage};

/// A model call that an engine made through the gateway, and that has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EngineCall {
    /// It pairs the call with its `EngineCallBegan`.
    pub number: u64,
    /// The model's name under `[models]`.
    pub model: String,
    pub usage: Usage,
    /// The messages that came after the model's last turn, such as the results of tools.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub input: Vec<EngineMessage>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Why the call gave no whole reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// How long the call took. Its entry has the time since the entry before, because calls can overlap.
    #[serde(default)]
    pub took_ms: u64,
}

/// A message that an engine sent to its model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EngineMessage {
    User(String),
    ToolResult {
        call_id: Option<String>,
        output: String,
    },
}

/// Something that happened in the middle of an engine's attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EngineUpdate {
    /// This replaces any earlier plan.
    Plan(Vec<PlanItem>),
    /// This replaces any earlier state of the call with the same ID.
    Tool(EngineTool),
    /// The engine said this. The text is gathered until something else happens.
    Text(String),
    /// The engine wants to make this call, which is given in the terms of our tools, and a gate covers it.
    Requested(ToolCall),
    /// The engine was given the decision on this call, which uses the decision up.
    Decided { call: ToolCall, is_allowed: bool },
    /// The engine was stopped before it had an answer. Its next session starts with these files.
    Paused {
        changes: Changes,
        commands: Vec<CommandRecord>,
        /// Why its changes could not be kept, if they could not.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lost_because: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanItem {
    pub text: String,
    pub status: WorkStatus,
}

/// A call of one of the engine's own tools, or of one of the agent's MCP tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EngineTool {
    pub id: String,
    /// For an MCP tool, this is its name.
    pub title: String,
    /// One of the protocol's kinds, such as `read`, `edit` or `execute`, or else [`Self::MCP`].
    pub kind: String,
    /// The arguments, as JSON. It is empty if the engine did not tell them.
    pub input: String,
    pub status: WorkStatus,
    pub output: String,
}

impl EngineTool {
    /// The kind of a call that the daemon made for the engine.
    pub const MCP: &str = "mcp";
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkStatus {
    #[default]
    Pending,
    InProgress,
    Completed,
    Failed,
}

impl WorkStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }
}
