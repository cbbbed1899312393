//! Where a request came from.

use serde::{Deserialize, Serialize};

use super::{
    ChatAuthor, ChatMessage, Destination, Envelope, ForgeEvent, MergedPull, RedBranch, Repository,
    Tick, Timestamp, TrialFixture,
};
use crate::id::HarnessId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[serde(rename = "slack")]
    Chat(ChatMessage),
    /// A slash command leaves no message to answer under.
    #[serde(rename = "slack_command")]
    ChatCommand {
        author: ChatAuthor,
        to: Destination,
    },
    #[serde(rename = "github")]
    Forge(ForgeEvent),
    RedBranch(RedBranch),
    Merge(MergedPull),
    /// The envelope is that of the reply.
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
    /// A case is run on the stored `harness`. `memory` is a proposed entry whose effect is being measured.
    Trial {
        #[serde(rename = "setting")]
        fixture: Box<TrialFixture>,
        harness: HarnessId,
        memory: Option<String>,
    },
}

impl Origin {
    /// Where the reply to the request belongs.
    pub fn destination(&self) -> Option<Destination> {
        match self {
            Self::Chat(message) => Some(Destination::Chat {
                channel: message.channel.clone(),
                thread: Some(message.thread.clone()),
            }),
            Self::Forge(event) => Some(Destination::Forge(event.conversation())),
            Self::ChatCommand { to, .. } => Some(to.clone()),
            Self::Mail(reply) => Some(Destination::Mail(reply.clone())),
            Self::Schedule(Tick { to, .. })
            | Self::RedBranch(RedBranch { to, .. })
            | Self::Merge(MergedPull { to, .. })
            | Self::Calendar { to, .. }
            | Self::Webhook { to, .. } => to.clone(),
            Self::Terminal | Self::Trial { .. } => None,
        }
    }

    /// The repository that the request brings with it.
    pub fn repository(&self) -> Option<&Repository> {
        match self {
            Self::Forge(ForgeEvent { repo, .. }) | Self::RedBranch(RedBranch { repo, .. }) => {
                Some(repo)
            }
            Self::Merge(merge) => merge.is_workspace.then_some(&merge.repo),
            Self::Trial { fixture, .. } => fixture.repo.as_ref(),
            Self::Chat(_)
            | Self::ChatCommand { .. }
            | Self::Mail(_)
            | Self::Schedule(_)
            | Self::Calendar { .. }
            | Self::Webhook { .. }
            | Self::Terminal => None,
        }
    }

    /// Whether the agent may answer that there is nothing to report, and then nothing is posted.
    pub fn is_quiet(&self) -> bool {
        matches!(self, Self::Merge(_)) || self.tick().is_some_and(|tick| tick.is_quiet)
    }

    pub fn fixture(&self) -> Option<&TrialFixture> {
        if let Self::Trial { fixture, .. } = self {
            Some(fixture)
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
