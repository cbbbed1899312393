//! The kinds of step that a run can be ready for.

use std::time::Duration;

use super::{Push, Stop, SubagentTask, Subject};
use crate::conversation::ToolCall;
use crate::event::{ChatFile, Timestamp};
use crate::harness::{Engine, Harness, Point, Rubric};
use crate::run::review;

/// To compare a check before and after a change, one step of grading can run it this many times.
const MAX_RUNS_OF_A_CHECK: u32 = 12;

/// What one run needs next, without regard to its thread, its parent or its sub-agents.
#[derive(Clone, Debug, PartialEq)]
pub enum Step<'h> {
    Do(Action<'h>),
    SetGoal(Vec<String>),
    Spawn(Vec<SubagentTask>),
    /// Put a question to people.
    Ask(Subject),
    /// Count the run against its thread's hourly cap.
    Admit,
    Wait {
        until: Timestamp,
    },
    End(Stop),
}

/// Work that a worker performs without touching the thread's bookkeeping, and that results in a fact.
#[derive(Clone, Debug, PartialEq)]
pub enum Action<'h> {
    /// Ask the service whether the author may use this agent.
    Authorize,
    /// Read what the person who asked was looking at.
    ReadDiscussion,
    /// Ask a model whether the message is a request at all.
    CheckIntent,
    /// Have a model draft the criteria of a `/goal`.
    DraftGoal,
    FetchAttachments(Vec<ChatFile>),
    ChooseRepository,
    /// Choose the commit that the run sees.
    PinCommit,
    /// Gather what the agent is told before it starts.
    GatherContext,
    RunHooks(Point),
    TellModel(Notice),
    /// Give the model the conventions of the folders in which it has begun to work.
    TellConventions,
    CallModel {
        within: Duration,
    },
    /// Have an outside program make the whole attempt.
    RunEngine {
        engine: &'h Engine,
        within: Duration,
    },
    /// Make a call that stays within the run and its workspace.
    CallTool(ToolCall),
    /// Make a call that reads an outside source.
    ReadSource(ToolCall),
    /// Make several calls that only read, at the same time. Their results are recorded in this order.
    ReadTogether(Vec<ToolCall>),
    /// Make a call that can have an effect outside. It is announced in the journal first.
    RunCommand(ToolCall),
    /// Answer a call that must not run, or must not run again, with the reason.
    DenyCall(ToolCall, String),
    /// Answer a `task` call with its sub-agent's result.
    CollectSubagent(ToolCall),
    /// Do one piece of a review's work.
    Review(review::Task),
    /// Turn the model's answer and the changed files into an attempt.
    RecordAttempt,
    Grade {
        rubric: &'h Rubric,
        last_problem: Option<String>,
    },
    /// Grade an attempt by its hooks alone. This holds the reason, if a hook has failed the attempt.
    GradeByHooks(Option<String>),
    /// Fail the attempt for this reason, without checking it, since it has left conflict markers.
    FailForConflicts(String),
    /// Ask the controller whether to make another attempt.
    AskController,
    Push(Stop),
    /// Open or update the pull request for a push.
    Propose(Stop, Push),
}

/// An action, and the run that it is for.
#[derive(Clone, Debug, PartialEq)]
pub struct Job<'h> {
    /// The index of the sub-agent at each level. It is empty for the top run.
    pub lineage: Vec<usize>,
    /// The harness of the run at `lineage`.
    pub harness: &'h Harness,
    pub action: Action<'h>,
}

/// Something that the daemon has to say to the model.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// The last attempt failed some criteria.
    Feedback,
    /// The model keeps making the same call.
    Repeating { tool: String },
    /// The model's reply was cut off.
    CutOff,
    /// The model's reply was empty.
    Empty,
    /// The run had stopped, and was retried.
    Resumed,
    /// Hooks have added context.
    Notes,
    /// A person turned the best attempt down, with a note.
    Rejected { explanation: String },
}

impl Action<'_> {
    /// The name that operators see for a step in flight.
    pub fn name(&self) -> &str {
        match self {
            Self::Authorize => "authorize",
            Self::ReadDiscussion => "discussion",
            Self::CheckIntent => "intent",
            Self::DraftGoal => "goal",
            Self::FetchAttachments(_) => "attachments",
            Self::ChooseRepository | Self::PinCommit => "fetch",
            Self::GatherContext | Self::TellConventions => "orient",
            Self::RunHooks(_) => "hook",
            Self::TellModel(_) => "feedback",
            Self::CallModel { .. } => "model",
            Self::RunEngine { .. } => "engine",
            Self::CallTool(_)
            | Self::ReadSource(_)
            | Self::ReadTogether(_)
            | Self::DenyCall(..)
            | Self::CollectSubagent(_) => "tool",
            Self::RunCommand(_) => "command",
            Self::Review(_) => "review",
            Self::RecordAttempt => "snapshot",
            Self::Grade { .. } | Self::GradeByHooks(_) | Self::FailForConflicts(_) => "grade",
            Self::AskController => "controller",
            Self::Push(_) | Self::Propose(..) => "publish",
        }
    }

    /// Whether it waits on another machine or program. What was paid for is stored before such a step begins.
    pub fn is_slow(&self) -> bool {
        match self {
            Self::Authorize
            | Self::ReadDiscussion
            | Self::CheckIntent
            | Self::DraftGoal
            | Self::FetchAttachments(_)
            | Self::ChooseRepository
            | Self::PinCommit
            | Self::GatherContext
            | Self::TellConventions
            | Self::ReadTogether(_)
            | Self::RunHooks(_)
            | Self::CallModel { .. }
            | Self::RunEngine { .. }
            | Self::ReadSource(_)
            | Self::RunCommand(_)
            | Self::CollectSubagent(_)
            | Self::Grade { .. }
            | Self::Review(_)
            | Self::Push(_)
            | Self::Propose(..) => true,
            Self::TellModel(_)
            | Self::CallTool(_)
            | Self::DenyCall(..)
            | Self::RecordAttempt
            | Self::GradeByHooks(_)
            | Self::FailForConflicts(_)
            | Self::AskController => false,
        }
    }

    /// Whether it gives the agent a turn, through its model or its engine.
    pub fn is_agent_turn(&self) -> bool {
        matches!(self, Self::CallModel { .. } | Self::RunEngine { .. })
    }

    pub fn runs_engine(&self) -> bool {
        matches!(self, Self::RunEngine { .. })
    }

    /// Whether the journal must show that it began, because it is not safe to repeat.
    pub fn must_be_announced(&self) -> bool {
        matches!(self, Self::RunCommand(_))
    }

    /// The tool call that it makes, whose result goes through the `after_tool` hooks.
    pub fn call_made(&self) -> Option<&ToolCall> {
        match self {
            Self::CallTool(call)
            | Self::ReadSource(call)
            | Self::RunCommand(call)
            | Self::CollectSubagent(call) => Some(call),
            _ => None,
        }
    }

    /// How long it may take, so that a hung call does not hold its thread for ever.
    pub fn deadline(&self, step_deadline: Duration) -> Duration {
        let runs_commands = |rubric: &Rubric| {
            let mut criteria = rubric.criteria.iter();
            criteria.any(|criterion| criterion.check.runs_commands())
        };
        match self {
            // Commands and engines have their own time-outs.
            Self::RunCommand(_) | Self::RunEngine { .. } => Duration::MAX,
            Self::Review(review::Task::Run(..)) => Duration::MAX,
            Self::Review(review::Task::CheckSuggestion(_)) => {
                step_deadline.saturating_mul(MAX_RUNS_OF_A_CHECK)
            }
            Self::Grade { rubric, .. } if runs_commands(rubric) => {
                step_deadline.saturating_mul(MAX_RUNS_OF_A_CHECK)
            }
            _ => step_deadline,
        }
    }
}
