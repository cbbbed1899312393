//! Slack as the origin of a request.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlackMessage {
    pub channel: String,
    pub ts: String,
    pub thread_ts: String,
    /// `None` for a bot that the trigger lists.
    pub author: Option<SlackAuthor>,
    pub files: Vec<SlackFile>,
}

impl SlackMessage {
    pub fn thread_url(&self) -> String {
        format!(
            "https://slack.com/archives/{}/p{}",
            self.channel,
            self.thread_ts.replace('.', "")
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlackFile {
    pub name: String,
    pub media_type: String,
    pub size: u64,
    pub url: Option<String>,
}

/// A person on Slack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlackAuthor {
    pub user: String,
    /// The event itself placed them in another workspace.
    pub foreign: bool,
    /// One for each trigger that matched.
    pub rules: Vec<SlackRule>,
}

/// What a trigger asks of an author that only Slack can confirm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlackRule {
    pub allow_guests: bool,
    pub allow_external: bool,
    /// They must be in one of these user groups, unless there is none.
    pub groups: Vec<String>,
}
