//! Builds the judge's next prompt from the journal alone, so that an operator can read what the judge was sent.

use ratchetd_core::conversation::Prompt;
use ratchetd_core::harness::{Harness, ModelSettings, Rubric};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::Run;

use super::panel::{self, PanelStep};
use super::request::{Question, QuestionKind};
use crate::grade::altered::next_criteria;
use crate::grade::plan::{Plan, branch_point};

/// Returns the judge that the run's next step of grading asks, and its prompt, if that step asks one.
///
/// Where [`needs_whole_diff`] holds, the prompt lacks that diff.
pub fn next_judge_prompt<'h>(
    run: &Run,
    harness: &'h Harness,
    rubric: &'h Rubric,
    last_problem: Option<&str>,
    redactor: &Redactor,
) -> Option<(&'h ModelSettings, Prompt<'h>)> {
    let attempt = run.attempts.last()?;
    let plan = Plan::new(run, attempt, &attempt.diff, harness, rubric);
    if !plan.asks_judge() {
        return None;
    }
    let about_tests = plan.review.map(|(grade, _)| next_criteria(grade));
    let (criteria, matter) = match &about_tests {
        Some(criteria) => (Vec::from_iter(criteria), QuestionKind::AlteredTests),
        None => (plan.next.clone(), QuestionKind::Attempt),
    };
    let question = Question {
        run,
        criteria: &criteria,
        matter,
        whole_diff: None,
        redactor,
    };
    let judge = if rubric.panel.is_empty() {
        run.judge(harness)?
    } else {
        match panel::next_step(&question, rubric) {
            PanelStep::AskJudge(judge) => judge,
            PanelStep::AskPerson(_) | PanelStep::Decided(_) => return None,
        }
    };
    Some((judge, question.prompt(rubric, judge, last_problem)))
}

/// Whether the last attempt is graded with the diff of a whole pull request, which only git has.
pub fn needs_whole_diff(run: &Run) -> bool {
    let attempt = run.attempts.last();
    branch_point(run).is_some() && attempt.is_some_and(|attempt| !attempt.diff.is_empty())
}
