//! Decides which criterion is checked next, and which are not checked at all. There is no I/O here.

use ratchetd_core::conversation::Usage;
use ratchetd_core::event::{Answer, RepoName};
use ratchetd_core::harness::{Check, Criterion, Harness, Repo, Rubric, When};
use ratchetd_core::run::{Attempt, Decider, Fact, Grade, GradeOutcome, Run};

use super::altered::{Reviewer, next_reviewer};
use super::facts::tool_call_in_text;
use crate::workspace::changed_files;

/// The next step of grading, and the grades that need no work at all.
pub struct Plan<'a> {
    /// The grades of criteria that are skipped or not reached.
    pub(super) settled: Vec<Grade>,
    /// The criteria to check now: one, or all those that the judge decides together.
    pub(super) next: Vec<&'a Criterion>,
    /// No criterion is left after `next`.
    pub(super) is_last: bool,
    /// A grade whose altered tests need a review. If there is one, the step does only that.
    pub(super) review: Option<(&'a Grade, Reviewer)>,
}

impl<'a> Plan<'a> {
    /// `diff` is all of the change that is graded.
    pub fn new(
        run: &Run,
        attempt: &'a Attempt,
        diff: &str,
        harness: &Harness,
        rubric: &'a Rubric,
    ) -> Self {
        let own_repo = harness
            .workspace_config
            .repo
            .as_ref()
            .and_then(Repo::on_forge);
        let asked_in = run.request.origin.repository().map(|repo| &repo.name);
        let repo = asked_in.or(own_repo).or(run.repository.chosen.as_ref());
        let pending_review = |grade| Some((grade, next_reviewer(grade, attempt, run, harness)?));

        let mut settled = Vec::from_iter(fail_tool_call_in_text(run, attempt, harness));
        // A grade that awaits a review may still pass.
        let has_failed = !settled.is_empty()
            || attempt
                .failed()
                .any(|grade| pending_review(grade).is_none());
        let mut remaining = Vec::new();
        for criterion in &rubric.criteria {
            if attempt.grades.iter().any(|grade| grade.id == criterion.id) {
                continue;
            }
            let skip_reason = why_not_applicable(criterion, diff, repo)
                .or_else(|| why_skipped_in_run(criterion, run, has_failed));
            if let Some(reason) = skip_reason {
                settled.push(unchecked_grade(criterion, GradeOutcome::Skipped, reason));
            } else if has_failed && is_expensive(criterion, rubric) {
                let reason = "not checked, because another criterion failed first";
                settled.push(unchecked_grade(criterion, GradeOutcome::NotReached, reason));
            } else {
                remaining.push(criterion);
            }
        }
        remaining.sort_by_key(|criterion| criterion.check.rank());

        // Altered tests are reviewed only after everything that code can check.
        let judge_rank = Check::Judge(String::new()).rank();
        let review = match remaining.first() {
            Some(first) if first.check.rank() < judge_rank => None,
            _ => attempt.grades.iter().find_map(pending_review),
        };
        let batch_size = batch_size(&remaining);
        let is_last = remaining.len() <= batch_size;
        remaining.truncate(batch_size);
        Self {
            settled,
            next: remaining,
            is_last,
            review,
        }
    }

    pub fn asks_judge(&self) -> bool {
        match self.review {
            Some((_, reviewer)) => reviewer == Reviewer::Judge,
            None => self
                .next
                .first()
                .is_some_and(|criterion| is_judged(criterion)),
        }
    }

    /// Returns `None` if the step reads no files. Otherwise it says whether the step needs all of the repository,
    /// and not only the agent's view of it.
    pub fn needs_workspace(&self) -> Option<bool> {
        if self.review.is_some() {
            return None;
        }
        match self.next.first()?.check {
            Check::Judge(_)
            | Check::Human(_)
            | Check::Review(_)
            | Check::Scope { .. }
            | Check::Matches { file: None, .. }
            | Check::Schema { file: None, .. } => None,
            Check::Command(_) | Check::Repository { .. } => Some(false),
            Check::Matches { .. } | Check::Schema { .. } | Check::Links(_) | Check::Ci { .. } => {
                Some(true)
            }
        }
    }
}

/// Returns the commit at which our own pull request left its base. A sub-agent is graded only on its own changes.
pub fn branch_point(run: &Run) -> Option<&str> {
    if run.role.is_subagent {
        return None;
    }
    run.pin.as_ref()?.remote.as_ref()?.branch_point.as_deref()
}

/// Grades an attempt that hooks alone decide. An attempt that they fail is worse than any that was graded.
pub fn by_hooks(failure: Option<&str>, rubric: Option<&Rubric>) -> Fact {
    let unchecked = "not checked, because a hook failed first";
    without_checking(Criterion::HOOK, failure, unchecked, rubric)
}

/// Fails an attempt that has left conflict markers.
pub fn by_conflicts(failure: &str, rubric: Option<&Rubric>) -> Fact {
    let unchecked = "not checked, because conflicts are left";
    without_checking("merge-conflicts", Some(failure), unchecked, rubric)
}

/// After a `failure` of the built-in criterion `id`, each of the rubric's counts as not reached, for the reason `unchecked`.
fn without_checking(
    id: &str,
    failure: Option<&str>,
    unchecked: &str,
    rubric: Option<&Rubric>,
) -> Fact {
    let mut grades = Vec::new();
    if let Some(reason) = failure {
        grades.push(built_in_failure(id, reason));
        for criterion in rubric.iter().flat_map(|rubric| &rubric.criteria) {
            grades.push(Grade {
                is_uncounted: true,
                ..unchecked_grade(criterion, GradeOutcome::NotReached, unchecked)
            });
        }
    }
    Fact::Graded {
        grades,
        commands: Vec::new(),
        usage: Usage::default(),
        is_last: true,
    }
}

fn is_judged(criterion: &Criterion) -> bool {
    matches!(criterion.check, Check::Judge(_))
}

/// An expensive criterion is not checked once another has failed.
fn is_expensive(criterion: &Criterion, rubric: &Rubric) -> bool {
    matches!(criterion.check, Check::Ci { .. } | Check::Human(_))
        || (is_judged(criterion) && rubric.skip_judge_on_failure)
}

/// Counts the criteria at the start of `remaining` that one step checks.
///
/// A requester's criteria are judged apart from the operator's, so that their words cannot sway that verdict.
fn batch_size(remaining: &[&Criterion]) -> usize {
    let judged_together = remaining.iter().take_while(|criterion| {
        is_judged(criterion) && criterion.is_goal() == remaining[0].is_goal()
    });
    judged_together.count().max(1)
}

/// Fails an answer that holds a tool call as text. This is checked only in an attempt's first step.
fn fail_tool_call_in_text(run: &Run, attempt: &Attempt, harness: &Harness) -> Option<Grade> {
    if !attempt.grades.is_empty() {
        return None;
    }
    let has_called = run.results().next().is_some();
    let call = tool_call_in_text(&attempt.answer, &harness.tools, has_called)?;
    let reason =
        format!("the answer holds a tool call as text, so that call was never made: {call}");
    Some(built_in_failure(Criterion::TOOL_CALL_IN_TEXT, &reason))
}

/// Makes the failed grade of a check that is in no rubric.
fn built_in_failure(id: &str, reason: &str) -> Grade {
    let criterion = Criterion::plain(id.to_owned(), Check::Judge(String::new()));
    Grade {
        error: criterion.weight,
        by: Some(Decider::Code),
        ..unchecked_grade(&criterion, GradeOutcome::Failed, reason)
    }
}

fn unchecked_grade(criterion: &Criterion, outcome: GradeOutcome, reason: &str) -> Grade {
    // What was not checked counts as failed, or failing early would be a way to look better.
    let error = if outcome == GradeOutcome::NotReached {
        criterion.weight
    } else {
        0.0
    };
    Grade {
        id: criterion.id.clone(),
        outcome,
        error,
        reason: reason.to_owned(),
        output: String::new(),
        base_was_red: false,
        category: criterion.category,
        by: None,
        proof: Vec::new(),
        is_uncounted: outcome == GradeOutcome::NotReached
            && matches!(criterion.check, Check::Ci { .. }),
    }
}

/// Says why this run does not wait for CI or for a person on `criterion`.
fn why_skipped_in_run(criterion: &Criterion, run: &Run, has_failed: bool) -> Option<&'static str> {
    // The draw comes from the run's ID, so a resumed run draws the same number.
    let draw = (run.id.seed() % 10_000) as f64 / 10_000.0;
    match criterion.check {
        Check::Ci { .. } if run.request.is_dry || run.role.is_subagent => {
            Some("this run pushes nothing")
        }
        Check::Human(_) | Check::Review(_) if run.request.is_dry => Some("a dry run asks nobody"),
        Check::Review(share) if draw >= share => {
            Some("this run is not among those that a person checks")
        }
        Check::Review(_) if has_failed => Some("only passes are reviewed"),
        Check::Review(_)
            if run
                .ruling_on(&criterion.id)
                .is_some_and(|answer| answer.by == Answer::CLOCK) =>
        {
            Some(Criterion::UNREVIEWED)
        }
        _ => None,
    }
}

/// Says why `criterion` does not apply to this change.
fn why_not_applicable(
    criterion: &Criterion,
    diff: &str,
    repo: Option<&RepoName>,
) -> Option<&'static str> {
    let needs_change =
        criterion.when == When::Changed || matches!(criterion.check, Check::Ci { .. });
    if !criterion.applies_in(repo) {
        Some("it is for other repositories")
    } else if needs_change && diff.is_empty() {
        Some("no file changed")
    } else if !criterion.paths.is_empty()
        && !changed_files(diff).any(|path| criterion.paths.matches(path))
    {
        Some("none of its paths changed")
    } else {
        None
    }
}
