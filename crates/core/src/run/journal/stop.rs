//! Why a run stopped, and how that is put to people.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::controller::Outcome;
use crate::fault::Diagnosis;
use crate::id::RunId;
use crate::text::{count, join};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub stop: Stop,
    /// What the requester is told, if anything.
    pub reply: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Waiting,
    Passed,
    Unmet,
    Ungraded,
    Done,
    Ignored,
    Cancelled,
    Dead,
}

impl Status {
    pub const ALL: [Self; 10] = [
        Self::Queued,
        Self::Running,
        Self::Waiting,
        Self::Passed,
        Self::Unmet,
        Self::Ungraded,
        Self::Done,
        Self::Ignored,
        Self::Cancelled,
        Self::Dead,
    ];

    pub fn is_ending(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }

    pub fn has_answer(self) -> bool {
        matches!(
            self,
            Self::Passed | Self::Done | Self::Unmet | Self::Ungraded
        )
    }
}

impl FromStr for Status {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_named = |status: &Self| status.to_string().eq_ignore_ascii_case(text);
        let found = Self::ALL.into_iter().find(is_named);
        found.ok_or_else(|| format!("write one of {}", join(Self::ALL, ", ")))
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Why a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Passed,
    /// There is no rubric, or none of it applied.
    Answered,
    /// A quiet schedule's run found nothing.
    NothingToReport,
    /// The request only showed or changed the thread's goal.
    Noted,
    /// A person did not let it go on. `explanation` completes "It was".
    Rejected {
        #[serde(rename = "story")]
        explanation: String,
    },
    /// The controller ended the attempts with no pass. `explanation` gives their errors and its reason.
    #[serde(rename = "short")]
    FellShort {
        outcome: Outcome,
        #[serde(rename = "story")]
        explanation: String,
    },
    /// The agent could not finish its current attempt.
    Halted(Halt),
    GraderFailed {
        problem: String,
    },
    NotARequest {
        reason: String,
    },
    /// The author may not ask this agent for work.
    Refused {
        reason: String,
    },
    /// Its commit is no longer the head.
    Superseded,
    /// An earlier run took it in: as part of a burst, as a follow-up or as an answer.
    Merged {
        into: RunId,
    },
    /// The same words were open in the channel already, in the thread at `url`.
    Repeat {
        of: RunId,
        url: String,
        /// One person made both requests, so stopping the first stops both.
        #[serde(default)]
        is_own: bool,
    },
    /// The thread was at its hourly cap, and the request may be a part of a loop.
    ThreadCapped {
        per_hour: u32,
    },
    /// It exceeded a limit on its trigger's rate, which `limit` names.
    PastLimit {
        limit: String,
    },
    /// The store lost something that the run needs.
    Damaged,
    Cancelled {
        by: String,
    },
    Failed(Diagnosis),
}

/// Why an agent could not finish an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    StepLimit,
    TokenLimit,
    CostLimit,
    DailyLimit { limit: String },
    RequesterLimit { limit: String },
    EngineFailed { how: String },
    TimeLimit,
    RepeatedCall { tool: String },
    UnusableReplies,
    ModelDeclined,
    ContextFull,
    NoGoal,
    Hook { why: String },
}

impl Stop {
    /// The `stop` of a run's JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Answered => "answered",
            Self::FellShort { outcome, .. } => match outcome {
                Outcome::MaxIterations => "max_attempts",
                Outcome::Stalled | Outcome::Converged => "stalled",
                Outcome::Diverged => "diverged",
                Outcome::Oscillating => "oscillating",
            },
            Self::Halted(halt) => halt.name(),
            Self::GraderFailed { .. } => "grader_failed",
            Self::NotARequest { .. } => "not_a_request",
            Self::Refused { .. } => "refused",
            Self::Superseded => "superseded",
            Self::Noted => "noted",
            Self::Rejected { .. } => "rejected",
            Self::Merged { .. } => "merged",
            Self::NothingToReport => "nothing_to_report",
            Self::Repeat { .. } => "repeat",
            Self::ThreadCapped { .. } => "thread_cap",
            Self::PastLimit { .. } => "trigger_cap",
            Self::Damaged => "damaged",
            Self::Cancelled { .. } => "cancelled",
            Self::Failed(_) => "failed",
        }
    }

    /// Completes a sentence that begins "The run".
    pub fn after(&self, attempts: usize) -> String {
        match self {
            Self::FellShort { explanation, .. } => explanation.clone(),
            _ => format!(
                "stopped after {}, because {self}",
                count(attempts, "attempt")
            ),
        }
    }

    /// What goes in the dead letter, if this stop leaves the run dead.
    pub fn diagnosis(&self) -> Option<Diagnosis> {
        let cure = match self {
            Self::Failed(diagnosis) => return Some(diagnosis.clone()),
            Self::Halted(halt) => halt.remedy(),
            Self::ThreadCapped { .. } | Self::PastLimit { .. } => {
                "If it is part of a loop, drop it. If not, retry it, which passes the limit, and consider raising that."
            }
            Self::Damaged => {
                "Look at what it had already done outside, and then start it again with `ratchetd runs rerun`."
            }
            Self::Passed
            | Self::Answered
            | Self::NothingToReport
            | Self::Noted
            | Self::Rejected { .. }
            | Self::Merged { .. }
            | Self::FellShort { .. }
            | Self::GraderFailed { .. }
            | Self::NotARequest { .. }
            | Self::Refused { .. }
            | Self::Superseded
            | Self::Repeat { .. }
            | Self::Cancelled { .. } => return None,
        };
        Some(Diagnosis {
            cause: self.to_string(),
            cure: cure.to_owned(),
        })
    }
}

impl Halt {
    fn name(&self) -> &'static str {
        match self {
            Self::StepLimit => "step_limit",
            Self::TokenLimit => "token_limit",
            Self::CostLimit => "cost_limit",
            Self::DailyLimit { .. } => "daily_limit",
            Self::RequesterLimit { .. } => "requester_limit",
            Self::EngineFailed { .. } => "engine_failed",
            Self::TimeLimit => "time_limit",
            Self::RepeatedCall { .. } => "repeated_call",
            Self::UnusableReplies => "unusable_replies",
            Self::ModelDeclined => "model_declined",
            Self::ContextFull => "context_full",
            Self::NoGoal => "no_goal",
            Self::Hook { .. } => "hook",
        }
    }

    fn remedy(&self) -> &'static str {
        match self {
            Self::StepLimit | Self::TokenLimit | Self::CostLimit | Self::TimeLimit => {
                "Ask for less at once, or raise the agent's [limits]. A retry gets the same allowance again."
            }
            Self::DailyLimit { .. } | Self::RequesterLimit { .. } => {
                "Retry it after midnight UTC, or raise the agent's [limits] first."
            }
            Self::EngineFailed { .. } => {
                "Check the engine's command, secrets and hosts. `runs show --json` has its output."
            }
            Self::RepeatedCall { .. } | Self::ModelDeclined => {
                "Reword the request, or improve the agent's prompt."
            }
            Self::NoGoal => "List the criteria yourself, after /rubric.",
            Self::Hook { .. } => "Fix the hook if it is at fault, or change the request.",
            Self::UnusableReplies => {
                "Raise the model's max_output_tokens and ask again, or use another model."
            }
            Self::ContextFull => {
                "Ask for less at once, in a new thread, or use a model with a larger context."
            }
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => write!(f, "every criterion passed"),
            Self::Answered => write!(f, "the agent answered, and no criterion applied"),
            Self::FellShort { explanation, .. } => f.write_str(explanation),
            Self::Halted(halt) => write!(f, "{halt}"),
            Self::GraderFailed { problem } => write!(f, "grading failed: {problem}"),
            Self::NotARequest { reason } => write!(f, "the message is not a request: {reason}"),
            Self::Refused { reason } => write!(f, "refused: {reason}"),
            Self::Superseded => write!(f, "there is a newer head, or the pull request is closed"),
            Self::Merged { into } => write!(f, "run {into} took it in, and answers for it"),
            Self::Noted => write!(
                f,
                "it was about the thread's criteria, and asked for no work"
            ),
            Self::Rejected { explanation } => write!(f, "it was {explanation}"),
            Self::NothingToReport => write!(f, "there was nothing to report"),
            Self::Repeat { of, .. } => write!(
                f,
                "it repeats the request of run {of}, which was still open"
            ),
            Self::ThreadCapped { per_hour } => {
                write!(f, "the thread reached its limit of {per_hour} runs an hour")
            }
            Self::PastLimit { limit } => write!(f, "it came past the limit of {limit}"),
            Self::Damaged => write!(f, "the store lost a part of the run's record"),
            Self::Cancelled { by } => write!(f, "cancelled by {by}"),
            Self::Failed(diagnosis) => f.write_str(&diagnosis.cause),
        }
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StepLimit => write!(f, "the run reached its limit on steps"),
            Self::TokenLimit => write!(f, "the run reached its limit on tokens"),
            Self::CostLimit => write!(f, "the run reached its limit on dollars"),
            Self::DailyLimit { limit } => write!(f, "the agent reached its daily limit of {limit}"),
            Self::RequesterLimit { limit } => {
                write!(f, "the requester reached their daily limit of {limit}")
            }
            Self::EngineFailed { how } => write!(f, "the engine failed, with {how}"),
            Self::TimeLimit => write!(f, "the run reached its limit on time"),
            Self::RepeatedCall { tool } => write!(
                f,
                "the agent repeated the same `{tool}` call, with the same result, after a warning"
            ),
            Self::UnusableReplies => write!(f, "the model's replies kept coming empty or cut off"),
            Self::ModelDeclined => write!(f, "the model declined the request"),
            Self::ContextFull => write!(f, "the conversation outgrew the model's context"),
            Self::NoGoal => write!(f, "no draft of the criteria was agreed"),
            Self::Hook { why } => write!(f, "a hook refused: {why}"),
        }
    }
}
