//! The start of a run: what it takes over from its thread, and the checks that come before any work.
//!
//! A run is started, then authorized, then admitted under its thread's hourly cap. The discussion around it is read
//! next. If its trigger asks for it, a model then checks that the message is a request at all.

use super::{Fact, Phase, Run, Stop};
use crate::conversation::Turn;
use crate::event::Origin;
use crate::id::HarnessId;

impl Run {
    /// The run's first fact. `previous` is the thread's last run that was a part of the conversation.
    pub fn starting_fact(
        &self,
        harness: HarnessId,
        earlier: Vec<Turn>,
        previous: Option<&Self>,
    ) -> Fact {
        let goal = match (self.request.origin.fixture(), previous) {
            (Some(fixture), _) => fixture.criteria.clone(),
            (None, Some(previous)) => previous.thread_goal.criteria.clone(),
            (None, None) => Vec::new(),
        };
        Fact::Started {
            harness,
            earlier,
            pull: previous.and_then(|run| run.publishing.latest_pull().cloned()),
            goal,
            is_tainted: previous.is_some_and(|run| run.memory.is_tainted),
            repo: previous.and_then(|run| run.repository.latest().cloned()),
        }
    }

    /// Whether nobody has yet confirmed that the author may ask.
    pub fn awaits_authorization(&self) -> bool {
        matches!(self.phase, Phase::Queued | Phase::Authorizing)
    }

    /// Whether the run has passed every check that comes before its work.
    pub fn is_admitted(&self) -> bool {
        !self.awaits_authorization()
            && !self.needs_discussion()
            && !matches!(self.phase, Phase::Admitting | Phase::CheckingIntent)
    }

    /// Whether the last entry settled that this is a request to work on.
    pub fn was_just_accepted(&self) -> bool {
        let last = self.facts().next_back();
        matches!(self.phase, Phase::Thinking)
            && matches!(
                last,
                Some(Fact::DiscussionRead(_) | Fact::IntentChecked { .. })
            )
    }

    /// A run that was stored with no discussion, and has gone on since, does without one.
    pub(super) fn needs_discussion(&self) -> bool {
        let is_about_a_failure = |fact: &&Fact| {
            matches!(
                fact,
                Fact::Faulted { .. } | Fact::Ended(_) | Fact::Reopened { .. } | Fact::Told { .. }
            )
        };
        let last = self.facts().rfind(|fact| !is_about_a_failure(fact));
        matches!(self.phase, Phase::CheckingIntent | Phase::Thinking)
            && matches!(last, Some(Fact::Admitted))
    }

    pub fn is_from_webhook(&self) -> bool {
        matches!(self.request.origin, Origin::Webhook { .. })
    }

    pub(super) fn fold_start(&mut self, fact: &Fact, phase: Phase) -> Option<Phase> {
        match (fact, phase) {
            (
                Fact::Started {
                    harness,
                    earlier,
                    pull,
                    goal,
                    is_tainted,
                    repo,
                },
                Phase::Queued,
            ) => {
                self.harness = Some(harness.clone());
                self.context.earlier_turns.clone_from(earlier);
                self.publishing.thread_pull.clone_from(pull);
                self.thread_goal.criteria.clone_from(goal);
                self.memory.is_tainted |= is_tainted;
                self.repository.previous.clone_from(repo);
                Some(Phase::Authorizing)
            }
            (
                Fact::Salvaged {
                    generation,
                    questions,
                },
                _,
            ) => {
                self.generation = *generation;
                self.questions.asked = *questions;
                // What the run had read is no longer known.
                self.memory.is_tainted = true;
                Some(Phase::Queued)
            }
            (Fact::Authorized, Phase::Authorizing) => Some(Phase::Admitting),
            (Fact::AuthorizedWithContext { context, .. }, Phase::Authorizing) => {
                self.context.background.push(context.clone());
                Some(Phase::Admitting)
            }
            (Fact::AuthorizedForReview { parts }, Phase::Authorizing) => {
                self.context.review.clone_from(parts);
                Some(Phase::Admitting)
            }
            (Fact::Admitted, Phase::Admitting) if self.needs_intent_check() => {
                Some(Phase::CheckingIntent)
            }
            (Fact::Admitted, Phase::Admitting) => Some(Phase::Thinking),
            (
                Fact::DiscussionRead(discussion),
                phase @ (Phase::CheckingIntent | Phase::Thinking),
            ) => {
                self.memory.is_tainted |= discussion.has_outside_text();
                self.context.discussion = Some(discussion.clone());
                if discussion.is_aside && self.generation == 0 && self.goal_command().is_none() {
                    let reason =
                        "it continues an exchange between people, and does not mention the app"
                            .to_owned();
                    return Some(Phase::Stopping(Stop::NotARequest { reason }));
                }
                Some(phase)
            }
            (Fact::IntentChecked { is_request, .. }, Phase::CheckingIntent) if *is_request => {
                Some(Phase::Thinking)
            }
            (Fact::IntentChecked { reason, .. }, Phase::CheckingIntent) => {
                let reason = reason.clone();
                Some(Phase::Stopping(Stop::NotARequest { reason }))
            }
            _ => None,
        }
    }

    fn needs_intent_check(&self) -> bool {
        self.request.intent.is_some() && self.goal_command().is_none()
    }
}
