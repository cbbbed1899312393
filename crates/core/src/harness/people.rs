//! Where people come in: `[approvals]`, their follow-ups, and whom a memory belongs to.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Channel, Pattern, ToolName, positive_duration};
use crate::conversation::ToolCall;
use crate::text::join;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    /// As "slack:U012AB3CD" or "github:login". An operator can always decide, by command or dashboard.
    pub approvers: Vec<Approver>,
    /// Nobody decides on their own request.
    pub not_requester: bool,
    /// Each call of these waits for a decision.
    pub tools: Vec<String>,
    /// So does a `run_cmd` whose words, joined by spaces, match one of these.
    pub commands: Vec<Pattern>,
    /// So do the reply and the change.
    pub publish: bool,
    /// Ask here, and not where the request was made.
    pub to: Option<Channel>,
    #[serde(
        deserialize_with = "positive_duration",
        serialize_with = "humantime_serde::serialize"
    )]
    #[schemars(with = "String")]
    pub timeout: Duration,
    pub on_timeout: OnTimeout,
}

impl Default for Approvals {
    fn default() -> Self {
        Self {
            approvers: Vec::new(),
            not_requester: false,
            tools: Vec::new(),
            commands: Vec::new(),
            publish: false,
            to: None,
            timeout: Duration::from_secs(24 * 3600),
            on_timeout: OnTimeout::Reject,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnTimeout {
    Reject,
    Approve,
}

impl Approvals {
    pub fn gate(&self, call: &ToolCall) -> bool {
        let is_matching_command = || {
            let arguments: Value = call.arguments.parse().unwrap_or_default();
            let line = join(
                arguments["command"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str),
                " ",
            );
            self.commands
                .iter()
                .any(|pattern| pattern.0.is_match(&line))
        };
        self.tools.contains(&call.name)
            || (!self.commands.is_empty()
                && call.name == ToolName::RunCmd.name()
                && is_matching_command())
    }
}

/// As a request names its requester.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Approver(pub String);

impl TryFrom<String> for Approver {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (service, name) = text.split_once(':').unwrap_or_default();
        let name = name.trim().trim_start_matches('@');
        let is_plain = !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        match service.trim().to_lowercase().as_str() {
            "slack" if is_plain && name.starts_with(['U', 'W']) => {
                Ok(Self(format!("slack:{}", name.to_uppercase())))
            }
            "github" if is_plain => Ok(Self(format!("github:{}", name.to_lowercase()))),
            _ => Err(
                "write \"slack:\" and a member ID, such as U012AB3CD, or \"github:\" and a login",
            ),
        }
    }
}

/// What becomes of the requester's next message while a run is under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FollowUp {
    #[default]
    Steer,
    Queue,
}

/// Who and what a memory belongs to, beside its agent.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum MemoryScope {
    Thread,
    Person,
    Channel,
    Repository,
}
