//! The step that a run is ready for. A worker performs it and records the fact that results.

use std::time::Duration;

use super::{Calls, Fact, Halt, Phase, Push, Run, Stop, SubagentTask, Subject};
use crate::conversation::ToolCall;
use crate::event::{ChatFile, Origin, Timestamp};
use crate::harness::{Engine, Harness, ModelSettings, Point, Repo, Rubric, ToolName};

/// The whole answer of a quiet schedule's run that has found nothing.
pub const NOTHING_TO_REPORT: &str = "NOTHING_TO_REPORT";
const FAULTS_BEFORE_FALLBACK: u32 = 2;

#[derive(Clone, Debug, PartialEq)]
pub enum Step<'h> {
    Do(Action<'h>),
    SetGoal(Vec<String>),
    Spawn(Vec<SubagentTask>),
    Ask(Subject),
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
    Attach(Vec<ChatFile>),
    /// Choose among the agent's repositories.
    Choose,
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
    /// Answer a call that must not run, or must not run again, with the reason.
    Deny(ToolCall, String),
    /// Answer a task with what its sub-agent made of it.
    Collect(ToolCall),
    /// Gather what the agent is told before it starts.
    Orient,
    /// Have a model draft the criteria of a `/goal`.
    Draft,
    Hook(Point),
    /// Grade an attempt by its hooks alone: with the reason, if one has failed it.
    Settle(Option<String>),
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
    /// What hooks have added.
    Notes,
    Rejected {
        story: String,
    },
}

impl Action<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::Authorize => "authorize",
            Self::Screen => "intent",
            Self::Attach(_) => "attachments",
            Self::Choose | Self::Pin => "fetch",
            Self::Ask { .. } => "model",
            Self::Call(_) | Self::Read(_) | Self::Deny(..) | Self::Collect(_) => "tool",
            Self::Orient => "orient",
            Self::Draft => "goal",
            Self::Hook(_) => "hook",
            Self::Delegate { .. } => "engine",
            Self::Weigh => "controller",
            Self::Run(_) => "command",
            Self::Tell(_) => "feedback",
            Self::Snapshot => "snapshot",
            Self::Grade { .. } | Self::Settle(_) => "grade",
            Self::Push(_) | Self::Propose(..) => "publish",
        }
    }

    /// Whether it waits on another machine or program. What was paid for is stored before such a step begins.
    pub fn is_slow(&self) -> bool {
        match self {
            Self::Authorize
            | Self::Screen
            | Self::Attach(_)
            | Self::Choose
            | Self::Pin
            | Self::Ask { .. }
            | Self::Delegate { .. }
            | Self::Read(_)
            | Self::Orient
            | Self::Draft
            | Self::Hook(_)
            | Self::Collect(_)
            | Self::Run(_)
            | Self::Grade { .. }
            | Self::Push(_)
            | Self::Propose(..) => true,
            Self::Call(_)
            | Self::Deny(..)
            | Self::Settle(_)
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
            Origin::Chat(message) if self.attachments.is_empty() && !self.is_subagent => {
                message.files.as_slice()
            }
            _ => &[],
        };
        // Even a request that only sets criteria can bring an outsider's text into the thread.
        let may_set_goal =
            matches!(self.phase, Phase::Thinking) && (self.is_oriented || !harness.shares_memory());
        if let Some(step) = may_set_goal.then(|| self.goal_step(harness)).flatten() {
            return step;
        }
        let owes = |point| self.doom.is_none() && self.owes_hook(point, None, harness);
        Step::Do(match &self.phase {
            Phase::Queued | Phase::Authorizing => Action::Authorize,
            Phase::Admitting => return Step::Admit,
            Phase::Screening => Action::Screen,
            Phase::Thinking if !unfetched_files.is_empty() => {
                Action::Attach(unfetched_files.to_vec())
            }
            Phase::Thinking if self.needs_choosing(harness) => Action::Choose,
            // A remote repository is fetched only once it is needed. A local one costs nothing to pin now.
            Phase::Thinking if is_local && self.pin.is_none() => Action::Pin,
            Phase::Thinking if self.needs_orienting(harness) => Action::Orient,
            Phase::Thinking if owes(Point::BeforeRun) => Action::Hook(Point::BeforeRun),
            Phase::Thinking if owes(Point::BeforeModel) => Action::Hook(Point::BeforeModel),
            Phase::Thinking if !self.notes.is_empty() => Action::Tell(Notice::Notes),
            Phase::Thinking => match (self.time_left(harness), &harness.engine) {
                (Err(halt), _) => return Step::End(Stop::Halted(halt)),
                (Ok(within), None) => Action::Ask { within },
                (Ok(_), Some(_)) if self.needs_pin(harness) => Action::Pin,
                (Ok(within), Some(engine)) => Action::Delegate { engine, within },
            },
            Phase::Calling {
                state: Calls::Ready,
                ..
            }
            | Phase::Answering(_)
                if harness.engine.is_none() && owes(Point::AfterModel) =>
            {
                Action::Hook(Point::AfterModel)
            }
            Phase::Calling { calls, state, .. } => {
                return self.call_step(&calls[0], *state, harness);
            }
            Phase::Warning(notice) => Action::Tell(notice.clone()),
            Phase::Answering(_) => Action::Snapshot,
            Phase::Grading { .. } if owes(Point::AfterRun) => Action::Hook(Point::AfterRun),
            Phase::Grading { .. } if self.doom.is_some() => Action::Settle(self.doom.clone()),
            Phase::Grading { .. } if self.has_nothing_to_report() => {
                return Step::End(Stop::NothingToReport);
            }
            Phase::Grading { problem, .. } => match &harness.rubric {
                Some(rubric) => Action::Grade {
                    rubric,
                    last_problem: problem.clone(),
                },
                // An attempt with no grade could not displace an earlier one that a hook failed.
                None if harness.extensions.hooks.is_empty() => return Step::End(Stop::Answered),
                None => Action::Settle(None),
            },
            Phase::Deciding => return self.after_grading(harness),
            Phase::Continuing => Action::Tell(Notice::Feedback),
            Phase::GivingUp(outcome) => return Step::End(self.short(*outcome, harness)),
            Phase::Pushing(stop) => Action::Push(stop.clone()),
            Phase::Proposing(stop, push) => Action::Propose(stop.clone(), push.clone()),
            Phase::Stopping(stop) => return Step::End(stop.clone()),
        })
    }

    fn needs_choosing(&self, harness: &Harness) -> bool {
        !harness.workplace.choices.is_empty()
            && self.chosen_repo.is_none()
            && self.pin.is_none()
            && self.request.origin.repository().is_none()
    }

    fn needs_orienting(&self, harness: &Harness) -> bool {
        let has_conventions =
            harness.works_on_files() && (self.pin.is_some() || self.needs_pin(harness));
        let remembers = harness.has_tool(ToolName::UpdateState)
            || !harness.memory.is_empty()
            || harness.shares_memory();
        !self.is_oriented && (has_conventions || remembers || !harness.extensions.mcp.is_empty())
    }

    /// Any other word beside the agreed ones may be a report.
    fn has_nothing_to_report(&self) -> bool {
        let letters = |text: &str| {
            text.to_uppercase()
                .replace(|c: char| !c.is_alphanumeric(), "")
        };
        self.request
            .origin
            .tick()
            .is_some_and(|tick| tick.is_quiet && !self.is_subagent)
            && self.attempts.last().is_some_and(|last| {
                last.diff.is_empty() && letters(&last.answer) == letters(NOTHING_TO_REPORT)
            })
    }

    /// These limits stop the agent, never the grading.
    pub fn time_left(&self, harness: &Harness) -> Result<Duration, Halt> {
        let (used, limits) = (self.used, harness.limits);
        if used.steps >= limits.steps.get() {
            return Err(Halt::StepLimit);
        }
        limits
            .time
            .checked_sub(used.time)
            .filter(|left| !left.is_zero())
            .ok_or(Halt::TimeLimit)
    }

    /// Why the run may pay no model any more, the judge included.
    pub fn over_budget(&self, harness: &Harness) -> Option<Halt> {
        let (spent, budget) = (self.used.spent, harness.limits.for_run());
        let tokens = budget
            .tokens
            .filter(|most| spent.tokens >= *most)
            .map(|_| Halt::TokenLimit);
        tokens.or(budget
            .usd
            .filter(|most| spent.usd >= *most)
            .map(|_| Halt::CostLimit))
    }

    /// The model that the agent is.
    pub fn model<'h>(&self, harness: &'h Harness) -> Option<&'h ModelSettings> {
        harness
            .fallback
            .as_ref()
            .filter(|_| self.fell_back_at.is_some())
            .or(harness.model.as_ref())
    }

    /// The model that was paid for `fact`, which is the next to be applied. An engine is none.
    pub fn payee<'h>(&self, fact: &Fact, harness: &'h Harness) -> Option<&'h ModelSettings> {
        match fact {
            Fact::Graded { .. } | Fact::Misgraded { .. } => self.judge(harness),
            Fact::Voted { vote, .. } => harness
                .rubric
                .iter()
                .flat_map(|rubric| &rubric.panel)
                .find(|judge| judge.alias == vote.judge)
                .or(self.judge(harness)),
            Fact::Screened { .. } | Fact::Drafted { .. } => self.screener(harness),
            Fact::Replied(_) | Fact::Compacted { .. } => self.model(harness),
            Fact::Within { child, entry } => self
                .children
                .get(*child)
                .and_then(|child| child.payee(&entry.fact, harness.for_subagent(&child.agent))),
            _ => None,
        }
    }

    pub fn screener<'h>(&self, harness: &'h Harness) -> Option<&'h ModelSettings> {
        Some(self.standing_in_for(harness.model.as_ref()?, harness))
    }

    pub fn judge<'h>(&self, harness: &'h Harness) -> Option<&'h ModelSettings> {
        let judge = harness
            .rubric
            .as_ref()
            .and_then(|rubric| rubric.judge_model.as_ref());
        Some(self.standing_in_for(judge.or(harness.model.as_ref())?, harness))
    }

    /// For one question with no conversation behind it: `wanted`, unless that is the agent's model and is down.
    fn standing_in_for<'h>(
        &self,
        wanted: &'h ModelSettings,
        harness: &'h Harness,
    ) -> &'h ModelSettings {
        let is_down = harness
            .model
            .as_ref()
            .is_some_and(|model| model.alias == wanted.alias)
            && (self.fell_back_at.is_some() || self.faults >= FAULTS_BEFORE_FALLBACK);
        harness
            .fallback
            .as_ref()
            .filter(|_| is_down)
            .unwrap_or(wanted)
    }

    /// Whether the agent's model has failed badly enough, counting one more fault, to give way.
    pub fn should_fall_back(&self, harness: &Harness, is_hopeless: bool) -> bool {
        harness.fallback.is_some()
            && self.fell_back_at.is_none()
            && (is_hopeless || self.faults + 1 >= FAULTS_BEFORE_FALLBACK)
    }

    pub fn needs_pin(&self, harness: &Harness) -> bool {
        self.pin.is_none()
            && (harness.workplace.repo.is_some()
                || self.chosen_repo.is_some()
                || self.request.origin.repository().is_some())
    }

    /// The fact to store in place of ending with `stop`, if a change has to be published first.
    pub fn before_ending(&self, stop: &Stop) -> Option<Fact> {
        let has_change = self.best().is_some_and(|best| !best.diff.is_empty());
        let is_on_github = self.pin.as_ref().is_some_and(|pin| pin.remote.is_some());
        (stop.publishes(self)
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
