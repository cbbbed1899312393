//! A chat channel, as an operator names it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A channel's name as `#name`, its ID, or a member's ID for a direct message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Channel(String);

impl Channel {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_person(&self) -> bool {
        self.0.starts_with(['U', 'W'])
    }
}

impl TryFrom<String> for Channel {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        if is_slack_id(text, "CGDUW") {
            return Ok(Self(text.to_owned()));
        }
        let name = text.trim_start_matches('#');
        if name.starts_with('@') {
            return Err("name a person by their member ID, such as \"U012AB3CD\"");
        }
        if name.is_empty() || name.contains(char::is_whitespace) {
            return Err("write a channel's name, such as \"#docs\", or its ID");
        }
        Ok(Self(format!("#{}", name.to_lowercase())))
    }
}

/// Whether `text` is a Slack ID of a kind that starts with one of `initials`.
pub fn is_slack_id(text: &str, initials: &str) -> bool {
    text.starts_with(|c| initials.contains(c))
        && text.len() > 1
        && text
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}
