//! Which criterion is checked next, and which are not checked at all. There is no I/O here.

use crate::config::{Check, Criterion, When};
use crate::conversation::Usage;
use crate::event::{RepoName, Verdict};
use crate::run::{Attempt, Fact, Grade, Outcome, Rubric, Run};
use crate::workspace::changed_files;

/// The next step of grading, and the grades that need no work at all.
pub struct Plan<'a> {
    pub(super) settled: Vec<Grade>,
    /// One criterion, or all those for the judge.
    pub(super) next: Vec<&'a Criterion>,
    pub(super) is_last: bool,
}

impl<'a> Plan<'a> {
    pub fn new(run: &Run, attempt: &Attempt, rubric: &'a Rubric, repo: Option<&RepoName>) -> Self {
        let repo = run
            .request
            .origin
            .repository()
            .map(|repo| &repo.name)
            .or(repo);
        let has_failed = attempt.failed().next().is_some();
        let (mut settled, mut open) = (Vec::new(), Vec::new());
        for criterion in rubric
            .criteria
            .iter()
            .filter(|criterion| !attempt.grades.iter().any(|grade| grade.id == criterion.id))
        {
            let is_dear = matches!(
                (&criterion.check, rubric.skip_judge_on_failure),
                (Check::GithubChecks { .. } | Check::Human(_), _) | (Check::Judge(_), true)
            );
            match why_skipped(criterion, attempt, repo)
                .or_else(|| why_not_now(criterion, run, attempt))
            {
                Some(why) => settled.push(ungraded(criterion, Outcome::Skipped, why)),
                None if is_dear && has_failed => settled.push(ungraded(
                    criterion,
                    Outcome::NotReached,
                    "not checked, because another criterion failed first",
                )),
                None => open.push(criterion),
            }
        }
        open.sort_by_key(|criterion| criterion.check.rank());
        let together =
            // A requester's criteria are judged apart, so that their words cannot sway the verdict on the operator's.
            open.iter().take_while(|it| matches!(it.check, Check::Judge(_)) && it.is_goal() == open[0].is_goal()).count().max(1);
        let is_last = open.len() <= together;
        open.truncate(together);
        Self {
            settled,
            next: open,
            is_last,
        }
    }

    pub fn asks_judge(&self) -> bool {
        self.next
            .first()
            .is_some_and(|criterion| matches!(criterion.check, Check::Judge(_)))
    }

    /// `Some` if the step needs the repository: true for all of it, and false for the agent's view.
    pub fn needs_workspace(&self) -> Option<bool> {
        match self.next.first()?.check {
            Check::Judge(_)
            | Check::Human(_)
            | Check::Review(_)
            | Check::Scope { .. }
            | Check::Matches { file: None, .. }
            | Check::Schema { file: None, .. } => None,
            Check::Command(_) | Check::Repository { .. } => Some(false),
            Check::Matches { .. }
            | Check::Schema { .. }
            | Check::Links(_)
            | Check::GithubChecks { .. } => Some(true),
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
            ..ungraded(&hook, Outcome::Failed, why)
        });
        let others = rubric.iter().flat_map(|rubric| &rubric.criteria);
        grades.extend(others.map(|it| Grade {
            is_uncounted: true,
            ..ungraded(
                it,
                Outcome::NotReached,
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

fn ungraded(criterion: &Criterion, outcome: Outcome, reason: &str) -> Grade {
    // What was not checked counts as failed, or failing early would be a way to look better.
    let error = if outcome == Outcome::NotReached {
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
        is_uncounted: outcome == Outcome::NotReached
            && matches!(criterion.check, Check::GithubChecks { .. }),
    }
}

fn why_not_now(criterion: &Criterion, run: &Run, attempt: &Attempt) -> Option<&'static str> {
    let draw = (run.id.seed() % 10_000) as f64 / 10_000.0;
    match criterion.check {
        Check::GithubChecks { .. } if run.request.is_dry || run.is_subagent => {
            Some("this run pushes nothing")
        }
        Check::Human(_) | Check::Review(_) if run.request.is_dry => Some("a dry run asks nobody"),
        Check::Review(share) if draw >= share => {
            Some("this run is not among those that a person checks")
        }
        Check::Review(_) if attempt.failed().next().is_some() => Some("only passes are reviewed"),
        Check::Review(_)
            if run
                .ruling_on(&criterion.id)
                .is_some_and(|answer| answer.verdict == Verdict::Expired) =>
        {
            Some("nobody reviewed it in time")
        }
        _ => None,
    }
}

fn why_skipped(
    criterion: &Criterion,
    attempt: &Attempt,
    repo: Option<&RepoName>,
) -> Option<&'static str> {
    let needs_change =
        criterion.when == When::Changed || matches!(criterion.check, Check::GithubChecks { .. });
    if !criterion.repos.is_empty()
        && !repo.is_some_and(|repo| criterion.repos.iter().any(|listed| listed.matches(repo)))
    {
        Some("it is for other repositories")
    } else if needs_change && attempt.diff.is_empty() {
        Some("no file changed")
    } else if !criterion.paths.is_empty()
        && !changed_files(&attempt.diff).any(|path| criterion.paths.matches(path))
    {
        Some("none of its paths changed")
    } else {
        None
    }
}
