//! Loop 2: grades an attempt, one criterion or one judge's reply at a time, from cheap to dear.
//!
//! An attempt's error is the weighted sum of what is wrong with it.

mod command;
mod content;
mod evidence;
mod github_checks;
mod judge;
mod links;
mod panel;
mod verdict;

use content::Subject;
pub use judge::{prompt as judge_prompt, system_prompt};
pub use verdict::parse as parse_verdict;

use crate::config::{Check, Criterion, ModelSettings, When};
use crate::conversation::Usage;
use crate::event::{Answer, RepoName, Verdict};
use crate::model::{self, Models};
use crate::redact::Redactor;
use crate::run::{Attempt, Fact, Grade, Outcome, Rubric, Run, Subject as Matter};
use crate::store::Store;
use crate::text::{clip, count, join};
use crate::workspace::{Remote, Shell, Workspace, changed_files};

const FAULTS_SHOWN: usize = 30;

pub struct Grader<'a> {
    pub run: &'a Run,
    /// What counts as already broken is what is broken here.
    pub before: Workspace<'a>,
    pub rubric: &'a Rubric,
    pub models: &'a Models,
    pub judge_model: Option<&'a ModelSettings>,
    pub shell: &'a Shell<'a>,
    pub remote: Option<Remote<'a>>,
    pub store: &'a Store,
    pub redactor: &'a Redactor,
}

pub enum Progress {
    Made(Fact),
    NeedsPerson(Matter),
}

/// What one criterion found.
struct Finding {
    /// How many things are wrong. None is a pass.
    faults: f64,
    reason: String,
    output: String,
    base_was_red: bool,
    is_uncounted: bool,
}

impl Finding {
    fn none() -> Self {
        Self {
            faults: 0.0,
            reason: String::new(),
            output: String::new(),
            base_was_red: false,
            is_uncounted: false,
        }
    }

    fn one(reason: String) -> Self {
        Self { faults: 1.0, reason, ..Self::none() }
    }

    fn of_person(answer: &Answer) -> Self {
        Self { faults: f64::from(answer.verdict != Verdict::Approved), ..Self::one(answer.story()) }
    }

    fn of_each(faults: Vec<String>, noun: &str) -> Self {
        let shown = join(faults.iter().take(FAULTS_SHOWN).map(|fault| clip(fault, 400)), "\n");
        let reason =
            if faults.is_empty() { shown } else { format!("{}:\n{shown}", count(faults.len(), noun)) };
        Self { faults: faults.len() as f64, reason, ..Self::none() }
    }
}

fn ungraded(criterion: &Criterion, outcome: Outcome, reason: &str) -> Grade {
    // What was not checked counts as failed, or failing early would be a way to look better.
    let error = if outcome == Outcome::NotReached { criterion.weight } else { 0.0 };
    Grade {
        id: criterion.id.clone(),
        outcome,
        error,
        reason: reason.to_owned(),
        output: String::new(),
        base_was_red: false,
        category: criterion.category,
        is_uncounted: outcome == Outcome::NotReached && matches!(criterion.check, Check::GithubChecks { .. }),
    }
}

/// The next step of grading, and the grades that need no work at all.
pub struct Plan<'a> {
    settled: Vec<Grade>,
    /// One criterion, or all those for the judge.
    next: Vec<&'a Criterion>,
    is_last: bool,
}

impl<'a> Plan<'a> {
    pub fn new(run: &Run, attempt: &Attempt, rubric: &'a Rubric, repo: Option<&RepoName>) -> Self {
        let repo = run.request.origin.repository().map(|repo| &repo.name).or(repo);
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
            match why_skipped(criterion, attempt, repo).or_else(|| why_not_now(criterion, run, attempt)) {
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
        Self { settled, next: open, is_last }
    }

    pub fn asks_judge(&self) -> bool {
        self.next.first().is_some_and(|criterion| matches!(criterion.check, Check::Judge(_)))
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
            Check::Command(_) => Some(false),
            Check::Matches { .. } | Check::Schema { .. } | Check::Links(_) | Check::GithubChecks { .. } => {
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
        grades.push(Grade { error: hook.weight, ..ungraded(&hook, Outcome::Failed, why) });
        let others = rubric.iter().flat_map(|rubric| &rubric.criteria);
        grades.extend(others.map(|it| Grade {
            is_uncounted: true,
            ..ungraded(it, Outcome::NotReached, "not checked, because a hook failed first")
        }));
    }
    Fact::Graded { grades, commands: Vec::new(), usage: Usage::default(), is_last: true }
}

fn why_not_now(criterion: &Criterion, run: &Run, attempt: &Attempt) -> Option<&'static str> {
    let draw = (run.id.seed() % 10_000) as f64 / 10_000.0;
    match criterion.check {
        Check::GithubChecks { .. } if run.request.is_dry || run.is_subagent => {
            Some("this run pushes nothing")
        }
        Check::Human(_) | Check::Review(_) if run.request.is_dry => Some("a dry run asks nobody"),
        Check::Review(share) if draw >= share => Some("this run is not among those that a person checks"),
        Check::Review(_) if attempt.failed().next().is_some() => Some("only passes are reviewed"),
        Check::Review(_)
            if run.ruling_on(&criterion.id).is_some_and(|answer| answer.verdict == Verdict::Expired) =>
        {
            Some("nobody reviewed it in time")
        }
        _ => None,
    }
}

fn why_skipped(criterion: &Criterion, attempt: &Attempt, repo: Option<&RepoName>) -> Option<&'static str> {
    let needs_change =
        criterion.when == When::Changed || matches!(criterion.check, Check::GithubChecks { .. });
    if !criterion.repos.is_empty()
        && !repo.is_some_and(|repo| criterion.repos.iter().any(|listed| listed.is(repo)))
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

impl Grader<'_> {
    /// `last_problem` is what was wrong with the judge's last reply.
    pub async fn step(
        &self,
        plan: Plan<'_>,
        attempt: &Attempt,
        workspace: &Workspace<'_>,
        last_problem: Option<&str>,
    ) -> Result<Progress, model::Error> {
        let Plan { settled: mut grades, next, is_last } = plan;
        let (mut commands, mut usage) = (Vec::new(), Usage::default());
        let mut findings = Vec::new();
        match next.first().map(|criterion| (criterion, &criterion.check, &criterion.cwd)) {
            None => {}
            Some((_, Check::Scope { allowed, max_lines }, cwd)) => {
                findings.push(content::scope(allowed, *max_lines, cwd, &attempt.diff))
            }
            Some((_, Check::Matches { pattern, absent, file }, cwd)) => {
                let subject = Subject::read(attempt, workspace, cwd, file.as_ref()).await?;
                findings.push(subject.map_or_else(Finding::one, |subject| subject.matches(pattern, *absent)));
            }
            Some((_, Check::Schema { schema, file }, cwd)) => {
                let subject = Subject::read(attempt, workspace, cwd, file.as_ref()).await?;
                findings.push(subject.map_or_else(Finding::one, |subject| subject.fits(schema)));
            }
            Some((_, Check::Links(_), _)) if attempt.diff.is_empty() => findings.push(Finding::none()),
            Some((_, Check::Links(settings), cwd)) => {
                findings.push(Box::pin(links::check(settings, cwd, &self.before, workspace)).await?)
            }
            Some((criterion, Check::Command(command), _)) => {
                findings.push(Box::pin(self.command(criterion, command, workspace, &mut commands)).await?)
            }
            Some((_, Check::Judge(_), _)) => match self.judge(&next, last_problem).await? {
                Ok(judged) => (findings, usage) = judged,
                Err(not_yet) => return Ok(not_yet),
            },
            Some((Criterion { id, .. }, check @ (Check::Human(_) | Check::Review(_)), _)) => {
                match self.run.ruling_on(id) {
                    Some(answer) => findings.push(Finding::of_person(answer)),
                    None => {
                        let judged = matches!(check, Check::Review(_)).then_some(true);
                        return Ok(Progress::NeedsPerson(Matter::Criterion { id: id.clone(), judged }));
                    }
                }
            }
            Some((_, Check::GithubChecks { required, timeout }, _)) => {
                match Box::pin(self.github_checks(required, *timeout, workspace)).await? {
                    github_checks::Progress::Going(fact) => return Ok(Progress::Made(fact)),
                    github_checks::Progress::Finished(finding) => findings.push(finding),
                }
            }
        }
        grades.extend(next.iter().zip(findings).map(|(criterion, finding)| self.grade(criterion, finding)));
        Ok(Progress::Made(Fact::Graded { grades, commands, usage, is_last }))
    }

    fn grade(
        &self,
        criterion: &Criterion,
        Finding { faults, reason, output, base_was_red, is_uncounted }: Finding,
    ) -> Grade {
        let outcome = if faults > 0.0 { Outcome::Failed } else { Outcome::Passed };
        let reason = self.redactor.mask(&reason).into_owned();
        Grade {
            id: criterion.id.clone(),
            outcome,
            error: faults * criterion.weight,
            reason,
            output,
            base_was_red,
            is_uncounted,
            category: criterion.category,
        }
    }
}
