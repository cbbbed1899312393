//! The step that a run is ready for. A worker performs it and records the fact that results.

use std::time::Duration;

use super::{Calls, Fact, Halt, Harness, Phase, Push, Rubric, Run, Status, Stop};
use crate::config::{Engine, ModelSettings, Repo};
use crate::conversation::ToolCall;
use crate::event::{Origin, SlackFile, Timestamp};

/// The whole answer of a quiet schedule's run that has found nothing.
pub const NOTHING_TO_REPORT: &str = "NOTHING_TO_REPORT";
const FAULTS_BEFORE_FALLBACK: u32 = 2;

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
    Attach(Vec<SlackFile>),
    /// Choose the commit that the run sees.
    Pin,
    Ask {
        within: Duration,
    },
    /// Have an outside program make the whole attempt.
    Delegate {
        engine: &'h Engine,
        within: Duration,
    },
    Call(ToolCall),
    /// A call that reads an outside source, and needs no workspace.
    Read(ToolCall),
    /// A call that can have an effect outside. [`Fact::Began`] is stored first.
    Run(ToolCall),
    /// Answer a call that began and has no result, because its worker was lost.
    GiveUp(ToolCall),
    /// Answer a call that must not run, because its reply was cut off or declined.
    Reject(ToolCall),
    Tell(Notice),
    Snapshot,
    Grade {
        rubric: &'h Rubric,
        last_problem: Option<String>,
    },
    /// Ask the controller whether to go on.
    Weigh,
    Push(Stop),
    Propose(Stop, Push),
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
    pub fn name(&self) -> &str {
        match self {
            Self::Authorize => "authorize",
            Self::Screen => "intent",
            Self::Attach(_) => "attachments",
            Self::Pin => "fetch",
            Self::Ask { .. } => "model",
            Self::Call(_) | Self::Read(_) | Self::GiveUp(_) | Self::Reject(_) => "tool",
            Self::Delegate { .. } => "engine",
            Self::Weigh => "controller",
            Self::Run(_) => "command",
            Self::Tell(_) => "feedback",
            Self::Snapshot => "snapshot",
            Self::Grade { .. } => "grade",
            Self::Push(_) | Self::Propose(..) => "publish",
        }
    }

    /// Whether it waits on another machine or program. What was paid for is stored before such a step begins.
    pub fn is_slow(&self) -> bool {
        match self {
            Self::Authorize
            | Self::Screen
            | Self::Attach(_)
            | Self::Pin
            | Self::Ask { .. }
            | Self::Delegate { .. }
            | Self::Read(_)
            | Self::Run(_)
            | Self::Grade { .. }
            | Self::Push(_)
            | Self::Propose(..) => true,
            Self::Call(_)
            | Self::GiveUp(_)
            | Self::Reject(_)
            | Self::Tell(_)
            | Self::Snapshot
            | Self::Weigh => false,
        }
    }
}

impl Run {
    pub fn next<'h>(&self, harness: &'h Harness, now: Timestamp) -> Step<'h> {
        if let Some(until) = self.wake_at.filter(|until| *until > now) {
            return Step::Wait { until };
        }
        let is_local = matches!(harness.workplace.repo, Some(Repo::Path(_)));
        let unfetched_files = match &self.request.origin {
            Origin::Slack(message) if self.attachments.is_empty() => message.files.as_slice(),
            _ => &[],
        };
        Step::Do(match &self.phase {
            Phase::Queued | Phase::Authorizing => Action::Authorize,
            Phase::Admitting => return Step::Admit,
            Phase::Screening => Action::Screen,
            Phase::Thinking if !unfetched_files.is_empty() => Action::Attach(unfetched_files.to_vec()),
            // A remote repository is fetched only once it is needed. A local one costs nothing to pin now.
            Phase::Thinking if is_local && self.pin.is_none() => Action::Pin,
            Phase::Thinking => match (self.time_left(harness), &harness.engine) {
                (Err(halt), _) => return Step::End(Stop::Halted(halt)),
                (Ok(within), None) => Action::Ask { within },
                (Ok(_), Some(_)) if self.needs_pin(harness) => Action::Pin,
                (Ok(within), Some(engine)) => Action::Delegate { engine, within },
            },
            Phase::Calling { calls, state, .. } => match (state, calls[0].clone()) {
                (Calls::Refused, call) => Action::Reject(call),
                (Calls::Begun, call) => Action::GiveUp(call),
                (Calls::Ready, call) if harness.outside_tools.contains(&call.name) => Action::Read(call),
                (Calls::Ready, _) if self.needs_pin(harness) && !harness.tools.is_empty() => Action::Pin,
                (Calls::Ready, call) if harness.effectful_tools.contains(&call.name) => Action::Run(call),
                (Calls::Ready, call) => Action::Call(call),
            },
            Phase::Warning(notice) => Action::Tell(notice.clone()),
            Phase::Answering(_) => Action::Snapshot,
            Phase::Grading { .. } if self.has_nothing_to_report() => return Step::End(Stop::NothingToReport),
            Phase::Grading { problem, .. } => match &harness.rubric {
                Some(rubric) => Action::Grade { rubric, last_problem: problem.clone() },
                None => return Step::End(Stop::Answered),
            },
            Phase::Deciding => return self.after_grading(harness),
            Phase::Continuing => Action::Tell(Notice::Feedback),
            Phase::GivingUp(outcome) => return Step::End(self.short(*outcome, harness)),
            Phase::Pushing(stop) => Action::Push(stop.clone()),
            Phase::Proposing(stop, push) => Action::Propose(stop.clone(), push.clone()),
            Phase::Stopping(stop) => return Step::End(stop.clone()),
        })
    }

    /// Any other word beside the agreed ones may be a report.
    fn has_nothing_to_report(&self) -> bool {
        let letters = |text: &str| text.to_uppercase().replace(|c: char| !c.is_alphanumeric(), "");
        self.request.origin.tick().is_some_and(|tick| tick.is_quiet)
            && self.attempts.last().is_some_and(|last| {
                last.diff.is_empty() && letters(&last.answer) == letters(NOTHING_TO_REPORT)
            })
    }

    /// These limits stop the agent, never the grading.
    fn time_left(&self, harness: &Harness) -> Result<Duration, Halt> {
        let (used, limits) = (self.used, harness.limits);
        if used.steps >= limits.steps.get() {
            return Err(Halt::StepLimit);
        }
        limits.time.checked_sub(used.time).filter(|left| !left.is_zero()).ok_or(Halt::TimeLimit)
    }

    /// Why the run may pay no model any more, the judge included.
    pub fn over_budget(&self, harness: &Harness) -> Option<Halt> {
        let (spent, budget) = (self.used.spent, harness.limits.for_run());
        let tokens = budget.tokens.filter(|most| spent.tokens >= *most).map(|_| Halt::TokenLimit);
        tokens.or(budget.usd.filter(|most| spent.usd >= *most).map(|_| Halt::CostLimit))
    }

    /// The model that the agent is.
    pub fn model<'h>(&self, harness: &'h Harness) -> Option<&'h ModelSettings> {
        harness.fallback.as_ref().filter(|_| self.fell_back_at.is_some()).or(harness.model.as_ref())
    }

    /// The model that was paid for `fact`, which is the next to be applied. An engine is none.
    pub fn payee<'h>(&self, fact: &Fact, harness: &'h Harness) -> Option<&'h ModelSettings> {
        match fact {
            Fact::Graded { .. } | Fact::Misgraded { .. } => self.judge(harness),
            Fact::Screened { .. } => self.screener(harness),
            Fact::Replied(_) => self.model(harness),
            _ => None,
        }
    }

    pub fn screener<'h>(&self, harness: &'h Harness) -> Option<&'h ModelSettings> {
        Some(self.standing_in_for(harness.model.as_ref()?, harness))
    }

    pub fn judge<'h>(&self, harness: &'h Harness) -> Option<&'h ModelSettings> {
        Some(self.standing_in_for(harness.rubric.as_ref()?.judge_model.as_ref()?, harness))
    }

    /// For one question with no conversation behind it: `wanted`, unless that is the agent's model and is down.
    fn standing_in_for<'h>(&self, wanted: &'h ModelSettings, harness: &'h Harness) -> &'h ModelSettings {
        let is_down = harness.model.as_ref().is_some_and(|model| model.alias == wanted.alias)
            && (self.fell_back_at.is_some() || self.faults >= FAULTS_BEFORE_FALLBACK);
        harness.fallback.as_ref().filter(|_| is_down).unwrap_or(wanted)
    }

    /// Whether the agent's model has failed badly enough, counting one more fault, to give way.
    pub fn should_fall_back(&self, harness: &Harness, is_hopeless: bool) -> bool {
        harness.fallback.is_some()
            && self.fell_back_at.is_none()
            && (is_hopeless || self.faults + 1 >= FAULTS_BEFORE_FALLBACK)
    }

    pub fn needs_pin(&self, harness: &Harness) -> bool {
        self.pin.is_none() && (harness.workplace.repo.is_some() || self.request.origin.repository().is_some())
    }

    /// The fact to store in place of ending with `stop`, if a change has to be published first.
    pub fn before_ending(&self, stop: &Stop) -> Option<Fact> {
        let has_answer =
            matches!(stop.status(self), Status::Passed | Status::Done | Status::Unmet | Status::Ungraded);
        let has_change = self.best().is_some_and(|best| !best.diff.is_empty());
        let is_on_github = self.pin.as_ref().is_some_and(|pin| pin.remote.is_some());
        (has_answer
            && *stop != Stop::NothingToReport
            && has_change
            && is_on_github
            && !self.request.is_dry
            && self.pushed.is_none()
            && self.withheld.is_none())
        .then(|| Fact::Decided(stop.clone()))
    }

    pub fn is_publishing(&self) -> bool {
        matches!(self.phase, Phase::Pushing(_)) || self.pushed.is_some()
    }
}
