//! The surroundings of a request that is run again as a trial.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Discussion, Repository, Request, Timestamp};
use crate::conversation::{ToolCall, Turn};

/// What a case's request met, which each of its trials meets again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrialFixture {
    /// The repository that the request brought with it.
    pub repo: Option<Repository>,
    pub commit: Option<String>,
    #[serde(rename = "fork")]
    pub is_fork: bool,
    pub earlier: Vec<Turn>,
    /// The criteria that people had set for the thread.
    pub criteria: Vec<String>,
    /// The scopes of memory that the run could read.
    pub scopes: Vec<String>,
    pub recorded: Vec<Recording>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub discussion: Option<Box<Discussion>>,
    /// If this is set, the trial works in the past: it sees nothing later than its commit and this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Timestamp>,
}

/// One answer of a tool that reaches outside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    pub tool: String,
    #[serde(default)]
    pub arguments: serde_json::Value,
    pub result: String,
    #[serde(default)]
    pub is_error: bool,
}

impl Request {
    /// Returns the time at which a trial in the past takes place. Any other request is in the present.
    pub fn as_of(&self) -> Option<Timestamp> {
        self.origin.fixture()?.as_of
    }
}

impl TrialFixture {
    /// Returns the same tool's result for the nearest arguments, and whether it is an error. Another prompt will not ask
    /// in quite the same words.
    pub fn answer_to(&self, call: &ToolCall) -> Option<(String, bool)> {
        let canonical = |mut arguments: serde_json::Value| {
            arguments.sort_all_objects();
            arguments.to_string()
        };
        let asked = canonical(call.arguments.parse().unwrap_or_default());
        let likeness = |recording: &Recording| {
            strsim::sorensen_dice(&asked, &canonical(recording.arguments.clone()))
        };
        let recordings = self
            .recorded
            .iter()
            .rev()
            .filter(|recording| recording.tool == call.name);
        let nearest = recordings.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
        let recorded = canonical(nearest.arguments.clone());
        let mut result = nearest.result.clone();
        if recorded != asked {
            result += &format!(
                "\n\n[This is the result of the call with {recorded}, which is the nearest to yours.]"
            );
        }
        Some((result, nearest.is_error))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_to_another_question_says_so() {
        let recording =
            json!({ "tool": "look", "arguments": { "day": "Monday" }, "result": "Rain." });
        let fixture = TrialFixture {
            recorded: vec![serde_json::from_value(recording).unwrap()],
            ..TrialFixture::default()
        };
        let answer = |day: &str| {
            let arguments = json!({ "day": day }).to_string();
            let call = json!({ "id": null, "name": "look", "arguments": arguments });
            fixture
                .answer_to(&serde_json::from_value(call).unwrap())
                .unwrap()
                .0
        };
        assert_eq!(answer("Monday"), "Rain.");
        assert!(answer("Friday").contains(r#"the call with {"day":"Monday"}"#));
    }
}
