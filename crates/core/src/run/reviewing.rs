//! Where a review fits into a run: it is opened before the agent's first turn, and verified after its answer.
//!
//! The finished review takes the place of the agent's answer, so gates, rubrics and parents see what people will.

use super::{Action, Fact, Phase, Run};
use crate::event::{ForgeEvent, Origin, Review};
use crate::harness::Harness;
use crate::run::review::{Progress, Task};

impl Run {
    /// The review to post, if the run has finished one of the pull request that it was asked on.
    pub fn review(&self) -> Option<Review> {
        let event = self.reviewed_event()?;
        let attempt = self.best_index().unwrap_or(self.grading.first_eligible);
        let conclusion = self.reviewing.conclusions.get(&attempt)?;
        Some(Review {
            repo: event.repo.clone(),
            number: event.number,
            head: self.reviewed_commit().to_owned(),
            summary: conclusion.summary.clone(),
            comments: conclusion.comments.clone(),
        })
    }

    /// The request's event, if it happened on the open pull request that the run works on.
    pub fn reviewed_event(&self) -> Option<&ForgeEvent> {
        let Origin::Forge(event) = &self.request.origin else {
            return None;
        };
        let is_this_pull = event.on_pull_request && self.pinned_pull()?.number == event.number;
        is_this_pull.then_some(event)
    }

    /// This is empty for a run that has no repository.
    pub fn reviewed_commit(&self) -> &str {
        self.pin.as_ref().map_or("", |pin| &pin.commit)
    }

    /// Whether the findings are being verified although the agent has not answered.
    pub fn is_review_cut_short(&self) -> bool {
        matches!(self.phase, Phase::Thinking)
    }

    /// What a reviewer needs before its first turn.
    pub(super) fn review_preparation<'h>(&self, harness: &Harness) -> Option<Action<'h>> {
        if !harness.is_reviewer() || self.reviewing.scope.is_some() {
            None
        } else if self.needs_pin(harness) {
            Some(Action::PinCommit)
        } else {
            Some(Action::Review(Task::Open))
        }
    }

    /// The next piece of verification, if the current attempt is a review that is not finished.
    pub(super) fn verification<'h>(&self, harness: &Harness) -> Option<Action<'h>> {
        let is_finished = self
            .reviewing
            .conclusions
            .contains_key(&self.attempts.len());
        if !harness.is_reviewer() || is_finished {
            return None;
        }
        Some(Action::Review(
            self.reviewing.next_task(self.reviewed_commit()),
        ))
    }

    /// What a reviewer has found by the time that it runs out of steps or time is still worth a review.
    pub(super) fn verification_at_limit<'h>(&self, harness: &Harness) -> Option<Action<'h>> {
        if self.reviewing.cases.is_empty() || !self.attempts.is_empty() {
            return None;
        }
        self.verification(harness)
    }

    pub(super) fn fold_review(&mut self, fact: &Fact, phase: Phase) -> Option<Phase> {
        let (
            Fact::Reviewed {
                progress, commands, ..
            },
            Phase::Thinking | Phase::Answering(_),
        ) = (fact, &phase)
        else {
            return None;
        };
        self.reviewing.apply(progress, self.attempts.len())?;
        self.commands.extend_from_slice(commands);
        match &**progress {
            Progress::Opened { briefing, .. } if !briefing.is_empty() => {
                self.context.background.push(briefing.clone());
            }
            Progress::Concluded(conclusion) => return Some(Phase::Answering(conclusion.text())),
            _ => {}
        }
        Some(phase)
    }

    /// A reviewer's files were only its tools. Its attempt has none of them, so there is nothing to push or to hand on.
    pub(super) fn drop_changes_of_review(&mut self) {
        let is_review = self.reviewing.scope.is_some();
        if is_review && let Some(attempt) = self.attempts.last_mut() {
            attempt.diff.clear();
            attempt.changes.clone_from(&self.role.inherited_changes);
        }
    }
}
