//! Holds a judge against the verdicts that people gave.

use anyhow::Context;
use ratchetd_core::event::{self, Answer, Timestamp};
use ratchetd_core::harness::{Check, Criterion, Harness};
use ratchetd_core::run::{Attempt, Fact, GradeOutcome, Stop, Subject};
use ratchetd_core::trial::Score;

use super::traces::Trace;
use super::{Lab, Window};
use crate::grade;

const MOST_RUNS: usize = 2_000;
/// As a criterion of a score: the judge failed what a person failed.
const CAUGHT: &str = "work that people failed";

/// A person's, on one attempt.
pub struct Verdict {
    pub trace: Trace,
    attempt: usize,
    /// `None` is for the attempt as a whole.
    criterion: Option<String>,
    pub passes: bool,
    /// What the judge said at the time.
    pub was_passed: bool,
}

/// The last of each run, newest first.
pub async fn verdicts(lab: &Lab<'_>) -> anyhow::Result<Vec<Verdict>> {
    let judged: Vec<_> = lab
        .agent
        .rubric
        .iter()
        .flat_map(|rubric| &rubric.criteria)
        .filter(|it| is_judged(it))
        .collect();
    let is_judged = |id: &str| judged.iter().any(|criterion| criterion.id == id);
    let traces = lab
        .traces(Window {
            runs: MOST_RUNS,
            since: Some(Timestamp::MIN_UTC),
        })
        .await?;
    let is_about_judge = |verdict: &Verdict| {
        // A person may have failed it for what another check caught.
        let is_judges = |attempt: &Attempt| {
            attempt
                .failed()
                .all(|grade| is_judged(&grade.id) || grade.id == Criterion::REVIEW)
                && attempt
                    .grades
                    .iter()
                    .any(|grade| is_judged(&grade.id) && grade.outcome != GradeOutcome::Skipped)
        };
        verdict.criterion.as_deref().map_or_else(
            || {
                verdict
                    .trace
                    .run
                    .attempts
                    .get(verdict.attempt)
                    .is_some_and(is_judges)
            },
            is_judged,
        )
    };
    Ok(traces
        .into_iter()
        .filter(|trace| trace.run.publishing.rebases == 0)
        .filter_map(last_verdict)
        .filter(is_about_judge)
        .collect())
}

fn is_judged(criterion: &Criterion) -> bool {
    matches!(criterion.check, Check::Judge(_))
}

fn last_verdict(trace: Trace) -> Option<Verdict> {
    let (mut attempts, mut asked, mut last) = (0_usize, None, None);
    for entry in &trace.run.entries {
        match &entry.fact {
            Fact::Attempted { .. } => attempts += 1,
            Fact::Asked(question) => {
                asked = Some(&question.subject).filter(|_| question.lineage.is_empty())
            }
            Fact::Answered { answer } if answer.by != Answer::CLOCK => {
                let (criterion, was_passed) = match asked {
                    Some(Subject::Criterion {
                        id,
                        judged: Some(judged),
                    }) => (
                        Some(id.clone()).filter(|id| id != Criterion::REVIEW),
                        *judged,
                    ),
                    Some(Subject::Publishing {
                        stop: Stop::Passed, ..
                    }) => (None, true),
                    _ => continue,
                };
                last = Some((
                    attempts.checked_sub(1)?,
                    criterion,
                    answer.verdict == event::Verdict::Approved,
                    was_passed,
                ));
            }
            _ => {}
        }
    }
    let unanimous = trace
        .opinions
        .first()
        .filter(|first| trace.opinions.iter().all(|it| it.is_good == first.is_good));
    let afterwards = unanimous
        .zip(trace.run.best_index())
        .map(|(opinion, best)| {
            (
                best,
                None,
                opinion.is_good,
                trace.run.attempts[best]
                    .failed()
                    .all(|grade| grade.id == Criterion::REVIEW),
            )
        });
    let (attempt, criterion, passes, was_passed) = afterwards.or(last)?;
    Some(Verdict {
        trace,
        attempt,
        criterion,
        passes,
        was_passed,
    })
}

/// A score passes if the judge of `harness` agrees with the person.
pub async fn score(
    lab: &Lab<'_>,
    salt: &str,
    label: &str,
    harness: &Harness,
    verdicts: &[Verdict],
) -> anyhow::Result<Vec<Option<Score>>> {
    let judge = harness
        .rubric
        .as_ref()
        .and_then(|rubric| Some((rubric, rubric.judge_model.as_ref()?)));
    let (rubric, judge) = judge.context("the rubric has no judged criterion")?;
    let agreement = async |Verdict {
                               trace: Trace { run, .. },
                               attempt,
                               criterion,
                               passes,
                               ..
                           }: &Verdict| {
        let (mut then, grades) = (run.at_attempt(*attempt)?, &run.attempts[*attempt].grades);
        let is_mechanical = |id: &str| {
            rubric
                .criteria
                .iter()
                .any(|it| it.id == id && it.check.statement().is_none() && id != Criterion::REVIEW)
        };
        if let Some(last) = then.attempts.last_mut() {
            last.grades = grades
                .iter()
                .filter(|grade| is_mechanical(&grade.id))
                .cloned()
                .collect();
        }
        let was_skipped = |id: &str| {
            grades
                .iter()
                .any(|grade| grade.id == id && grade.outcome == GradeOutcome::Skipped)
        };
        let criteria: Vec<_> = rubric
            .criteria
            .iter()
            .filter(|it| is_judged(it) && !was_skipped(&it.id))
            .collect();
        let ids: Vec<_> = criteria
            .iter()
            .map(|criterion| criterion.id.as_str())
            .collect();
        let question = grade::Question {
            run: &then,
            criteria: &criteria,
            matter: grade::QuestionKind::Attempt,
            whole_diff: None,
            redactor: &lab.redactor,
        };
        let (reply, usage) = lab
            .ask(salt, judge, &question.prompt(rubric, judge, None))
            .await?;
        let answers = grade::parse_verdict(&reply, &ids).map_err(|problem| {
            format!(
                "run {}: the judge's reply was no verdict: {problem}",
                run.id
            )
        });
        Ok(answers.map(|answers| {
            let mut relevant = ids
                .iter()
                .zip(answers)
                .filter(|(id, _)| criterion.as_ref().is_none_or(|only| only == *id));
            let agrees = relevant.all(|(_, answer)| answer.pass) == *passes;
            Score {
                passed: agrees,
                attempts: 1,
                usage,
                criteria: (!passes)
                    .then(|| (CAUGHT.to_owned(), agrees))
                    .into_iter()
                    .collect(),
            }
        }))
    };
    lab.score_each(label, verdicts, agreement).await
}
