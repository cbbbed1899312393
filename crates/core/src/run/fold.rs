//! How entries change a run. This file checks and counts each entry, and routes its fact to the fact's subject.
//!
//! A plain run goes through these phases, each left by the fact after it: `Queued` (`Started`), `Authorizing`
//! (`Authorized`), `Admitting` (`Admitted`), `Thinking` (`DiscussionRead`, then `Replied`), `Answering` (`Attempted`) and `Grading`, where a
//! run with no rubric ends at once. A reply with tool calls leads through `Calling`, and back to `Thinking`.
//!
//! A subject's `fold_…` function gets the current phase and returns the next one. It returns `None` for a fact
//! that cannot happen in that phase.

use std::time::Duration;

use super::journal::Differences;
use super::{Entry, FIRST_FORMAT, Fact, Phase, Run};
use crate::event::{Request, Timestamp};
use crate::id::RunId;

#[derive(Debug, thiserror::Error)]
#[error("entry {index} of run {run} cannot follow the entries before it")]
pub struct IllegalEntry {
    run: RunId,
    index: usize,
}

impl Run {
    /// Rebuilds the run of `request` from its thread's entries, which may include those of other runs.
    pub fn fold<'a>(
        request: Request,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Result<Self, IllegalEntry> {
        let mut run = Self::new(request);
        let own = Vec::from_iter(entries.into_iter().filter(|entry| entry.run == run.id));
        let last_salvage = own
            .iter()
            .rposition(|entry| matches!(entry.fact, Fact::Salvaged { .. }));
        for entry in &own[last_salvage.unwrap_or(0)..] {
            run.apply((*entry).clone())?;
        }
        Ok(run)
    }

    /// Applies a new fact of the descendant at `lineage`, and returns the entry to store.
    pub fn record(
        &mut self,
        lineage: &[usize],
        fact: Fact,
        at: Timestamp,
        took: Duration,
    ) -> Result<Entry, IllegalEntry> {
        let entry = self.nested_entry(lineage, fact, at, took);
        self.apply(entry.clone())?;
        Ok(entry)
    }

    pub fn apply(&mut self, entry: Entry) -> Result<(), IllegalEntry> {
        if let Fact::Salvaged { .. } = entry.fact {
            *self = Self::new(self.request.clone());
        }
        let charge = self.charge_for(&entry);
        let whole = entry.with_whole_files(&self.changes);
        let phase = whole.and_then(|whole| self.advance(&whole));
        self.phase = phase.ok_or_else(|| self.illegal_entry())?;
        self.reviewing.note_files(&self.changes);
        self.faults = match entry.fact {
            Fact::Faulted { .. } => self.faults + 1,
            // A command that cannot start is announced again at each try, and a call can be lost at each. Neither is progress.
            Fact::CallBegan | Fact::CallLost(_) => self.faults,
            // An engine that fails at each try can get some way each time.
            _ if entry.fact.is_engine_at_work() => self.faults,
            _ => 0,
        };
        self.wake_at = match entry.fact {
            Fact::Faulted { retry_at, .. } => Some(retry_at),
            Fact::Waiting { until, .. } => Some(until),
            _ => None,
        };
        if let Some(usage) = entry.fact.usage() {
            self.usage += usage;
        }
        if let Some(charge) = charge {
            self.add_charge(charge);
        }
        self.consumed.add(&entry);
        self.entries.push(entry);
        Ok(())
    }

    /// The run's entries with every changed file whole, for readers that cannot apply a difference.
    pub fn entries_with_whole_files(&self) -> Result<Vec<Entry>, IllegalEntry> {
        let mut replayed = Self::new(self.request.clone());
        for entry in &self.entries {
            let whole = replayed.made_whole(entry);
            let whole = whole.ok_or_else(|| replayed.illegal_entry())?;
            replayed.apply(whole)?;
        }
        Ok(replayed.entries)
    }

    fn made_whole(&self, entry: &Entry) -> Option<Entry> {
        let mut whole = entry.with_whole_files(&self.changes)?.into_owned();
        whole.v = FIRST_FORMAT;
        if let Fact::InSubagent { child, entry } = &mut whole.fact {
            **entry = self.subagents.runs.get(*child)?.made_whole(entry)?;
        }
        Some(whole)
    }

    fn illegal_entry(&self) -> IllegalEntry {
        IllegalEntry {
            run: self.id.clone(),
            index: self.entries.len(),
        }
    }

    /// Returns the phase that an entry leads to, or `None` if the entry cannot happen now.
    fn advance(&mut self, Entry { fact, at, .. }: &Entry) -> Option<Phase> {
        // A run that has ended can only be reopened, and no other run can be.
        let is_reopening = matches!(fact, Fact::Reopened { .. });
        if self.ending.is_some() != is_reopening {
            return None;
        }
        let phase = self.phase.clone();
        match fact {
            Fact::Started { .. }
            | Fact::Salvaged { .. }
            | Fact::Authorized
            | Fact::AuthorizedWithContext { .. }
            | Fact::AuthorizedForReview { .. }
            | Fact::Admitted
            | Fact::DiscussionRead(_)
            | Fact::IntentChecked { .. } => self.fold_start(fact, phase),
            Fact::Drafted { .. } | Fact::GoalSet(_) => self.fold_goal(fact, phase),
            Fact::RepositoryChosen(_) | Fact::Pinned(_) => self.fold_repository(fact, phase),
            Fact::Attached(_)
            | Fact::ContextGathered { .. }
            | Fact::Steered { .. }
            | Fact::Compacted { .. }
            | Fact::Told { .. } => self.fold_context(fact, phase),
            Fact::Replied(_) | Fact::EngineRan { .. } | Fact::FellBack { .. } => {
                self.fold_model(fact, phase)
            }
            Fact::EngineCallBegan { .. } | Fact::EngineCall(_) | Fact::EngineUpdate(_) => {
                self.fold_engine(fact, phase)
            }
            Fact::CallBegan | Fact::ToolReturned { .. } => self.fold_call(fact, phase),
            Fact::Spawned(_) | Fact::InSubagent { .. } => self.fold_subagent(fact, phase),
            Fact::Hooked { point, ruling } => Some(self.fold_hooks(*point, ruling, phase)),
            Fact::Asked(_) | Fact::Answered { .. } => self.fold_question(fact, phase),
            Fact::Attempted { .. } | Fact::ControllerDecided(_) => {
                self.fold_attempt(fact, *at, phase)
            }
            Fact::Voted { .. } | Fact::Graded { .. } | Fact::VerdictUnreadable { .. } => {
                self.fold_grading(fact, phase)
            }
            Fact::PushedForChecks(_)
            | Fact::Waiting { .. }
            | Fact::PublishingDecided(_)
            | Fact::Rebased { .. }
            | Fact::Pushed(_)
            | Fact::Withheld(_)
            | Fact::Proposed(_) => self.fold_publishing(fact, *at, phase),
            Fact::Reviewed { .. } => self.fold_review(fact, phase),
            Fact::CallLost(_) => Some(phase),
            // A fault comes before a command starts, so the command can be tried again.
            Fact::Faulted { .. } => Some(phase.with_no_call_begun()),
            Fact::Ended(ending) => Some(self.fold_ending(ending, phase)),
            Fact::Reopened { .. } => Some(self.fold_reopening(phase)),
        }
    }

    /// Wraps a descendant's fact in one entry for each of its ancestors.
    fn nested_entry(&self, lineage: &[usize], fact: Fact, at: Timestamp, took: Duration) -> Entry {
        let &[child, ref rest @ ..] = lineage else {
            let entry = self.entry(fact, at, took);
            return entry.with_differences_from(&self.changes);
        };
        let inner = self.subagents.runs[child].nested_entry(rest, fact, at, took);
        let path_below = [&[child as u32 + 1], &inner.path[..]].concat();
        let format = inner.v;
        let entry = Box::new(inner);
        let mut outer = self.entry(Fact::InSubagent { child, entry }, at, took);
        outer.v = format;
        outer.path.extend(path_below);
        outer
    }

    fn entry(&self, fact: Fact, at: Timestamp, took: Duration) -> Entry {
        Entry {
            v: FIRST_FORMAT,
            run: self.id.clone(),
            path: self.path_of(&fact),
            at,
            took_ms: took.as_millis() as u64,
            fact,
            differences: Differences::new(),
        }
    }

    fn path_of(&self, fact: &Fact) -> Vec<u32> {
        if let Fact::PublishingDecided(_) | Fact::Ended(_) | Fact::Reopened { .. } = fact {
            return Vec::new();
        }
        let attempts = self.attempts.len() as u32;
        let turns = self.current_attempt.turns;
        match self.phase {
            Phase::Thinking => vec![attempts + 1, turns + 1],
            Phase::Calling(_) | Phase::Warning(_) => vec![attempts + 1, turns],
            Phase::Answering(_) => vec![attempts + 1],
            Phase::Grading { .. } | Phase::Deciding | Phase::Continuing => vec![attempts],
            Phase::Queued
            | Phase::Authorizing
            | Phase::Admitting
            | Phase::CheckingIntent
            | Phase::GivingUp(_)
            | Phase::Pushing(_)
            | Phase::Proposing(..)
            | Phase::Stopping(_) => Vec::new(),
        }
    }
}
