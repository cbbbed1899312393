//! A run as a fold over its journal entries, with no I/O.
//!
//! A live run and a resumed one go through the same [`Run::apply`], and [`Run::next`] names the step that
//! follows. Whatever is not in an entry does not survive a crash, and nothing here needs it to.

mod changes;
mod command;
mod dead_letter;
mod decide;
mod entry;
mod fold;
mod harness;
mod head;
mod health;
mod incidents;
mod outline;
mod repeats;
mod schedule;
mod spending;
mod step;
mod stop;
mod target;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

pub use changes::{Changes, File, Mode, as_text};
pub use command::CommandRecord;
pub use dead_letter::{Casualty, DeadLetter};
pub use decide::Experience;
pub use entry::{Ending, Entry, FORMAT, Fact, Grade, Outcome};
pub use harness::{Harness, Rubric};
pub use head::{Claim, Head, Record, RunRef};
pub use health::Health;
pub use incidents::{Incident, Incidents, Troubles};
pub use outline::Outline;
use repeats::Repeats;
pub use schedule::{Cursor, Firing, Owed};
pub use spending::{Day, Spent};
pub use step::{Action, NOTHING_TO_REPORT, Notice, Step};
pub use stop::{Halt, Status, Stop};
pub use target::{BRANCH_PREFIX, Fate, Pin, Pull, Push, Remote, Withheld};

use crate::controller::{self, best_index};
use crate::conversation::{Attachment, ToolCall, Turn, Usage};
use crate::event::{Request, Timestamp};
use crate::id::{HarnessId, RunId};
use crate::text::join;

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub request: Request,
    pub entries: Vec<Entry>,
    pub generation: u32,
    pub harness: Option<HarnessId>,
    pub earlier: Vec<Turn>,
    pub thread_pull: Option<Pull>,
    pub attachments: Vec<Attachment>,
    pub pin: Option<Pin>,
    pub changes: Changes,
    pub attempts: Vec<Attempt>,
    pub commands: Vec<CommandRecord>,
    pub trial: Option<Trial>,
    pub rebases: u32,
    /// The index of the entry at which the fallback model took over.
    pub fell_back_at: Option<usize>,
    /// The files as the current attempt found them.
    attempt_began_with: Changes,
    pub pushed: Option<Push>,
    pub proposed: Option<Pull>,
    pub withheld: Option<Withheld>,
    pub usage: Usage,
    /// Faults since the last step that worked.
    pub faults: u32,
    pub ending: Option<Ending>,
    /// What the model is told beside the request's own context.
    frame: Option<String>,
    /// Each with the call that met it. The same call can mend it.
    gaps: Vec<(String, String)>,
    phase: Phase,
    used: Allowance,
    wake_at: Option<Timestamp>,
    /// Attempts before this one were made on a commit that the branch has left behind.
    first_eligible: usize,
    /// Model calls in the current attempt.
    turn: u32,
    unusable_replies: u32,
    repeats: Repeats,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Attempt {
    pub answer: String,
    pub diff: String,
    pub grades: Vec<Grade>,
    /// `None` until every criterion has its grade.
    pub error: Option<f64>,
    #[serde(skip)]
    pub changes: Changes,
    /// The date of its commit.
    #[serde(skip)]
    pub at: Timestamp,
}

impl Attempt {
    fn new(answer: String, diff: String, changes: Changes, at: Timestamp) -> Self {
        Self { answer, diff, grades: Vec::new(), error: None, changes, at }
    }

    pub fn failed(&self) -> impl Iterator<Item = &Grade> {
        self.grades.iter().filter(|grade| matches!(grade.outcome, Outcome::Failed | Outcome::NotReached))
    }
}

/// An attempt that is waiting for GitHub's checks.
#[derive(Clone, Debug)]
pub struct Trial {
    pub push: Push,
    pub since: Timestamp,
    pub last_seen: Option<String>,
}

#[derive(Clone, Debug)]
enum Phase {
    Queued,
    Authorizing,
    Screening,
    Admitting,
    Thinking,
    /// Every call gets a result before anything else happens, or the vendor refuses the conversation.
    Calling {
        calls: VecDeque<ToolCall>,
        state: Calls,
        then: Box<Phase>,
    },
    Warning(Notice),
    Answering(String),
    Grading {
        tries: u32,
        problem: Option<String>,
    },
    Deciding,
    /// The controller wants another attempt.
    Continuing,
    GivingUp(controller::Outcome),
    Pushing(Stop),
    Proposing(Stop, Push),
    Stopping(Stop),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Calls {
    Ready,
    /// The first has begun.
    Begun,
    Refused,
}

impl Calls {
    fn settled(self) -> Self {
        if self == Self::Begun { Self::Ready } else { self }
    }
}

impl Phase {
    /// With no call under way.
    fn settled(self) -> Self {
        match self {
            Self::Calling { calls, state, then } => Self::Calling { calls, state: state.settled(), then },
            phase => phase,
        }
    }
}

/// What this generation has used of the run's limits.
#[derive(Clone, Copy, Debug, Default)]
struct Allowance {
    steps: u32,
    spent: Spent,
    time: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("entry {index} of run {run} cannot follow the entries before it")]
pub struct IllegalEntry {
    run: RunId,
    index: usize,
}

impl Run {
    pub fn new(request: Request) -> Self {
        Self {
            id: request.run_id(),
            request,
            entries: Vec::new(),
            generation: 0,
            harness: None,
            earlier: Vec::new(),
            thread_pull: None,
            attachments: Vec::new(),
            pin: None,
            commands: Vec::new(),
            trial: None,
            rebases: 0,
            fell_back_at: None,
            attempt_began_with: Changes::new(),
            pushed: None,
            proposed: None,
            withheld: None,
            changes: Changes::new(),
            attempts: Vec::new(),
            usage: Usage::default(),
            faults: 0,
            ending: None,
            frame: None,
            gaps: Vec::new(),
            phase: Phase::Queued,
            used: Allowance::default(),
            wake_at: None,
            first_eligible: 0,
            turn: 0,
            unusable_replies: 0,
            repeats: Repeats::default(),
        }
    }

    /// Folds those of a thread's entries that belong to `request`.
    pub fn fold<'a>(
        request: Request,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Result<Self, IllegalEntry> {
        let mut run = Self::new(request);
        let id = run.id.clone();
        entries.into_iter().filter(|entry| entry.run == id).try_for_each(|entry| run.apply(entry.clone()))?;
        Ok(run)
    }

    /// Applies a new fact, and returns the entry to store.
    pub fn record(&mut self, fact: Fact, at: Timestamp, took: Duration) -> Result<Entry, IllegalEntry> {
        let attempts = self.attempts.len() as u32;
        let path = match (&fact, &self.phase) {
            (Fact::Decided(_) | Fact::Ended(_) | Fact::Reopened { .. }, _)
            | (_, Phase::Pushing(_) | Phase::Proposing(..))
            | (
                _,
                Phase::Queued
                | Phase::Authorizing
                | Phase::Screening
                | Phase::Admitting
                | Phase::Stopping(_)
                | Phase::GivingUp(_),
            ) => vec![],
            (_, Phase::Thinking) => vec![attempts + 1, self.turn + 1],
            (_, Phase::Calling { .. } | Phase::Warning(_)) => vec![attempts + 1, self.turn],
            (_, Phase::Answering(_)) => vec![attempts + 1],
            (_, Phase::Grading { .. } | Phase::Deciding | Phase::Continuing) => vec![attempts],
        };
        let entry =
            Entry { v: FORMAT, run: self.id.clone(), path, at, took_ms: took.as_millis() as u64, fact };
        self.apply(entry.clone())?;
        Ok(entry)
    }

    /// The request as a model reads it.
    pub fn task(&self) -> String {
        match join(self.request.context.iter().chain(&self.frame), "\n\n") {
            context if context.is_empty() => self.request.text.clone(),
            context => format!("{}\n\n<context>\n{context}\n</context>", self.request.text),
        }
    }

    /// What its tools could not read.
    pub fn gaps(&self) -> BTreeSet<&str> {
        self.gaps.iter().map(|(_, gap)| gap.as_str()).collect()
    }

    pub fn status(&self) -> Status {
        match (&self.ending, self.entries.last().map(|entry| &entry.fact)) {
            (Some(ending), _) => ending.status,
            (None, None | Some(Fact::Reopened { .. })) => Status::Queued,
            (None, Some(Fact::Faulted { .. } | Fact::Waiting { .. })) => Status::Waiting,
            (None, Some(_)) => Status::Running,
        }
    }

    /// Whether nobody has yet confirmed that the author may ask.
    pub fn is_unvetted(&self) -> bool {
        matches!(self.phase, Phase::Queued | Phase::Authorizing)
    }

    /// Whether the last entry settled that this is a request to work on.
    pub fn was_just_taken(&self) -> bool {
        let last = self.entries.last().map(|entry| &entry.fact);
        matches!((&self.phase, last), (Phase::Thinking, Some(Fact::Admitted | Fact::Screened { .. })))
    }

    /// One number for each graded attempt.
    pub fn errors(&self) -> Vec<f64> {
        self.attempts.iter().map_while(|attempt| attempt.error).collect()
    }

    /// Of the graded attempts on the commit that the run is pinned to.
    pub fn best_index(&self) -> Option<usize> {
        best_index(self.errors().get(self.first_eligible..)?).map(|index| self.first_eligible + index)
    }

    /// The attempt to answer with. One that was not graded never displaces one that was.
    pub fn best(&self) -> Option<&Attempt> {
        self.attempts.get(self.best_index().unwrap_or(self.first_eligible))
    }

    /// The open pull request whose head the run works on.
    pub fn pinned_pull(&self) -> Option<&Pull> {
        self.pin.as_ref()?.remote.as_ref()?.pull.as_ref()
    }
}

#[cfg(test)]
mod tests;
