//! Messages on their way out, and the record of how far each has got.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::event::{Destination, Review, Timestamp};
use crate::id::{MessageKey, QuestionId, RunId, ThreadId, ThreadKey};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outgoing {
    pub key: MessageKey,
    pub run: RunId,
    pub thread: ThreadId,
    /// The thread's previous message, which must leave first.
    pub after: Option<MessageKey>,
    pub to: Destination,
    pub markdown: String,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The reply of a run that ended with this status.
    Answer(String),
    /// The reply of a run that reviewed a pull request. It is posted in place of the message's Markdown.
    Review(Box<Review>),
    /// A question that anybody may answer in words.
    Question,
    /// A request for approval, which has buttons where the service offers them.
    Decision(QuestionId),
    /// A notice. A reply to it does not continue the thread.
    Note,
    /// Rewrites the last part of the message `of`, with `footer` under it.
    Edit { of: MessageKey, footer: String },
    /// Posts nothing, and removes this branch from the destination's repository.
    RemoveBranch(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// When the latest try began.
    pub at: Timestamp,
    /// When the first try began. No copy of the post is older.
    pub first_at: Timestamp,
    pub state: DeliveryState,
    /// How many parts of a long message are known to have arrived.
    pub parts: usize,
    pub faults: u32,
    /// The ID that the service gave the last of those parts.
    pub post: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryState {
    /// This is written before posting, so a sender that finds it later cannot know whether the post arrived.
    Sending,
    Failed {
        cause: String,
        may_have_arrived: bool,
    },
    Sent,
    Dead,
}

/// A message whose sender was taken for dead, and may yet have posted it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overtaken {
    pub thread: ThreadKey,
    pub key: MessageKey,
    /// When it was first tried.
    pub first_at: Timestamp,
    /// When a copy last became likely.
    pub at: Timestamp,
}

impl Purpose {
    /// Whether it makes a post of its own that can be deleted. GitHub never deletes a review.
    pub fn is_post(&self) -> bool {
        match self {
            Self::Answer(_) | Self::Question | Self::Decision(_) | Self::Note => true,
            Self::Review(_) | Self::Edit { .. } | Self::RemoveBranch(_) => false,
        }
    }

    /// Whether it is the reply with which a run ended.
    pub fn is_reply(&self) -> bool {
        matches!(self, Self::Answer(_) | Self::Review(_))
    }
}

impl DeliveryState {
    pub fn is_final(&self) -> bool {
        match self {
            Self::Sent | Self::Dead => true,
            Self::Sending | Self::Failed { .. } => false,
        }
    }
}

/// What a sender does about a message that already has a receipt.
#[derive(Debug, PartialEq)]
pub enum NextTry {
    /// The message was sent, or was given up.
    Never,
    /// Another sender may still be at work for this long.
    After(Duration),
    Now {
        may_have_arrived: bool,
    },
    /// The other sender is taken for dead. Its post may have arrived, and may even arrive later.
    TakeOver,
}

impl Receipt {
    pub fn new(first_at: Timestamp, now: Timestamp) -> Self {
        Self {
            at: now,
            first_at,
            state: DeliveryState::Sending,
            parts: 0,
            faults: 0,
            post: None,
        }
    }

    /// A sender has the message to itself for `lease` after it wrote the receipt.
    pub fn next_try(&self, lease: Duration, now: Timestamp) -> NextTry {
        match self.state {
            DeliveryState::Sent | DeliveryState::Dead => NextTry::Never,
            DeliveryState::Failed {
                may_have_arrived, ..
            } => NextTry::Now { may_have_arrived },
            DeliveryState::Sending => match (self.at + lease - now).to_std() {
                Ok(left) => NextTry::After(left),
                Err(_) => NextTry::TakeOver,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_is_taken_over_only_once_its_lease_has_run_out() {
        let began = Timestamp::UNIX_EPOCH;
        let after = |receipt: &Receipt, seconds| {
            receipt.next_try(
                Duration::from_secs(30),
                began + Duration::from_secs(seconds),
            )
        };
        let mut receipt = Receipt::new(began, began);
        assert_eq!(after(&receipt, 10), NextTry::After(Duration::from_secs(20)));
        assert_eq!(after(&receipt, 31), NextTry::TakeOver);

        receipt.state = DeliveryState::Failed {
            cause: String::new(),
            may_have_arrived: true,
        };
        assert_eq!(
            after(&receipt, 10),
            NextTry::Now {
                may_have_arrived: true
            }
        );
        receipt.state = DeliveryState::Sent;
        assert_eq!(after(&receipt, 31), NextTry::Never);
    }
}
