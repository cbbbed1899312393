//! Loop 2: grades an attempt, one criterion or one judge's reply at a time, with the cheapest checks first.
//!
//! A [`Plan`] says what to check next, and [`Grader::step`] checks it and returns a fact for the journal. Each
//! criterion yields a [`Finding`]. An attempt's error is the weighted sum of the faults in its findings.

mod altered;
mod ci;
mod command;
mod content;
mod facts;
mod finding;
mod judge;
mod links;
mod plan;
mod review;

pub use command::{CommandCheck, RealCommit, no_such_check};
use content::CheckedText;
pub use facts::{NO_SOURCE, NO_TOOL};
use finding::Finding;
pub use judge::{
    BadAttempt, Question, QuestionKind, bad_attempts, needs_whole_diff, next_judge_prompt,
    parse_verdict, system_prompt, verdict_schema,
};
pub use plan::{Plan, branch_point, by_conflicts, by_hooks};
use ratchetd_core::conversation::Usage;
use ratchetd_core::harness::{Check, Criterion, Harness, ModelSettings, Rubric};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{self, Attempt, CommandRecord, Decider, Fact, Grade, GradeOutcome, Run};
pub use review::Verifier;

use crate::model::{self, Caller};
use crate::store::Store;
use crate::workspace::{Remote, Shell, Workspace};

/// Holds what is needed to grade the last attempt of a run.
pub struct Grader<'a> {
    pub run: &'a Run,
    /// The files before the change. Whatever fails on them counts as already broken.
    pub before: Workspace<'a>,
    /// The diff from `before` to the attempt. On our own pull request, that is all of the pull request.
    pub diff: &'a str,
    pub harness: &'a Harness,
    pub rubric: &'a Rubric,
    pub models: Caller<'a>,
    pub judge_model: Option<&'a ModelSettings>,
    pub shell: &'a Shell<'a>,
    pub remote: Option<Remote<'a>>,
    pub store: &'a Store,
    pub redactor: &'a Redactor,
}

/// The result of one step of grading.
pub enum GradingStep {
    /// The caller records this fact, and plans the next step from it.
    Made(Fact),
    /// Grading cannot go on until a person answers a question about this subject.
    NeedsPerson(run::Subject),
}

/// How far the check of some criteria got in one step.
enum Evaluation {
    /// There is a finding for each criterion, in the order of the criteria.
    Finished {
        findings: Vec<Finding>,
        usage: Usage,
    },
    /// The criteria are checked again after this step, which may be one vote of a panel or a wait for CI.
    Pending(GradingStep),
}

impl Evaluation {
    fn without_usage(findings: Vec<Finding>) -> Self {
        Self::Finished {
            findings,
            usage: Usage::default(),
        }
    }

    fn needs_person(subject: run::Subject) -> Self {
        Self::Pending(GradingStep::NeedsPerson(subject))
    }
}

impl Grader<'_> {
    /// Performs the step that `plan` names. `last_problem` is what was wrong with the judge's last reply.
    pub async fn step(
        &self,
        plan: Plan<'_>,
        attempt: &Attempt,
        workspace: &Workspace<'_>,
        last_problem: Option<&str>,
    ) -> Result<GradingStep, model::Error> {
        if let Some((grade, reviewer)) = plan.review {
            return self
                .review_altered_tests(grade, reviewer, last_problem)
                .await;
        }
        // The run's earlier records come first, because a new record names the earlier command that it retries.
        let mut records = self.run.commands.clone();
        let evaluation = self.evaluate(&plan.next, attempt, workspace, last_problem, &mut records);
        let (findings, usage) = match evaluation.await? {
            Evaluation::Finished { findings, usage } => (findings, usage),
            Evaluation::Pending(step) => return Ok(step),
        };

        let mut grades = plan.settled;
        for (criterion, finding) in plan.next.iter().zip(findings) {
            grades.push(self.grade(criterion, finding));
        }
        let needs_review =
            |grade| altered::next_reviewer(grade, attempt, self.run, self.harness).is_some();
        let is_last = plan.is_last && !attempt.grades.iter().chain(&grades).any(needs_review);
        Ok(GradingStep::Made(Fact::Graded {
            grades,
            commands: records.split_off(self.run.commands.len()),
            usage,
            is_last,
        }))
    }

    /// Checks `criteria`, of which there are several only when the judge decides them together.
    async fn evaluate(
        &self,
        criteria: &[&Criterion],
        attempt: &Attempt,
        workspace: &Workspace<'_>,
        last_problem: Option<&str>,
        records: &mut Vec<CommandRecord>,
    ) -> Result<Evaluation, model::Error> {
        let Some(criterion) = criteria.first() else {
            return Ok(Evaluation::without_usage(Vec::new()));
        };
        let Criterion { id, cwd, check, .. } = criterion;
        let finding = match check {
            Check::Scope { allowed, max_lines } => {
                content::check_scope(allowed, *max_lines, cwd, self.diff)
            }
            Check::Matches {
                pattern,
                absent,
                file,
            } => {
                let text = CheckedText::read(attempt, workspace, cwd, file.as_ref()).await?;
                text.check_pattern(pattern, *absent)
            }
            Check::Schema { schema, file } => {
                let text = CheckedText::read(attempt, workspace, cwd, file.as_ref()).await?;
                text.check_schema(schema)
            }
            Check::Links(_) if self.diff.is_empty() => Finding::none(),
            Check::Links(settings) => {
                Box::pin(links::check(settings, cwd, &self.before, workspace)).await?
            }
            Check::Command(command) => {
                let check = CommandCheck::of_criterion(criterion, command);
                Box::pin(self.check_commands(&[check], workspace, records)).await?
            }
            Check::Repository { name, .. } => {
                Box::pin(self.check_repository(criterion, name, workspace, records)).await?
            }
            Check::Judge(_) => {
                return self
                    .judge(criteria, QuestionKind::Attempt, last_problem)
                    .await;
            }
            Check::Human(_) | Check::Review(_) => {
                let Some(answer) = self.run.ruling_on(id) else {
                    // Only an attempt that has passed everything else is reviewed.
                    let judged = matches!(check, Check::Review(_)).then_some(true);
                    let id = id.clone();
                    return Ok(Evaluation::needs_person(run::Subject::Criterion {
                        id,
                        judged,
                    }));
                };
                Finding::of_person(answer)
            }
            Check::Ci { required, timeout } => {
                match Box::pin(self.ci_checks(id, required, *timeout, workspace)).await? {
                    ci::CiState::Going(fact) => {
                        return Ok(Evaluation::Pending(GradingStep::Made(fact)));
                    }
                    ci::CiState::NeedsPerson(subject) => {
                        return Ok(Evaluation::needs_person(subject));
                    }
                    ci::CiState::Finished(finding) => finding,
                }
            }
        };
        Ok(Evaluation::without_usage(vec![finding]))
    }

    fn grade(&self, criterion: &Criterion, finding: Finding) -> Grade {
        let outcome = finding.outcome();
        Grade {
            id: criterion.id.clone(),
            outcome,
            error: finding.faults * criterion.weight,
            reason: self.redactor.mask(&finding.reason).into_owned(),
            output: finding.output,
            base_was_red: finding.base_was_red,
            is_uncounted: finding.is_uncounted,
            category: criterion.category,
            by: (outcome != GradeOutcome::Skipped).then(|| self.decider(criterion)),
            proof: finding.proof,
        }
    }

    fn decider(&self, criterion: &Criterion) -> Decider {
        if self.run.ruling_on(&criterion.id).is_some() {
            return Decider::Person;
        }
        match criterion.check {
            Check::Human(_) | Check::Review(_) => Decider::Person,
            Check::Judge(_) => Decider::Judge,
            Check::Ci { .. } => Decider::Ci,
            Check::Scope { .. }
            | Check::Matches { .. }
            | Check::Schema { .. }
            | Check::Links(_)
            | Check::Command(_)
            | Check::Repository { .. } => Decider::Code,
        }
    }
}
