//! The step that a run is ready for. A worker performs it and records the fact that results.

use std::time::Duration;

use super::{Halt, Harness, Judge, Phase, Run, Stop};
use crate::config::Repo;
use crate::controller::Decision;
use crate::conversation::ToolCall;
use crate::event::{Origin, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub enum Step<'h> {
    Do(Action<'h>),
    /// Count the run against its thread's hourly cap.
    Admit,
    Wait {
        until: Timestamp,
    },
    End(Stop),
}

/// A step that leaves the thread alone, and gives one fact.
#[derive(Clone, Debug, PartialEq)]
pub enum Action<'h> {
    /// Ask the service whether the author may use this agent.
    Authorize,
    /// Ask a model whether the message is a request at all.
    Screen,
    /// Choose the commit that the run sees.
    Pin,
    Ask {
        within: Duration,
    },
    Call(ToolCall),
    /// Answer a call that must not run, because its reply was cut off or declined.
    Reject(ToolCall),
    Tell(Notice),
    Snapshot,
    Grade {
        judge: &'h Judge,
        last_problem: Option<String>,
    },
}

/// Something that the daemon has to say to the model.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// The last attempt's failed criteria.
    Feedback,
    Repeating {
        tool: String,
    },
    CutOff,
    Empty,
    Resumed,
}

impl Action<'_> {
    /// Whether it waits on another machine. What was paid for is stored before such a step begins.
    pub fn is_slow(&self) -> bool {
        match self {
            Self::Authorize | Self::Screen | Self::Pin | Self::Ask { .. } | Self::Grade { .. } => true,
            Self::Call(_) | Self::Reject(_) | Self::Tell(_) | Self::Snapshot => false,
        }
    }
}

impl Run {
    pub fn next<'h>(&self, harness: &'h Harness, now: Timestamp) -> Step<'h> {
        if let Some(until) = self.retry_at.filter(|until| *until > now) {
            return Step::Wait { until };
        }
        let is_unpinned = self.commit.is_none() && !harness.tools.is_empty();
        let has_repo = harness.repo.is_some() || matches!(self.request.origin, Origin::Github(_));
        match &self.phase {
            Phase::Queued | Phase::Authorizing => Step::Do(Action::Authorize),
            Phase::Screening => Step::Do(Action::Screen),
            Phase::Admitting => Step::Admit,
            // A remote repository is fetched only once a tool needs it. A local one costs nothing to pin now.
            Phase::Thinking if is_unpinned && matches!(harness.repo, Some(Repo::Path(_))) => {
                Step::Do(Action::Pin)
            }
            Phase::Thinking => self.ask_within_limits(harness),
            Phase::Calling { calls, runnable: false, .. } => Step::Do(Action::Reject(calls[0].clone())),
            Phase::Calling { .. } if is_unpinned && has_repo => Step::Do(Action::Pin),
            Phase::Calling { calls, .. } => Step::Do(Action::Call(calls[0].clone())),
            Phase::Warning(notice) => Step::Do(Action::Tell(notice.clone())),
            Phase::Answering(_) => Step::Do(Action::Snapshot),
            Phase::Grading { problem, .. } => match &harness.judge {
                Some(judge) => Step::Do(Action::Grade { judge, last_problem: problem.clone() }),
                None => Step::End(Stop::Answered),
            },
            Phase::Deciding => match harness.controller.decide(&self.errors()) {
                Decision::Continue => Step::Do(Action::Tell(Notice::Feedback)),
                Decision::Passed => Step::End(Stop::Passed),
                Decision::OutOfAttempts => Step::End(Stop::OutOfAttempts),
            },
            Phase::Stopping(stop) => Step::End(stop.clone()),
        }
    }

    /// Limits stop the agent, never the judge: an answer that was paid for is always graded.
    fn ask_within_limits<'h>(&self, harness: &Harness) -> Step<'h> {
        let (used, limits) = (self.used, harness.limits);
        let halt = if used.steps >= limits.steps.get() {
            Halt::StepLimit
        } else if used.tokens >= limits.tokens.get() {
            Halt::TokenLimit
        } else if used.time >= limits.time {
            Halt::TimeLimit
        } else {
            return Step::Do(Action::Ask { within: limits.time - used.time });
        };
        Step::End(Stop::Halted(halt))
    }
}
