//! A run as a fold over its journal entries, with no I/O.
//!
//! A live run and a resumed one go through the same [`Run::apply`], and [`Run::next`] names the step that
//! follows. Whatever is not in an entry does not survive a crash, and nothing here needs it to.

mod dead_letter;
mod entry;
mod harness;
mod head;
mod repeats;
mod step;
mod stop;

use std::collections::VecDeque;
use std::time::Duration;

pub use dead_letter::{Casualty, DeadLetter};
pub use entry::{Change, Changes, Ending, Entry, FORMAT, Fact, Grade};
pub use harness::{Harness, Judge};
pub use head::{Claim, Head, Record, RunRef};
use repeats::Repeats;
pub use step::{Action, Notice, Step};
pub use stop::{Halt, Status, Stop};

use crate::controller::best_index;
use crate::conversation::{Finish, Reply, ToolCall, ToolResult, Turn, Usage};
use crate::event::{Request, Timestamp};
use crate::id::{HarnessId, RunId};

const UNUSABLE_REPLIES: u32 = 3;
const VERDICT_TRIES: u32 = 3;

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub request: Request,
    pub entries: Vec<Entry>,
    pub generation: u32,
    pub harness: Option<HarnessId>,
    pub earlier: Vec<Turn>,
    pub commit: Option<String>,
    pub changes: Changes,
    pub attempts: Vec<Attempt>,
    pub usage: Usage,
    /// Faults since the last step that worked.
    pub faults: u32,
    pub ending: Option<Ending>,
    phase: Phase,
    used: Allowance,
    retry_at: Option<Timestamp>,
    /// Model calls in the current attempt.
    turn: u32,
    unusable_replies: u32,
    repeats: Repeats,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Attempt {
    pub answer: String,
    pub diff: String,
    pub grades: Option<Vec<Grade>>,
}

impl Attempt {
    pub fn failed(&self) -> impl Iterator<Item = &Grade> {
        self.grades.iter().flatten().filter(|grade| !grade.pass)
    }

    fn error(&self) -> Option<f64> {
        self.grades.as_ref().map(|_| self.failed().count() as f64)
    }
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
        runnable: bool,
        then: Box<Phase>,
    },
    Warning(Notice),
    Answering(String),
    Grading {
        tries: u32,
        problem: Option<String>,
    },
    Deciding,
    Stopping(Stop),
}

/// What this generation has used of the run's limits.
#[derive(Clone, Copy, Debug, Default)]
struct Allowance {
    steps: u32,
    tokens: u64,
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
            commit: None,
            changes: Changes::new(),
            attempts: Vec::new(),
            usage: Usage::default(),
            faults: 0,
            ending: None,
            phase: Phase::Queued,
            used: Allowance::default(),
            retry_at: None,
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
            (Fact::Ended(_) | Fact::Reopened { .. }, _)
            | (
                _,
                Phase::Queued | Phase::Authorizing | Phase::Screening | Phase::Admitting | Phase::Stopping(_),
            ) => vec![],
            (_, Phase::Thinking) => vec![attempts + 1, self.turn + 1],
            (_, Phase::Calling { .. } | Phase::Warning(_)) => vec![attempts + 1, self.turn],
            (_, Phase::Answering(_)) => vec![attempts + 1],
            (_, Phase::Grading { .. } | Phase::Deciding) => vec![attempts],
        };
        let entry =
            Entry { v: FORMAT, run: self.id.clone(), path, at, took_ms: took.as_millis() as u64, fact };
        self.apply(entry.clone())?;
        Ok(entry)
    }

    pub fn apply(&mut self, entry: Entry) -> Result<(), IllegalEntry> {
        self.phase = self
            .advance(&entry.fact)
            .ok_or_else(|| IllegalEntry { run: self.id.clone(), index: self.entries.len() })?;
        (self.faults, self.retry_at) = match entry.fact {
            Fact::Faulted { retry_at, .. } => (self.faults + 1, Some(retry_at)),
            _ => (0, None),
        };
        if let Some(usage) = entry.fact.usage() {
            self.usage += usage;
            self.used.tokens = self.used.tokens.saturating_add(usage.tokens());
        }
        self.used.time += entry.took();
        self.entries.push(entry);
        Ok(())
    }

    /// The phase that `fact` leads to, or `None` if it cannot happen now.
    fn advance(&mut self, fact: &Fact) -> Option<Phase> {
        if self.ending.is_some() != matches!(fact, Fact::Reopened { .. }) {
            return None;
        }
        Some(match (fact, self.phase.clone()) {
            (Fact::Started { harness, earlier }, Phase::Queued) => {
                (self.harness, self.earlier) = (Some(harness.clone()), earlier.clone());
                Phase::Authorizing
            }
            (Fact::Authorized, Phase::Authorizing) => Phase::Admitting,
            (Fact::Admitted, Phase::Admitting) if self.request.intent.is_some() => Phase::Screening,
            (Fact::Admitted, Phase::Admitting)
            | (Fact::Screened { is_request: true, .. }, Phase::Screening) => Phase::Thinking,
            (Fact::Screened { reason, .. }, Phase::Screening) => {
                Phase::Stopping(Stop::NotARequest { reason: reason.clone() })
            }

            (Fact::Pinned { commit }, phase) if self.commit.is_none() => {
                self.commit = Some(commit.clone());
                phase
            }
            (Fact::Replied(reply), Phase::Thinking) => self.after_reply(reply),
            (Fact::ToolReturned { result, change }, Phase::Calling { mut calls, runnable, then }) => {
                let call = calls.pop_front()?;
                let then = self.after_result(&call, result, change.as_ref(), *then);
                if calls.is_empty() { then } else { Phase::Calling { calls, runnable, then: Box::new(then) } }
            }
            (Fact::Told { .. }, Phase::Warning(_)) => Phase::Thinking,
            (Fact::Told { .. }, Phase::Deciding) => {
                (self.turn, self.repeats) = (0, Repeats::default());
                Phase::Thinking
            }
            (Fact::Attempted { diff }, Phase::Answering(answer)) => {
                self.attempts.push(Attempt { answer, diff: diff.clone(), grades: None });
                Phase::Grading { tries: 0, problem: None }
            }
            (Fact::Graded { grades, .. }, Phase::Grading { .. }) => {
                self.attempts.last_mut()?.grades = Some(grades.clone());
                Phase::Deciding
            }
            (Fact::Misgraded { problem, .. }, Phase::Grading { tries, .. }) if tries + 1 < VERDICT_TRIES => {
                Phase::Grading { tries: tries + 1, problem: Some(problem.clone()) }
            }
            (Fact::Misgraded { problem, .. }, Phase::Grading { .. }) => {
                Phase::Stopping(Stop::GraderFailed { problem: problem.clone() })
            }
            (Fact::Faulted { .. }, phase) => phase,
            (Fact::Ended(ending), phase) => {
                self.ending = Some(ending.clone());
                phase
            }
            (Fact::Reopened { .. }, phase) => {
                self.generation += 1;
                (self.ending, self.used, self.unusable_replies) = (None, Allowance::default(), 0);
                self.repeats = Repeats::default();
                match phase {
                    Phase::Stopping(_) => Phase::Warning(Notice::Resumed),
                    phase => phase,
                }
            }
            _ => return None,
        })
    }

    fn after_reply(&mut self, reply: &Reply) -> Phase {
        self.turn += 1;
        self.used.steps += 1;
        let is_empty = reply.calls.is_empty() && reply.text.trim().is_empty();
        let flaw = match reply.finish {
            Finish::CutOff => Some(Notice::CutOff),
            Finish::Complete if is_empty => Some(Notice::Empty),
            Finish::Complete | Finish::Declined | Finish::Paused => None,
        };
        self.unusable_replies = if flaw.is_some() { self.unusable_replies + 1 } else { 0 };
        let then = match flaw {
            _ if reply.finish == Finish::Declined => Phase::Stopping(Stop::Halted(Halt::ModelDeclined)),
            _ if self.unusable_replies >= UNUSABLE_REPLIES => {
                Phase::Stopping(Stop::Halted(Halt::UnusableReplies))
            }
            _ if reply.finish == Finish::Paused || !reply.calls.is_empty() => Phase::Thinking,
            Some(notice) => Phase::Warning(notice),
            None => Phase::Answering(reply.text.trim().to_owned()),
        };
        if reply.calls.is_empty() {
            return then;
        }
        let runnable = matches!(reply.finish, Finish::Complete | Finish::Paused);
        Phase::Calling { calls: reply.calls.iter().cloned().collect(), runnable, then: Box::new(then) }
    }

    fn after_result(
        &mut self,
        call: &ToolCall,
        result: &ToolResult,
        change: Option<&Change>,
        then: Phase,
    ) -> Phase {
        if let Some(Change { path, content }) = change {
            self.changes.insert(path.clone(), content.clone());
        }
        let tool = call.name.clone();
        match (self.repeats.note(self.turn, call, result, change.is_some()), then) {
            (_, then @ Phase::Stopping(_)) | (..repeats::WARN_AT, then) => then,
            (repeats::WARN_AT, _) => Phase::Warning(Notice::Repeating { tool }),
            _ => Phase::Stopping(Stop::Halted(Halt::RepeatedCall { tool })),
        }
    }

    pub fn status(&self) -> Status {
        match (&self.ending, self.entries.last().map(|entry| &entry.fact)) {
            (Some(ending), _) => ending.status,
            (None, None | Some(Fact::Reopened { .. })) => Status::Queued,
            (None, Some(Fact::Faulted { .. })) => Status::Waiting,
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
        self.attempts.iter().map_while(Attempt::error).collect()
    }

    /// The attempt to answer with. One that was not graded never displaces one that was.
    pub fn best(&self) -> Option<&Attempt> {
        self.attempts.get(best_index(&self.errors()).unwrap_or(0))
    }
}

#[cfg(test)]
mod tests;
