//! Loop 2: grades an attempt, one criterion or one judge's reply at a time, from cheap to dear.
//!
//! An attempt's error is the weighted sum of what is wrong with it.

mod altered;
mod bench;
mod ci;
mod command;
mod content;
mod evidence;
mod facts;
mod finding;
mod judge;
mod links;
mod panel;
mod plan;
mod probe;
mod repository;
mod verdict;

pub use bench::CommandCheck;
use content::Subject;
pub use facts::{NO_SOURCE, NO_TOOL};
use finding::Finding;
pub use judge::{Matter, Question, system_prompt};
pub use plan::{Plan, by_hooks};
pub use probe::{BadAttempt, bad_attempts};
use ratchetd_core::conversation::Usage;
use ratchetd_core::harness::{Check, Criterion, Harness, ModelSettings, Rubric};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{self, Attempt, Decider, Fact, Grade, GradeOutcome, Run};
pub use repository::no_such_check;
pub use verdict::{parse as parse_verdict, schema as verdict_schema};

use crate::model::{self, Models};
use crate::store::Store;
use crate::workspace::{Remote, Shell, Workspace};

pub struct Grader<'a> {
    pub run: &'a Run,
    /// What counts as already broken is what is broken here.
    pub before: Workspace<'a>,
    /// From `before` to the attempt. On our own pull request, that is all of the pull request.
    pub diff: &'a str,
    pub harness: &'a Harness,
    pub rubric: &'a Rubric,
    pub models: &'a Models,
    pub judge_model: Option<&'a ModelSettings>,
    pub shell: &'a Shell<'a>,
    pub remote: Option<Remote<'a>>,
    pub store: &'a Store,
    pub redactor: &'a Redactor,
}

pub enum GradingStep {
    Made(Fact),
    NeedsPerson(run::Subject),
}

impl Grader<'_> {
    /// `last_problem` is what was wrong with the judge's last reply.
    pub async fn step(
        &self,
        plan: Plan<'_>,
        attempt: &Attempt,
        workspace: &Workspace<'_>,
        last_problem: Option<&str>,
    ) -> Result<GradingStep, model::Error> {
        let Plan {
            settled: mut grades,
            next,
            is_last,
            altered,
        } = plan;
        if let Some((grade, asked)) = altered {
            return self.rule_on_altered(grade, asked, last_problem).await;
        }
        // A record names the earlier command that it tries again.
        let mut commands = self.run.commands.clone();
        let mut usage = Usage::default();
        let mut findings = Vec::new();
        match next
            .first()
            .map(|criterion| (criterion, &criterion.check, &criterion.cwd))
        {
            None => {}
            Some((_, Check::Scope { allowed, max_lines }, cwd)) => {
                findings.push(content::scope(allowed, *max_lines, cwd, self.diff))
            }
            Some((
                _,
                Check::Matches {
                    pattern,
                    absent,
                    file,
                },
                cwd,
            )) => {
                let subject = Subject::read(attempt, workspace, cwd, file.as_ref()).await?;
                findings.push(
                    subject.map_or_else(Finding::one, |subject| subject.matches(pattern, *absent)),
                );
            }
            Some((_, Check::Schema { schema, file }, cwd)) => {
                let subject = Subject::read(attempt, workspace, cwd, file.as_ref()).await?;
                findings.push(subject.map_or_else(Finding::one, |subject| subject.fits(schema)));
            }
            Some((_, Check::Links(_), _)) if self.diff.is_empty() => findings.push(Finding::none()),
            Some((_, Check::Links(settings), cwd)) => {
                findings.push(Box::pin(links::check(settings, cwd, &self.before, workspace)).await?)
            }
            Some((criterion, Check::Command(command), _)) => {
                let check = CommandCheck::of_criterion(criterion, command);
                findings.push(Box::pin(self.commands(&[check], workspace, &mut commands)).await?);
            }
            Some((criterion, Check::Repository { name, .. }, _)) => {
                let check = self.repository_check(criterion, name, workspace, &mut commands);
                findings.push(Box::pin(check).await?);
            }
            Some((_, Check::Judge(_), _)) => {
                match self.judge(&next, Matter::Attempt, last_problem).await? {
                    Ok(judged) => (findings, usage) = judged,
                    Err(not_yet) => return Ok(not_yet),
                }
            }
            Some((Criterion { id, .. }, check @ (Check::Human(_) | Check::Review(_)), _)) => {
                match self.run.ruling_on(id) {
                    Some(answer) => findings.push(Finding::of_person(answer)),
                    None => {
                        let judged = matches!(check, Check::Review(_)).then_some(true);
                        return Ok(GradingStep::NeedsPerson(run::Subject::Criterion {
                            id: id.clone(),
                            judged,
                        }));
                    }
                }
            }
            Some((Criterion { id, .. }, Check::Ci { required, timeout }, _)) => {
                match Box::pin(self.github_checks(id, required, *timeout, workspace)).await? {
                    ci::CiState::Going(fact) => return Ok(GradingStep::Made(fact)),
                    ci::CiState::NeedsPerson(subject) => {
                        return Ok(GradingStep::NeedsPerson(subject));
                    }
                    ci::CiState::Finished(finding) => findings.push(finding),
                }
            }
        }
        grades.extend(
            next.iter()
                .zip(findings)
                .map(|(criterion, finding)| self.grade(criterion, finding)),
        );
        let awaits_ruling =
            |grade| altered::who_is_next(grade, attempt, self.run, self.harness).is_some();
        let is_last = is_last && !attempt.grades.iter().chain(&grades).any(awaits_ruling);
        Ok(GradingStep::Made(Fact::Graded {
            grades,
            commands: commands.split_off(self.run.commands.len()),
            usage,
            is_last,
        }))
    }

    fn grade(&self, criterion: &Criterion, finding: Finding) -> Grade {
        let outcome = match finding.faults > 0.0 {
            _ if finding.is_skipped => GradeOutcome::Skipped,
            true if finding.is_unverified => GradeOutcome::Unverified,
            true => GradeOutcome::Failed,
            false => GradeOutcome::Passed,
        };
        let by = match criterion.check {
            _ if self.run.ruling_on(&criterion.id).is_some() => Decider::Person,
            Check::Human(_) | Check::Review(_) => Decider::Person,
            Check::Judge(_) => Decider::Judge,
            Check::Ci { .. } => Decider::Ci,
            Check::Scope { .. }
            | Check::Matches { .. }
            | Check::Schema { .. }
            | Check::Links(_)
            | Check::Command(_)
            | Check::Repository { .. } => Decider::Code,
        };
        Grade {
            id: criterion.id.clone(),
            outcome,
            error: finding.faults * criterion.weight,
            reason: self.redactor.mask(&finding.reason).into_owned(),
            output: finding.output,
            base_was_red: finding.base_was_red,
            is_uncounted: finding.is_uncounted,
            category: criterion.category,
            by: (!finding.is_skipped).then_some(by),
            proof: finding.proof,
        }
    }
}
