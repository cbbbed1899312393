//! Loop 2: grades an attempt, one criterion or one judge's reply at a time, from cheap to dear.
//!
//! An attempt's error is the weighted sum of what is wrong with it.

mod command;
mod content;
mod evidence;
mod finding;
mod github_checks;
mod judge;
mod links;
mod panel;
mod plan;
mod reading;
mod repository;
mod verdict;

pub use command::CommandCheck;
use content::Subject;
use finding::Finding;
pub use judge::{prompt as judge_prompt, system_prompt};
pub use plan::{Plan, by_hooks};
use repository::Named;
pub use repository::no_such_check;
pub use verdict::{parse as parse_verdict, schema as verdict_schema};

use crate::config::{Check, Criterion, ModelSettings};
use crate::conversation::Usage;
use crate::model::{self, Models};
use crate::redact::Redactor;
use crate::run::{Attempt, Fact, Grade, Outcome, Rubric, Run, Subject as Matter};
use crate::store::Store;
use crate::workspace::{Remote, Shell, Workspace};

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

impl Grader<'_> {
    /// `last_problem` is what was wrong with the judge's last reply.
    pub async fn step(
        &self,
        plan: Plan<'_>,
        attempt: &Attempt,
        workspace: &Workspace<'_>,
        last_problem: Option<&str>,
    ) -> Result<Progress, model::Error> {
        let Plan {
            settled: mut grades,
            next,
            is_last,
        } = plan;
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
                findings.push(content::scope(allowed, *max_lines, cwd, &attempt.diff))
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
            Some((_, Check::Links(_), _)) if attempt.diff.is_empty() => {
                findings.push(Finding::none())
            }
            Some((_, Check::Links(settings), cwd)) => {
                findings.push(Box::pin(links::check(settings, cwd, &self.before, workspace)).await?)
            }
            Some((criterion, Check::Command(command), _)) => {
                let check = CommandCheck::of_criterion(criterion, command);
                findings.push(Box::pin(self.command(&check, workspace, &mut commands)).await?);
            }
            Some((
                criterion,
                Check::Repository {
                    name,
                    new_only,
                    timeout,
                },
                _,
            )) => {
                let named = Named {
                    id: &criterion.id,
                    name,
                    new_only: *new_only,
                    timeout: *timeout,
                };
                let check = self.repository_check(named, &attempt.diff, workspace, &mut commands);
                findings.push(Box::pin(check).await?);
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
                        return Ok(Progress::NeedsPerson(Matter::Criterion {
                            id: id.clone(),
                            judged,
                        }));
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
        grades.extend(
            next.iter()
                .zip(findings)
                .map(|(criterion, finding)| self.grade(criterion, finding)),
        );
        Ok(Progress::Made(Fact::Graded {
            grades,
            commands: commands.split_off(self.run.commands.len()),
            usage,
            is_last,
        }))
    }

    fn grade(
        &self,
        criterion: &Criterion,
        Finding {
            faults,
            reason,
            output,
            base_was_red,
            is_uncounted,
            is_skipped,
        }: Finding,
    ) -> Grade {
        let outcome = if is_skipped {
            Outcome::Skipped
        } else if faults > 0.0 {
            Outcome::Failed
        } else {
            Outcome::Passed
        };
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
