//! Collects the verdicts that people gave on judged work, and scores a judge by its agreement with them.

use anyhow::Context;
use ratchetd_core::event::{self, Answer, Timestamp};
use ratchetd_core::harness::{Check, Criterion, Harness, ModelSettings, Rubric};
use ratchetd_core::id::ThreadId;
use ratchetd_core::run::{Attempt, Fact, GradeOutcome, Run, Stop, Subject};
use ratchetd_core::trial::Score;

use super::traces::Trace;
use super::{Improver, Window};
use crate::grade;

const MAX_RUNS: usize = 2_000;
/// A score has a criterion of this name if a person failed the work. It passes if the judge failed the work too.
const FAILED_BY_PEOPLE: &str = "work that people failed";

/// A person's verdict on one attempt.
pub struct Verdict {
    pub trace: Trace,
    pub ruling: Ruling,
}

pub struct Ruling {
    /// The attempt's index in the run.
    attempt: usize,
    /// This is `None` if the verdict is on the attempt as a whole.
    criterion: Option<String>,
    pub person_passed: bool,
    /// What the judge said at the time.
    pub judge_passed: bool,
}

impl Verdict {
    pub fn thread(&self) -> &ThreadId {
        &self.trace.run.request.thread
    }

    /// Whether the verdict says anything about a judge of the criteria `judged`.
    fn is_about(&self, judged: &[&str]) -> bool {
        if let Some(criterion) = &self.ruling.criterion {
            return judged.contains(&criterion.as_str());
        }
        let Some(attempt) = self.trace.run.attempts.get(self.ruling.attempt) else {
            return false;
        };
        // A person may have failed the attempt for what another check caught.
        let failed_other_check = attempt
            .failed()
            .any(|grade| !judged.contains(&grade.id.as_str()) && grade.id != Criterion::REVIEW);
        let was_judged = attempt.grades.iter().any(|grade| {
            judged.contains(&grade.id.as_str()) && grade.outcome != GradeOutcome::Skipped
        });
        was_judged && !failed_other_check
    }
}

/// Returns the last verdict on each run, newest first.
pub async fn list(improver: &Improver<'_>) -> anyhow::Result<Vec<Verdict>> {
    let rubric = improver.agent.rubric.iter();
    let judged: Vec<_> = rubric
        .flat_map(|rubric| &rubric.criteria)
        .filter(|criterion| is_judged(criterion))
        .map(|criterion| criterion.id.as_str())
        .collect();
    let window = Window {
        runs: MAX_RUNS,
        since: Some(Timestamp::MIN_UTC),
    };
    let traces = improver.live_traces(window).await?;
    Ok(traces
        .into_iter()
        .filter(|trace| trace.run.publishing.rebases == 0)
        .filter_map(last_verdict)
        .filter(|verdict| verdict.is_about(&judged))
        .collect())
}

fn is_judged(criterion: &Criterion) -> bool {
    matches!(criterion.check, Check::Judge(_))
}

/// Ratings come after the run, so they outrank an answer that was given during it.
fn last_verdict(trace: Trace) -> Option<Verdict> {
    let ruling = ruling_from_ratings(&trace).or_else(|| ruling_from_answers(&trace.run))?;
    Some(Verdict { trace, ruling })
}

/// Ratings count only if they all agree.
fn ruling_from_ratings(trace: &Trace) -> Option<Ruling> {
    let is_good = trace.ratings.first()?.is_good;
    if trace.ratings.iter().any(|rating| rating.is_good != is_good) {
        return None;
    }
    let best = trace.run.best_index()?;
    let mut failed = trace.run.attempts[best].failed();
    Some(Ruling {
        attempt: best,
        criterion: None,
        person_passed: is_good,
        judge_passed: failed.all(|grade| grade.id == Criterion::REVIEW),
    })
}

/// Finds the last answer that a person gave on work which the judge had graded. A sub-agent's questions do not count.
fn ruling_from_answers(run: &Run) -> Option<Ruling> {
    let mut attempts = 0_usize;
    let mut asked = None;
    let mut last = None;
    for entry in &run.entries {
        match &entry.fact {
            Fact::Attempted { .. } => attempts += 1,
            Fact::Asked(question) if question.lineage.is_empty() => asked = Some(&question.subject),
            Fact::Asked(_) => asked = None,
            Fact::Answered { answer } if answer.by != Answer::CLOCK => {
                let (criterion, judge_passed) = match asked {
                    Some(Subject::Criterion {
                        id,
                        judged: Some(judged),
                    }) => {
                        let is_review = id == Criterion::REVIEW;
                        (if is_review { None } else { Some(id.clone()) }, *judged)
                    }
                    Some(Subject::Publishing {
                        stop: Stop::Passed, ..
                    }) => (None, true),
                    Some(_) | None => continue,
                };
                last = Some(Ruling {
                    attempt: attempts.checked_sub(1)?,
                    criterion,
                    person_passed: answer.verdict == event::Verdict::Approved,
                    judge_passed,
                });
            }
            _ => {}
        }
    }
    last
}

/// Has the judge of `harness` grade each attempt again. A score passes if the judge agrees with the person.
pub async fn score_judge(
    improver: &Improver<'_>,
    salt: &str,
    label: &str,
    harness: &Harness,
    verdicts: &[Verdict],
) -> anyhow::Result<Vec<Option<Score>>> {
    const NO_JUDGE: &str = "the rubric has no judged criterion";

    let rubric = harness.rubric.as_ref().context(NO_JUDGE)?;
    let judge = rubric.judge_model.as_ref().context(NO_JUDGE)?;
    let score = async |verdict: &Verdict| judge_again(improver, salt, rubric, judge, verdict).await;
    improver.score_each(label, verdicts, score).await
}

/// The inner error says why the judge's reply gave no score.
async fn judge_again(
    improver: &Improver<'_>,
    salt: &str,
    rubric: &Rubric,
    judge: &ModelSettings,
    verdict: &Verdict,
) -> anyhow::Result<Result<Score, String>> {
    let ruling = &verdict.ruling;
    let run = &verdict.trace.run;
    let unjudged = before_judging(run, ruling.attempt, rubric)?;
    let criteria = criteria_to_judge(rubric, &run.attempts[ruling.attempt]);
    let question = grade::Question {
        run: &unjudged,
        criteria: &criteria,
        matter: grade::QuestionKind::Attempt,
        whole_diff: None,
        redactor: &improver.redactor,
    };
    let prompt = question.prompt(rubric, judge, None);
    let (reply, usage) = improver.ask(salt, judge, &prompt).await?;
    let ids: Vec<_> = criteria
        .iter()
        .map(|criterion| criterion.id.as_str())
        .collect();
    let answers = match grade::parse_verdict(&reply, &ids) {
        Ok(answers) => answers,
        Err(problem) => {
            let id = &run.id;
            return Ok(Err(format!(
                "run {id}: the judge's reply was no verdict: {problem}"
            )));
        }
    };
    let mut judge_passes = true;
    for (id, answer) in ids.into_iter().zip(answers) {
        if ruling.criterion.as_deref().is_none_or(|only| only == id) {
            judge_passes &= answer.pass;
        }
    }
    let agrees = judge_passes == ruling.person_passed;
    let mut score = Score {
        passed: agrees,
        solved: None,
        attempts: 1,
        usage,
        criteria: Default::default(),
    };
    if !ruling.person_passed {
        score.criteria.insert(FAILED_BY_PEOPLE.to_owned(), agrees);
    }
    Ok(Ok(score))
}

/// Returns the run as it was at an attempt, with only the grades that code gave.
fn before_judging(run: &Run, attempt: usize, rubric: &Rubric) -> anyhow::Result<Run> {
    let is_graded_by_code = |id: &str| {
        let mut criteria = rubric.criteria.iter();
        id != Criterion::REVIEW
            && criteria.any(|criterion| criterion.id == id && criterion.check.statement().is_none())
    };
    let mut earlier = run.at_attempt(attempt)?;
    if let Some(last) = earlier.attempts.last_mut() {
        last.grades.clone_from(&run.attempts[attempt].grades);
        last.grades.retain(|grade| is_graded_by_code(&grade.id));
    }
    Ok(earlier)
}

fn criteria_to_judge<'a>(rubric: &'a Rubric, attempt: &Attempt) -> Vec<&'a Criterion> {
    let was_skipped = |id: &str| {
        let mut grades = attempt.grades.iter();
        grades.any(|grade| grade.id == id && grade.outcome == GradeOutcome::Skipped)
    };
    let criteria = rubric.criteria.iter();
    criteria
        .filter(|criterion| is_judged(criterion) && !was_skipped(&criterion.id))
        .collect()
}
