//! Which model does each job, when the fallback model takes over, and what a model's reply leads to.

use serde::{Deserialize, Serialize};

use super::phase::{CallState, PendingCalls};
use super::{Fact, Halt, Notice, Phase, Run, Stop};
use crate::conversation::{Finish, Reply};
use crate::harness::{Harness, ModelSettings, Point};

const FAULTS_BEFORE_FALLBACK: u32 = 2;
const MAX_UNUSABLE_REPLIES: u32 = 3;

#[derive(Clone, Debug, Default)]
pub(super) struct ModelState {
    /// The index of the entry at which the fallback model took over.
    pub fell_back_at: Option<usize>,
    /// How many replies in a row were empty or cut off.
    pub unusable_replies: u32,
}

/// The state of the agent's own model, which decides where the fallback stands in for it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Availability {
    Up,
    /// It keeps failing, and still holds the conversation.
    Failing,
    /// The fallback has taken the conversation over.
    Replaced,
}

impl Availability {
    pub fn model(self, harness: &Harness) -> Option<&ModelSettings> {
        match &harness.fallback {
            Some(fallback) if self == Self::Replaced => Some(fallback),
            _ => harness.model.as_ref(),
        }
    }

    pub fn intent_model(self, harness: &Harness) -> Option<&ModelSettings> {
        Some(self.model_or_fallback(harness.model.as_ref()?, harness))
    }

    pub fn judge(self, harness: &Harness) -> Option<&ModelSettings> {
        let rubric = harness.rubric.as_ref();
        let configured = rubric.and_then(|rubric| rubric.judge_model.as_ref());
        let judge = configured.or(harness.model.as_ref())?;
        Some(self.model_or_fallback(judge, harness))
    }

    /// Returns `wanted`, unless that is the agent's model and is down. This suits only a single question, which has
    /// no conversation that would have to start again.
    fn model_or_fallback<'h>(
        self,
        wanted: &'h ModelSettings,
        harness: &'h Harness,
    ) -> &'h ModelSettings {
        let is_agents_model = harness.model.iter().any(|own| own.alias == wanted.alias);
        match &harness.fallback {
            Some(fallback) if is_agents_model && self != Self::Up => fallback,
            _ => wanted,
        }
    }
}

impl Run {
    /// The model that holds the agent's conversation.
    pub fn model<'h>(&self, harness: &'h Harness) -> Option<&'h ModelSettings> {
        self.availability().model(harness)
    }

    /// The model that checks a message's intent and drafts a goal.
    pub fn intent_model<'h>(&self, harness: &'h Harness) -> Option<&'h ModelSettings> {
        self.availability().intent_model(harness)
    }

    pub fn judge<'h>(&self, harness: &'h Harness) -> Option<&'h ModelSettings> {
        self.availability().judge(harness)
    }

    pub(super) fn availability(&self) -> Availability {
        if self.has_fallen_back() {
            Availability::Replaced
        } else if self.faults >= FAULTS_BEFORE_FALLBACK {
            Availability::Failing
        } else {
            Availability::Up
        }
    }

    fn has_fallen_back(&self) -> bool {
        self.models.fell_back_at.is_some()
    }

    /// Whether one more fault of the agent's model makes the fallback take over. `is_final` says that the fault
    /// would not be retried.
    pub(super) fn should_fall_back(&self, harness: &Harness, is_final: bool) -> bool {
        harness.fallback.is_some()
            && !self.has_fallen_back()
            && (is_final || self.faults + 1 >= FAULTS_BEFORE_FALLBACK)
    }

    pub(super) fn fold_model(&mut self, fact: &Fact, phase: Phase) -> Option<Phase> {
        let Phase::Thinking = phase else {
            return None;
        };
        self.hooks.rearm(Point::BeforeModel);
        match fact {
            Fact::Replied(reply) => Some(self.fold_reply(reply)),
            Fact::EngineRan {
                answer,
                changes,
                commands,
                ..
            } => {
                self.changes.extend(changes.clone());
                self.commands.extend_from_slice(commands);
                self.memory.note_engine_work(commands);
                // An attempt whose model calls were not seen is one step.
                if !self.engine.end_attempt() {
                    self.consumed.steps += 1;
                }
                Some(match answer.clone() {
                    Ok(answer) => Phase::Answering(answer),
                    Err(how) => Phase::Stopping(Stop::Halted(Halt::EngineFailed { how })),
                })
            }
            Fact::FellBack { .. } => {
                self.restart_attempt();
                self.models.fell_back_at = Some(self.entries.len());
                self.context.conventions.forget_given();
                self.context.compacted_at = None;
                self.context.learned_limit = None;
                Some(Phase::Thinking)
            }
            _ => None,
        }
    }

    fn fold_reply(&mut self, reply: &Reply) -> Phase {
        self.hooks.rearm(Point::AfterModel);
        self.current_attempt.turns += 1;
        self.consumed.steps += 1;
        let flaw = flaw_of(reply);
        match flaw {
            Some(_) => self.models.unusable_replies += 1,
            None => self.models.unusable_replies = 0,
        }

        let then = if reply.finish == Finish::Declined {
            Phase::Stopping(Stop::Halted(Halt::ModelDeclined))
        } else if self.models.unusable_replies >= MAX_UNUSABLE_REPLIES {
            Phase::Stopping(Stop::Halted(Halt::UnusableReplies))
        } else if reply.finish == Finish::Paused || !reply.calls.is_empty() {
            Phase::Thinking
        } else if let Some(notice) = flaw {
            Phase::Warning(notice)
        } else {
            Phase::Answering(reply.text.trim().to_owned())
        };
        if reply.calls.is_empty() {
            return then;
        }
        Phase::Calling(PendingCalls {
            calls: reply.calls.iter().cloned().collect(),
            state: match reply.finish {
                Finish::Complete | Finish::Paused => CallState::Ready,
                Finish::CutOff | Finish::Declined => CallState::Refused,
            },
            then: Box::new(then),
        })
    }
}

/// What the model is told about a reply that cannot be used.
fn flaw_of(reply: &Reply) -> Option<Notice> {
    let is_empty = reply.calls.is_empty() && reply.text.trim().is_empty();
    match reply.finish {
        Finish::CutOff => Some(Notice::CutOff),
        Finish::Complete if is_empty => Some(Notice::Empty),
        Finish::Complete | Finish::Declined | Finish::Paused => None,
    }
}
