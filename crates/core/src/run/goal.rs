//! The steps of `/goal` and `/rubric`, which come before any work.

use super::{Action, Halt, Run, Step, Stop, Subject};
use crate::command::{self, Goal};
use crate::event::Verdict;
use crate::harness::Harness;

/// Unusable ones count too.
const MOST_DRAFTS: u32 = 6;

impl Run {
    /// The command that its request is, if it is one.
    pub fn goal_command(&self) -> Option<Goal> {
        Goal::parse(&self.request.text).filter(|_| !self.is_subagent && !self.request.is_trial())
    }

    /// `None` once there is a task to get on with.
    pub(super) fn goal_step<'h>(&self, harness: &Harness) -> Option<Step<'h>> {
        Some(match (self.goal_command()?, self.is_goal_set) {
            (Goal::Draft(_), true) => return None,
            (Goal::Set { task, .. }, true) if !task.is_empty() => return None,
            (Goal::Clear, false) => Step::SetGoal(Vec::new()),
            (Goal::Set { .. } | Goal::Draft(_), false) if harness.model.is_none() => {
                Step::End(Stop::Noted)
            }
            (Goal::Set { criteria, .. }, false) => Step::SetGoal(criteria),
            (Goal::Draft(_), false) => self.after_draft(),
            (Goal::Show | Goal::Save | Goal::Unusable(_), _)
            | (Goal::Clear | Goal::Set { .. }, true) => Step::End(Stop::Noted),
        })
    }

    fn after_draft<'h>(&self) -> Step<'h> {
        let draft_again = match self.drafts {
            ..MOST_DRAFTS => Step::Do(Action::Draft),
            _ => Step::End(Stop::Halted(Halt::NoGoal)),
        };
        let Some(answer) = self.ruling(|subject| *subject == Subject::Goal) else {
            return match () {
                () if self.draft.is_empty() => draft_again,
                () if self.request.is_dry => Step::SetGoal(self.draft.clone()),
                () => Step::Ask(Subject::Goal),
            };
        };
        match (
            answer.verdict,
            command::list(&answer.note),
            command::assent(&answer.note),
        ) {
            (Verdict::Approved | Verdict::Said, Ok(edited), _) => Step::SetGoal(edited),
            (Verdict::Approved, ..) | (Verdict::Said, _, Some(true)) => {
                Step::SetGoal(self.draft.clone())
            }
            (Verdict::Said, _, None) => draft_again,
            (Verdict::Said, _, Some(false)) => Step::End(Stop::Rejected {
                story: format!("rejected by {}", answer.by),
            }),
            (Verdict::Rejected | Verdict::Expired, ..) => Step::End(Stop::Rejected {
                story: answer.story(),
            }),
        }
    }
}
