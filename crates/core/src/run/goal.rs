//! The criteria that people set for a thread with `/goal` and `/rubric`. These steps come before any work.

use super::{Action, Fact, Halt, Phase, Run, Step, Stop, Subject};
use crate::command::{self, Goal};
use crate::event::{Answer, Verdict};
use crate::harness::Harness;

/// Unusable drafts count too.
const MAX_DRAFTS: u32 = 6;

#[derive(Clone, Debug, Default)]
pub struct ThreadGoal {
    /// The criteria in force, from this run or from an earlier one of the thread.
    pub criteria: Vec<String>,
    /// The criteria that wait to be accepted.
    pub draft: Vec<String>,
    /// How many times a model was asked for a draft.
    pub(super) drafts: u32,
    was_set_by_this_run: bool,
}

impl Run {
    /// The command that the request is, if it is one.
    pub fn goal_command(&self) -> Option<Goal> {
        if self.role.is_subagent || self.request.is_trial() {
            return None;
        }
        Goal::parse(&self.request.text)
    }

    /// The request's text, without a `/goal` or a `/rubric` around it.
    pub fn asked_for(&self) -> String {
        if let Some(review) = self.review_as_request() {
            return review;
        }
        match self.goal_command() {
            Some(Goal::Draft(task) | Goal::Set { task, .. }) => self.with_names(&task),
            _ => self.with_names(&self.request.text),
        }
    }

    /// Returns `None` once there is a task to get on with.
    pub(super) fn goal_step<'h>(&self, harness: &Harness) -> Option<Step<'h>> {
        let command = self.goal_command()?;
        if self.thread_goal.was_set_by_this_run {
            return match command {
                Goal::Draft(_) => None,
                Goal::Set { task, .. } if !task.is_empty() => None,
                Goal::Set { .. } | Goal::Clear | Goal::Show | Goal::Save | Goal::Unusable(_) => {
                    Some(Step::End(Stop::Noted))
                }
            };
        }
        Some(match command {
            Goal::Clear => Step::SetGoal(Vec::new()),
            // Only a model can draft or judge criteria.
            Goal::Set { .. } | Goal::Draft(_) if harness.model.is_none() => Step::End(Stop::Noted),
            Goal::Set { criteria, .. } => Step::SetGoal(criteria),
            Goal::Draft(_) => self.drafting_step(),
            Goal::Show | Goal::Save | Goal::Unusable(_) => Step::End(Stop::Noted),
        })
    }

    fn drafting_step<'h>(&self) -> Step<'h> {
        let goal = &self.thread_goal;
        match self.ruling(|subject| *subject == Subject::Goal) {
            Some(answer) => goal.step_after(answer),
            None if goal.draft.is_empty() => goal.draft_again(),
            None if self.request.is_dry => goal.accept_draft(),
            None => Step::Ask(Subject::Goal),
        }
    }

    pub(super) fn fold_goal(&mut self, fact: &Fact, phase: Phase) -> Option<Phase> {
        match (fact, phase) {
            (Fact::Drafted { criteria, .. }, Phase::Thinking) => {
                self.thread_goal.drafts += 1;
                if !criteria.is_empty() {
                    self.thread_goal.draft.clone_from(criteria);
                    self.questions.discard_answers();
                }
            }
            (Fact::GoalSet(criteria), Phase::Thinking) => {
                self.thread_goal.criteria.clone_from(criteria);
                self.thread_goal.was_set_by_this_run = true;
                self.questions.discard_answers();
            }
            _ => return None,
        }
        Some(Phase::Thinking)
    }
}

impl ThreadGoal {
    /// The requester can accept the draft, reject it, write their own list, or comment on it.
    fn step_after<'h>(&self, answer: &Answer) -> Step<'h> {
        let reject = |explanation| Step::End(Stop::Rejected { explanation });
        match (answer.verdict, command::list(&answer.note)) {
            (Verdict::Rejected | Verdict::Expired, _) => reject(answer.describe()),
            (Verdict::Approved | Verdict::Said, Ok(edited)) => Step::SetGoal(edited),
            (Verdict::Approved, Err(_)) => self.accept_draft(),
            (Verdict::Said, Err(_)) => match command::parse_yes_or_no(&answer.note) {
                Some(true) => self.accept_draft(),
                Some(false) => reject(format!("rejected by {}", answer.by)),
                None => self.draft_again(),
            },
        }
    }

    fn accept_draft<'h>(&self) -> Step<'h> {
        Step::SetGoal(self.draft.clone())
    }

    fn draft_again<'h>(&self) -> Step<'h> {
        if self.drafts < MAX_DRAFTS {
            Step::Do(Action::DraftGoal)
        } else {
            Step::End(Stop::Halted(Halt::NoGoal))
        }
    }
}
