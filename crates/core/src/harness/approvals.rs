//! `[approvals]`: which of an agent's actions wait for a person's decision, and who may decide.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::script::{command_as_list, has_command};
use super::{Channel, DAY, Pattern, ToolName, positive_duration};
use crate::conversation::ToolCall;
use crate::event::Service;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    /// Who may decide, as "slack:U012AB3CD", "github:login" or "gitea:login". An operator always may, by command or
    /// dashboard.
    pub approvers: Vec<Approver>,
    /// Whether people are barred from deciding on their own requests.
    pub not_requester: bool,
    /// Each call of these tools waits for a decision.
    pub tools: Vec<String>,
    /// A `run_cmd` waits for a decision if its arguments, joined by spaces, match one of these.
    pub commands: Vec<Pattern>,
    /// Whether the reply and the change wait for a decision.
    pub publish: bool,
    /// The channel to ask in. The default is where the request was made.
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
            timeout: DAY,
            on_timeout: OnTimeout::Reject,
        }
    }
}

/// The decision that is taken when nobody answers in time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnTimeout {
    Reject,
    Approve,
}

impl Approvals {
    /// Whether `call` must wait for a decision.
    pub fn gate(&self, call: &ToolCall) -> bool {
        if self.tools.contains(&call.name) {
            return true;
        }
        let mut arguments: Value = call.arguments.parse().unwrap_or_default();
        if call.name == ToolName::REPORT_FINDING && !arguments["reproduce"].is_null() {
            // The daemon will run this command, so it passes the same gates as one that the agent runs.
            if self.tools.contains(&ToolName::RunCmd.name()) {
                return true;
            }
            arguments["command"] = arguments["reproduce"].take();
        } else if call.name != ToolName::RunCmd.name() {
            return false;
        }
        command_as_list(&mut arguments);
        let argv = arguments["command"].as_array().into_iter().flatten();
        let argv = Vec::from_iter(argv.filter_map(Value::as_str));
        let is_match = |line: &str| self.commands.iter().any(|pattern| pattern.0.is_match(line));
        // A shell takes its script after `-c`, which may be joined with other flags.
        let is_script_flag = |word: &str| regex::regex!("^-[a-z]*c[a-z]*$").is_match(word);
        let mut scripts = argv.iter().skip_while(|word| !is_script_flag(word)).skip(1);
        is_match(&argv.join(" ")) || scripts.any(|script| has_command(script, is_match))
    }
}

/// A person, written as their service, a colon, and their ID there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Approver(pub String);

impl TryFrom<String> for Approver {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (service, name) = text.split_once(':').unwrap_or_default();
        let name = name.trim().trim_start_matches('@');
        let is_made_of = |marks: &str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let is_slack = service.trim().eq_ignore_ascii_case(Service::SLACK.id);
        if is_slack && is_made_of("-_") && name.starts_with(['U', 'W']) {
            return Ok(Self(format!("slack:{}", name.to_uppercase())));
        }
        match Service::forge_named(service) {
            // GitHub's logins hold no dots, so one there is a mistake.
            Some(forge)
                if is_made_of(if forge == Service::GITHUB {
                    "-_"
                } else {
                    "-_."
                }) =>
            {
                Ok(Self(format!("{}:{}", forge.id, name.to_lowercase())))
            }
            _ => Err(
                "write \"slack:\" and a member ID, such as U012AB3CD, or \"github:\" or \"gitea:\" and a login",
            ),
        }
    }
}
