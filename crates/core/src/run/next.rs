//! Chooses one run's next step from its phase.

use super::phase::CallState;
use super::{Action, Notice, Phase, Run, Step, Stop};
use crate::event::Timestamp;
use crate::harness::{Harness, Point, Repo};

/// The whole answer of a quiet schedule's run that has found nothing.
pub const NOTHING_TO_REPORT: &str = "NOTHING_TO_REPORT";

impl Run {
    pub fn next<'h>(&self, harness: &'h Harness, now: Timestamp) -> Step<'h> {
        if let Some(until) = self.wake_at
            && until > now
        {
            return Step::Wait { until };
        }
        if self.needs_discussion() {
            return Step::Do(Action::ReadDiscussion);
        }
        if self.has_unhooked_reply(harness) {
            return Step::Do(Action::RunHooks(Point::AfterModel));
        }
        match &self.phase {
            Phase::Queued | Phase::Authorizing => Step::Do(Action::Authorize),
            Phase::Admitting => Step::Admit,
            Phase::CheckingIntent => Step::Do(Action::CheckIntent),
            Phase::Thinking => self.thinking_step(harness),
            Phase::Calling(pending) => self.call_step(pending, harness),
            Phase::Warning(notice) => Step::Do(Action::TellModel(notice.clone())),
            Phase::Answering(_) => {
                Step::Do(self.verification(harness).unwrap_or(Action::RecordAttempt))
            }
            Phase::Grading { problem, .. } => self.grading_step(problem.as_deref(), harness),
            Phase::Deciding => self.deciding_step(harness),
            Phase::Continuing => Step::Do(Action::TellModel(Notice::Feedback)),
            Phase::GivingUp(outcome) => Step::End(self.fell_short(*outcome, harness)),
            Phase::Pushing(stop) => Step::Do(Action::Push(stop.clone())),
            Phase::Proposing(stop, push) => Step::Do(Action::Propose(stop.clone(), push.clone())),
            Phase::Stopping(stop) => Step::End(stop.clone()),
        }
    }

    /// Whether the model's last reply has yet to go through the `after_model` hooks.
    fn has_unhooked_reply(&self, harness: &Harness) -> bool {
        let has_reply = match &self.phase {
            Phase::Calling(pending) => pending.state == CallState::Ready,
            Phase::Answering(_) => true,
            _ => false,
        };
        has_reply && harness.engine.is_none() && self.hooks.are_due(Point::AfterModel, harness)
    }

    fn thinking_step<'h>(&self, harness: &'h Harness) -> Step<'h> {
        // Even a request that only sets criteria can bring an outsider's text into the thread. So where memory is
        // shared, the context is gathered first, which finds that out.
        let may_set_goal = self.context.is_gathered || !harness.shares_memory();
        if may_set_goal && let Some(step) = self.goal_step(harness) {
            return step;
        }
        if let Some(action) = self.preparation(harness) {
            return Step::Do(action);
        }
        let within = match self.time_left(harness) {
            Ok(within) => within,
            Err(halt) => {
                return match self.verification_at_limit(harness) {
                    Some(action) => Step::Do(action),
                    None => Step::End(Stop::Halted(halt)),
                };
            }
        };
        Step::Do(match &harness.engine {
            None => Action::CallModel { within },
            Some(_) if self.needs_pin(harness) => Action::PinCommit,
            Some(engine) => Action::RunEngine { engine, within },
        })
    }

    /// The first thing that still has to be done before the agent's turn.
    fn preparation<'h>(&self, harness: &Harness) -> Option<Action<'h>> {
        let files = self.unfetched_files();
        // A remote repository is fetched only once it is needed. A local one costs nothing to pin now.
        let is_local = matches!(harness.workspace_config.repo, Some(Repo::Path(_)));
        if !files.is_empty() {
            Some(Action::FetchAttachments(files))
        } else if self.needs_repository_choice(harness) {
            Some(Action::ChooseRepository)
        } else if (is_local || self.merges_base()) && self.pin.is_none() {
            Some(Action::PinCommit)
        } else if self.needs_context(harness) {
            Some(Action::GatherContext)
        } else if let Some(action) = self.review_preparation(harness) {
            Some(action)
        } else if self.hooks.are_due(Point::BeforeRun, harness) {
            Some(Action::RunHooks(Point::BeforeRun))
        } else if self.hooks.are_due(Point::BeforeModel, harness) {
            Some(Action::RunHooks(Point::BeforeModel))
        } else if !self.hooks.notes.is_empty() {
            Some(Action::TellModel(Notice::Notes))
        } else if !self.context.conventions.due.is_empty() {
            Some(Action::TellConventions)
        } else {
            None
        }
    }

    fn grading_step<'h>(&self, last_problem: Option<&str>, harness: &'h Harness) -> Step<'h> {
        if self.hooks.are_due(Point::AfterRun, harness) {
            return Step::Do(Action::RunHooks(Point::AfterRun));
        }
        if let Some(why) = &self.hooks.attempt_failure {
            return Step::Do(Action::GradeByHooks(Some(why.clone())));
        }
        if let Some(why) = self.unresolved_conflicts() {
            return Step::Do(Action::FailForConflicts(why));
        }
        if self.has_nothing_to_report() {
            return Step::End(Stop::NothingToReport);
        }
        match &harness.rubric {
            Some(rubric) => Step::Do(Action::Grade {
                rubric,
                last_problem: last_problem.map(str::to_owned),
            }),
            None if harness.extensions.hooks.is_empty() && !self.merges_base() => {
                Step::End(Stop::Answered)
            }
            // An attempt with no grade could not displace an earlier one that a hook or a conflict failed.
            None => Step::Do(Action::GradeByHooks(None)),
        }
    }

    /// Case and punctuation are ignored, but any word beside the agreed ones may be a report.
    fn has_nothing_to_report(&self) -> bool {
        let letters = |text: &str| {
            text.to_uppercase()
                .replace(|c: char| !c.is_alphanumeric(), "")
        };
        let Some(attempt) = self.attempts.last() else {
            return false;
        };
        self.request.origin.is_quiet()
            && !self.role.is_subagent
            && attempt.diff.is_empty()
            && letters(&attempt.answer) == letters(NOTHING_TO_REPORT)
    }
}
