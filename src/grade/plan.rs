//! Which criterion is checked next, and which are not checked at all. There is no I/O here.

use ratchetd_core::conversation::Usage;
use ratchetd_core::event::{Answer, RepoName};
use ratchetd_core::harness::{Check, Criterion, Harness, Repo, Rubric, When};
use ratchetd_core::run::{Attempt, Decider, Fact, Grade, GradeOutcome, Run};

use super::altered::{Asked, who_is_next};
use super::facts::written_call;
use crate::workspace::changed_files;

/// The next step of grading, and the grades that need no work at all.
pub struct Plan<'a> {
    pub(super) settled: Vec<Grade>,
    /// One criterion, or all those for the judge.
    pub(super) next: Vec<&'a Criterion>,
    pub(super) is_last: bool,
    /// In place of all those: a grade that someone is to be asked about, since old tests were not kept.
    pub(super) altered: Option<(&'a Grade, Asked)>,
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
        let own_repo = harness.workplace.repo.as_ref().and_then(Repo::on_forge);
        let asked_in = run.request.origin.repository().map(|repo| &repo.name);
        let repo = asked_in.or(own_repo).or(run.chosen_repo.as_ref());
        let awaited = |grade| Some((grade, who_is_next(grade, attempt, run, harness)?));
        let mut settled = Vec::from_iter(fail_written_call(run, attempt, harness));
        let has_failed = !settled.is_empty() || attempt.failed().any(|it| awaited(it).is_none());
        let mut open = Vec::new();
        for criterion in rubric
            .criteria
            .iter()
            .filter(|criterion| !attempt.grades.iter().any(|grade| grade.id == criterion.id))
        {
            let is_dear = matches!(
                (&criterion.check, rubric.skip_judge_on_failure),
                (Check::Ci { .. } | Check::Human(_), _) | (Check::Judge(_), true)
            );
            match why_skipped(criterion, diff, repo)
                .or_else(|| why_not_now(criterion, run, has_failed))
            {
                Some(why) => settled.push(ungraded(criterion, GradeOutcome::Skipped, why)),
                None if is_dear && has_failed => settled.push(ungraded(
                    criterion,
                    GradeOutcome::NotReached,
                    "not checked, because another criterion failed first",
                )),
                None => open.push(criterion),
            }
        }
        open.sort_by_key(|criterion| criterion.check.rank());
        // Whether an altered test is allowed is asked once all that code can check has been.
        let has_cheaper = open
            .first()
            .is_some_and(|it| it.check.rank() < Check::Judge(String::new()).rank());
        let altered = attempt
            .grades
            .iter()
            .find_map(awaited)
            .filter(|_| !has_cheaper);
        let together =
            // A requester's criteria are judged apart, so that their words cannot sway the verdict on the operator's.
            open.iter().take_while(|it| matches!(it.check, Check::Judge(_)) && it.is_goal() == open[0].is_goal()).count().max(1);
        let is_last = open.len() <= together;
        open.truncate(together);
        Self {
            settled,
            next: open,
            is_last,
            altered,
        }
    }

    pub fn asks_judge(&self) -> bool {
        match (self.altered, self.next.first()) {
            (Some((_, asked)), _) => asked == Asked::Judge,
            (None, next) => next.is_some_and(|it| matches!(it.check, Check::Judge(_))),
        }
    }

    /// `Some` if the step needs the repository: true for all of it, and false for the agent's view.
    pub fn needs_workspace(&self) -> Option<bool> {
        match self.next.first().filter(|_| self.altered.is_none())?.check {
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

/// The grades of an attempt that hooks alone decide. One that they fail is worse than any that was graded.
pub fn by_hooks(failure: Option<&str>, rubric: Option<&Rubric>) -> Fact {
    let mut grades = Vec::new();
    if let Some(why) = failure {
        let hook = Criterion::plain(Criterion::HOOK.to_owned(), Check::Judge(String::new()));
        grades.push(Grade {
            error: hook.weight,
            by: Some(Decider::Code),
            ..ungraded(&hook, GradeOutcome::Failed, why)
        });
        let others = rubric.iter().flat_map(|rubric| &rubric.criteria);
        grades.extend(others.map(|it| Grade {
            is_uncounted: true,
            ..ungraded(
                it,
                GradeOutcome::NotReached,
                "not checked, because a hook failed first",
            )
        }));
    }
    Fact::Graded {
        grades,
        commands: Vec::new(),
        usage: Usage::default(),
        is_last: true,
    }
}

/// Only at an attempt's first step.
fn fail_written_call(run: &Run, attempt: &Attempt, harness: &Harness) -> Option<Grade> {
    let has_called = run.results().next().is_some();
    let call = written_call(&attempt.answer, &harness.tools, has_called)
        .filter(|_| attempt.grades.is_empty())?;
    let criterion = Criterion::plain(
        Criterion::WRITTEN_CALL.to_owned(),
        Check::Judge(String::new()),
    );
    let reason =
        format!("the answer holds a tool call as text, so that call was never made: {call}");
    Some(Grade {
        error: criterion.weight,
        by: Some(Decider::Code),
        ..ungraded(&criterion, GradeOutcome::Failed, &reason)
    })
}

fn ungraded(criterion: &Criterion, outcome: GradeOutcome, reason: &str) -> Grade {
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

fn why_not_now(criterion: &Criterion, run: &Run, has_failed: bool) -> Option<&'static str> {
    let draw = (run.id.seed() % 10_000) as f64 / 10_000.0;
    match criterion.check {
        Check::Ci { .. } if run.request.is_dry || run.is_subagent => {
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

fn why_skipped(criterion: &Criterion, diff: &str, repo: Option<&RepoName>) -> Option<&'static str> {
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
