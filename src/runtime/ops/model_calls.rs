//! Finds the model calls among a run's entries, and numbers them from 1 in the journal's order.
//!
//! The JSON fields are public: add to them, and never rename one.

use ratchetd_core::conversation::Usage;
use ratchetd_core::event::Timestamp;
use ratchetd_core::harness::Harness;
use ratchetd_core::run::{Action, Entry, Fact, Halt, IllegalEntry, Run, Step, Stop};
use serde::Serialize;

use crate::{agent, grade};

/// Why a model was called.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The agent's next turn.
    Turn,
    /// A summary, from which a new conversation starts.
    Summary,
    /// Whether a message is a request.
    Intent,
    /// A draft of a goal's criteria.
    Goal,
    /// A verdict on an attempt.
    Judge,
    /// A verdict on a reviewer's finding.
    Review,
    /// Whatever an engine asked through the gateway.
    Engine,
}

/// A model call as a list shows it.
#[derive(Serialize)]
pub struct CallSummary {
    pub call: usize,
    pub purpose: Purpose,
    /// The agent that made the call, which may be a sub-agent.
    pub agent: String,
    pub path: Vec<u32>,
    pub at: Timestamp,
    pub tokens: u64,
    /// This is false for a call that failed, or was cut off.
    pub answered: bool,
}

/// A model call, with what it was made from.
pub(super) struct Call<'a> {
    pub purpose: Purpose,
    /// The run or sub-agent that made the call, as it stood just before.
    pub run: &'a Run,
    pub harness: &'a Harness,
    /// The entry of that run which tells how the call ended.
    pub entry: &'a Entry,
}

impl<'a> Call<'a> {
    /// Returns the call that `entry` tells of, if any. `entry` is the next to be applied to `run`.
    pub fn of(run: &'a Run, harness: &'a Harness, entry: &'a Entry) -> Option<Self> {
        let purpose = match &entry.fact {
            Fact::InSubagent { child, entry } => {
                let child = run.subagents.runs.get(*child)?;
                return Self::of(child, harness.for_subagent(&child.agent), entry);
            }
            Fact::Replied(_) => Purpose::Turn,
            Fact::Compacted { .. } => Purpose::Summary,
            Fact::IntentChecked { .. } => Purpose::Intent,
            Fact::Drafted { .. } => Purpose::Goal,
            Fact::Voted { .. } | Fact::VerdictUnreadable { .. } => Purpose::Judge,
            Fact::Graded { usage, .. } if *usage != Usage::default() => Purpose::Judge,
            Fact::Reviewed { usage, .. } if *usage != Usage::default() => Purpose::Review,
            Fact::EngineCall(_) => Purpose::Engine,
            Fact::CallLost(_) => intended_call(run, harness, entry.at)?,
            fact if is_failure(fact) && !has_just_lost_call(run) => {
                intended_call(run, harness, entry.at)?
            }
            _ => return None,
        };
        Some(Self {
            purpose,
            run,
            harness,
            entry,
        })
    }

    /// `path` is that of the outermost entry, which leads through any sub-agents.
    pub fn summary(&self, number: usize, path: &[u32]) -> CallSummary {
        let fact = &self.entry.fact;
        let answered = match fact {
            Fact::EngineCall(call) => call.error.is_none(),
            Fact::CallLost(_) => false,
            _ => !is_failure(fact),
        };
        CallSummary {
            call: number,
            purpose: self.purpose,
            agent: self.run.agent.clone(),
            path: path.to_vec(),
            at: self.entry.at,
            tokens: fact.usage().unwrap_or_default().tokens(),
            answered,
        }
    }
}

/// Lists the run's model calls, with those of its sub-agents.
pub fn list(run: &Run, harness: &Harness) -> Result<Vec<CallSummary>, IllegalEntry> {
    let mut replayed = Run::new(run.request.clone());
    let mut calls = Vec::new();
    for entry in &run.entries {
        if let Some(call) = Call::of(&replayed, harness, entry) {
            calls.push(call.summary(calls.len() + 1, &entry.path));
        }
        replayed.apply(entry.clone())?;
    }
    Ok(calls)
}

/// Whether `fact` says that the step at hand failed. It does not say which step that was.
fn is_failure(fact: &Fact) -> bool {
    match fact {
        Fact::Faulted { .. } | Fact::FellBack { .. } => true,
        Fact::Ended(ending) => matches!(
            ending.stop,
            Stop::Failed(_) | Stop::GraderFailed { .. } | Stop::Halted(Halt::ContextFull)
        ),
        _ => false,
    }
}

/// A call that was paid for and failed has two entries, and is counted at the first.
fn has_just_lost_call(run: &Run) -> bool {
    let last = run.entries.last();
    last.is_some_and(|entry| matches!(entry.fact, Fact::CallLost(_)))
}

/// Returns the model call that was the run's next step at the time `at`, if that step was one.
fn intended_call(run: &Run, harness: &Harness, at: Timestamp) -> Option<Purpose> {
    let Step::Do(action) = run.next(harness, at) else {
        return None;
    };
    match action {
        Action::CallModel { .. } => {
            let prompt = agent::prompt(run, harness);
            let limit = run.context_limit(harness);
            if limit.is_some_and(|limit| agent::context::is_near(limit, &prompt)) {
                Some(Purpose::Summary)
            } else {
                Some(Purpose::Turn)
            }
        }
        Action::CheckIntent => Some(Purpose::Intent),
        Action::DraftGoal => Some(Purpose::Goal),
        Action::Grade { rubric, .. } => {
            let attempt = run.attempts.last()?;
            let plan = grade::Plan::new(run, attempt, &attempt.diff, harness, rubric);
            plan.asks_judge().then_some(Purpose::Judge)
        }
        _ => None,
    }
}
