//! Where a request came from.

use serde::{Deserialize, Serialize};

use super::{
    GithubComment, RedBranch, Repository, Setting, SlackAuthor, SlackMessage, Tick, Timestamp,
};
use crate::id::HarnessId;
use crate::message::{Destination, Envelope};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Slack(SlackMessage),
    /// A slash command leaves no message to answer under.
    SlackCommand {
        author: SlackAuthor,
        to: Destination,
    },
    Github(GithubComment),
    RedBranch(RedBranch),
    /// How to answer it.
    Mail(Envelope),
    Schedule(Tick),
    Calendar {
        name: String,
        to: Option<Destination>,
    },
    /// Later events of the thread that have come by `merge_at` share this one's run.
    Webhook {
        name: String,
        to: Option<Destination>,
        merge_at: Option<Timestamp>,
    },
    Terminal,
    /// A case, on the stored `harness`. `memory` is an entry that is on trial.
    Trial {
        setting: Box<Setting>,
        harness: HarnessId,
        memory: Option<String>,
    },
}

impl Origin {
    /// The one that the request brings with it.
    pub fn repository(&self) -> Option<&Repository> {
        match self {
            Self::Github(GithubComment { repo, .. }) | Self::RedBranch(RedBranch { repo, .. }) => {
                Some(repo)
            }
            Self::Trial { setting, .. } => setting.repo.as_ref(),
            Self::Slack(_)
            | Self::SlackCommand { .. }
            | Self::Mail(_)
            | Self::Schedule(_)
            | Self::Calendar { .. }
            | Self::Webhook { .. }
            | Self::Terminal => None,
        }
    }

    pub fn setting(&self) -> Option<&Setting> {
        if let Self::Trial { setting, .. } = self {
            Some(setting)
        } else {
            None
        }
    }

    pub fn tick(&self) -> Option<&Tick> {
        if let Self::Schedule(tick) = self {
            Some(tick)
        } else {
            None
        }
    }
}
