//! What a run leaves behind outside its own journal.
//!
//! Effects are stored in the record that ends the run, and are applied only once that record is. Any of them can be
//! applied twice, or late by a worker that froze, so each carries what it takes to tell that it is stale.

use serde::{Deserialize, Serialize};

use super::{BRANCH_PREFIX, Fact, Memory, Phase, Run, Sample, Status, Stop};
use crate::event::{Repository, Signal, SignalKind, Timestamp};
use crate::id::{RunId, ThreadKey};

const RESUMED_BY: &str = "ratchetd, since the run that it repeated gave no answer";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Replaces the `STATE.md` of a thread or a schedule, unless a later request has.
    SaveNotes {
        owner: String,
        notes: Notes,
    },
    Remember(Memory),
    /// Counts toward pausing the agent, or against it.
    UpdateHealth(Sample),
    NoteSuccess {
        schedule: String,
        due: Timestamp,
    },
    /// Teaches the controller how the errors of the attempts went.
    Learn {
        run: RunId,
        errors: Vec<f64>,
    },
    /// The run's requester was pointed to the run `first` for an answer.
    AwaitAnswer {
        first: RunId,
        repeat: Repeat,
    },
    /// The run gave no answer, so those that were pointed to it must give their own.
    ResumeRepeats {
        of: RunId,
    },
}

/// A `STATE.md`. One that is stored as a list has its fields in this order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    pub text: String,
    /// Its writer had read an outsider's text.
    pub is_tainted: bool,
    #[serde(default)]
    pub version: NotesVersion,
}

/// Orders the writers of a `STATE.md` without a clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct NotesVersion {
    /// The sequence of the writer's request in the inbox.
    request: u64,
    generation: u32,
}

/// A run that ended as a repeat of another, with the signal that makes it go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repeat {
    pub thread: ThreadKey,
    pub resume: Signal,
}

impl Run {
    /// The effects of a run that has ended. `request` is the sequence of its request in the inbox.
    pub fn effects(&self, request: u64, now: Timestamp) -> Vec<Effect> {
        let is_real = !self.request.is_dry && !self.request.is_trial();
        let Some(ending) = self.ending.as_ref().filter(|_| is_real) else {
            return Vec::new();
        };
        let health = Sample::of(&ending.stop, ending.status, self.is_operators_retry(), now);
        let mut effects = Vec::from_iter(health.map(Effect::UpdateHealth));
        if let Stop::Repeat {
            of, is_own: false, ..
        } = &ending.stop
        {
            effects.push(Effect::AwaitAnswer {
                first: of.clone(),
                repeat: self.as_repeat(request),
            });
        } else if !self.has_answered() {
            let is_given_up = ending.status != Status::Ignored;
            effects.extend(is_given_up.then(|| Effect::ResumeRepeats {
                of: self.id.clone(),
            }));
        } else {
            effects.extend(self.effects_of_answer(request));
        }
        // A run that passed at once has nothing to teach, and a dead one may yet be retried.
        let errors = self.trajectory().filter(|errors| errors[0] > 0.0);
        if let Some(errors) = errors.filter(|_| ending.status.has_answer()) {
            let run = self.id.clone();
            effects.push(Effect::Learn { run, errors });
        }
        effects
    }

    /// Notes such as "already reported" are true only if people got the answer that goes with them.
    fn effects_of_answer(&self, request: u64) -> Vec<Effect> {
        let mut effects = Vec::from_iter(self.memory_writes().into_iter().map(Effect::Remember));
        if let Some(text) = &self.state {
            let generation = self.generation;
            let version = NotesVersion {
                request,
                generation,
            };
            effects.push(Effect::SaveNotes {
                owner: self.request.notes_owner(),
                notes: Notes {
                    text: text.clone(),
                    is_tainted: self.is_tainted,
                    version,
                },
            });
        }
        let has_succeeded = matches!(self.status(), Status::Passed | Status::Done);
        if let Some(tick) = self.request.origin.tick().filter(|_| has_succeeded) {
            effects.push(Effect::NoteSuccess {
                schedule: tick.name.clone(),
                due: tick.due,
            });
        }
        effects
    }

    /// Whether it has ended with an answer that was not held back.
    pub fn has_answered(&self) -> bool {
        self.status().has_answer() && self.rejection().is_none()
    }

    /// What it has asked to remember, with what those of its sub-agents that answered have. Oldest first.
    pub fn memory_writes(&self) -> Vec<Memory> {
        let answered = self.children.iter().filter(|child| child.has_answered());
        let mut writes: Vec<Memory> = answered.flat_map(Self::memory_writes).collect();
        writes.extend_from_slice(&self.remembered);
        writes.sort_by_key(|write| write.at);
        writes
    }

    /// Whether an operator last reopened it. Such a run goes ahead of a pause, and may lift it.
    pub fn is_operators_retry(&self) -> bool {
        let last_reopener = self
            .entries
            .iter()
            .rev()
            .find_map(|entry| match &entry.fact {
                Fact::Reopened { by } => Some(by),
                _ => None,
            });
        last_reopener.is_some_and(|by| by != RESUMED_BY)
    }

    fn as_repeat(&self, request: u64) -> Repeat {
        Repeat {
            thread: self.request.thread.key(),
            resume: Signal {
                run: self.id.clone(),
                request,
                generation: self.generation,
                kind: SignalKind::Retry,
                by: RESUMED_BY.to_owned(),
            },
        }
    }

    /// The branch on which CI checks the current attempt.
    pub fn checks_branch(&self) -> String {
        format!("{BRANCH_PREFIX}checks/{}-{}", self.id, self.attempts.len())
    }

    /// The branches for CI that may be left if the run ends now. A push can land before it is recorded, so every
    /// change that is being graded counts.
    pub fn open_checks_branches(&self) -> Vec<(Repository, String)> {
        let open_children = self.open_children().map(|(_, child)| child);
        let mut branches: Vec<_> = open_children.flat_map(Self::open_checks_branches).collect();
        let remote = self.pin.as_ref().and_then(|pin| pin.remote.as_ref());
        let is_grading = matches!(self.phase, Phase::Grading { .. });
        let has_change = self.attempts.last().is_some_and(|it| !it.diff.is_empty());
        let may_have_pushed =
            self.trial.is_some() || (is_grading && has_change && !self.request.is_dry);
        if let Some(remote) = remote.filter(|_| may_have_pushed) {
            let named = self.request.origin.repository();
            let repo = named.filter(|repo| repo.name == remote.repo).cloned();
            let repo = repo.unwrap_or_else(|| Repository::named(&remote.repo));
            branches.push((repo, self.checks_branch()));
        }
        branches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_that_were_stored_without_a_version_are_the_oldest() {
        let stored: Notes = serde_json::from_str(r#"["Told them.", true]"#).unwrap();
        let expected = Notes {
            text: "Told them.".to_owned(),
            is_tainted: true,
            version: NotesVersion::default(),
        };
        assert_eq!(stored, expected);
    }
}
