//! What a run leaves behind outside its own journal.
//!
//! Effects are stored in the record that ends the run, and are applied only once that record is. Any of them can be
//! applied twice, or late by a worker that froze, so each carries what it takes to tell that it is stale.

use serde::{Deserialize, Serialize};

use crate::event::{RepoName, Signal, SignalKind, Timestamp};
use crate::id::{RunId, ThreadKey};
use crate::run::{Fact, Memory, OwnPull, Run, Sample, Status, Stop};

/// Who reopens a repeat. It is stored, and is all that tells this from an operator's retry, so it must not change.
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
    /// Moves a schedule's last success forward.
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
    /// The run opened a pull request, which is looked after from now on.
    WatchPull(Box<OwnPull>),
    /// The run added the commit `head` to a pull request of ours.
    NotePush {
        repo: RepoName,
        number: u64,
        head: String,
        at: Timestamp,
    },
}

/// A `STATE.md`. Older stores hold it as a list, so the order of its fields must not change.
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
        let Some(ending) = &self.ending else {
            return Vec::new();
        };
        if self.request.is_dry || self.request.is_trial() {
            return Vec::new();
        }
        let health = Sample::of(&ending.stop, ending.status, self.is_manual_retry(), now);
        let mut effects = Vec::from_iter(health.map(Effect::UpdateHealth));
        effects.extend(self.effect_on_pull(now));
        match &ending.stop {
            Stop::Repeat { of, is_own, .. } if !is_own => effects.push(Effect::AwaitAnswer {
                first: of.clone(),
                repeat: self.as_repeat(request),
            }),
            _ if self.has_answered() => effects.extend(self.effects_of_answer(request)),
            _ if ending.status == Status::Ignored => {}
            _ => effects.push(Effect::ResumeRepeats {
                of: self.id.clone(),
            }),
        }
        // A run that passed at once has nothing to teach, and a dead one may yet be retried.
        if let Some(errors) = self.trajectory()
            && errors[0] > 0.0
            && ending.status.has_answer()
        {
            let run = self.id.clone();
            effects.push(Effect::Learn { run, errors });
        }
        effects
    }

    fn effect_on_pull(&self, now: Timestamp) -> Option<Effect> {
        let pull = self.publishing.proposed.as_ref()?;
        let head = &self.publishing.pushed.as_ref()?.commit;
        if self.pinned_pull().is_none() {
            let opened = OwnPull::opened_by(self, pull, head, now);
            return Some(Effect::WatchPull(Box::new(opened)));
        }
        pull.is_ours().then(|| Effect::NotePush {
            repo: pull.repo.clone(),
            number: pull.number,
            head: head.clone(),
            at: now,
        })
    }

    /// Notes such as "already reported" are true only if people got the answer that goes with them.
    fn effects_of_answer(&self, request: u64) -> Vec<Effect> {
        let mut effects = Vec::from_iter(self.memory_writes().into_iter().map(Effect::Remember));
        if let Some(text) = &self.memory.state_file {
            effects.push(Effect::SaveNotes {
                owner: self.request.notes_owner(),
                notes: Notes {
                    text: text.clone(),
                    is_tainted: self.memory.is_tainted,
                    version: NotesVersion {
                        request,
                        generation: self.generation,
                    },
                },
            });
        }
        if let Some(tick) = self.request.origin.tick()
            && matches!(self.status(), Status::Passed | Status::Done)
        {
            effects.push(Effect::NoteSuccess {
                schedule: tick.name.clone(),
                due: tick.due,
            });
        }
        effects
    }

    /// Whether an operator last reopened the run. Such a run goes ahead of a pause, and may lift it.
    pub fn is_manual_retry(&self) -> bool {
        let last_reopener = self.facts().rev().find_map(|fact| match fact {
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
