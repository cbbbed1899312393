//! Where a run stands between two entries. A phase is never stored: the fold derives it.

use std::collections::VecDeque;

use super::{Notice, Push, Stop};
use crate::controller;
use crate::conversation::ToolCall;

/// The phases, in the order in which a run usually meets them.
#[derive(Clone, Debug)]
pub(super) enum Phase {
    Queued,
    Authorizing,
    Admitting,
    CheckingIntent,
    /// It is the model's turn, once all that the model needs has been prepared.
    Thinking,
    Calling(PendingCalls),
    /// The model is to be told this before its next turn.
    Warning(Notice),
    /// The model has given this answer, which is about to become an attempt.
    Answering(String),
    Grading {
        /// How many of the judge's replies in a row held no verdict.
        invalid_verdicts: u32,
        /// What was wrong with the last of them.
        problem: Option<String>,
    },
    /// The last attempt is graded, and the run must end or try again.
    Deciding,
    /// The controller wants another attempt.
    Continuing,
    GivingUp(controller::Outcome),
    Pushing(Stop),
    Proposing(Stop, Push),
    Stopping(Stop),
}

/// The calls of the model's last reply that have no result yet.
///
/// Every call gets a result before anything else happens, or the vendor refuses the conversation.
#[derive(Clone, Debug)]
pub(super) struct PendingCalls {
    /// This is never empty.
    pub calls: VecDeque<ToolCall>,
    pub state: CallState,
    /// The phase that follows the last result.
    pub then: Box<Phase>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CallState {
    Ready,
    /// The first call was announced, so it may have run.
    Begun,
    /// None of the calls may run.
    Refused,
}

impl Phase {
    pub const GRADING: Self = Self::Grading {
        invalid_verdicts: 0,
        problem: None,
    };

    pub fn with_no_call_begun(mut self) -> Self {
        if let Self::Calling(pending) = &mut self
            && pending.state == CallState::Begun
        {
            pending.state = CallState::Ready;
        }
        self
    }
}
