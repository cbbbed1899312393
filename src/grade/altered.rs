//! Reviews the old tests that an attempt removed, skipped or rewrote.
//!
//! Each is a fault unless the request called for the change. The judge is asked about that first, and then a person.

use ratchetd_core::conversation::Usage;
use ratchetd_core::event::{Answer, Verdict};
use ratchetd_core::harness::{Check, Criterion, Harness};
use ratchetd_core::run::{
    Altered, Attempt, Fact, Grade, GradeOutcome, Proof, Ruling, Run, Subject,
};
use ratchetd_core::text::excerpt;

use super::judge::{QuestionKind, test_change_statement};
use super::{Evaluation, Finding, Grader, GradingStep, command};
use crate::model;

/// A judge grows careless with more tests than this in one request.
const MAX_TESTS_PER_REQUEST: usize = 20;
/// When more tests than this were altered, only a person can allow them.
const MAX_TESTS_FOR_JUDGE: usize = 200;
const MAX_REASON_LENGTH: usize = 300;

/// Who decides whether the request called for a change to old tests.
#[derive(Clone, Copy, PartialEq)]
pub enum Reviewer {
    Judge,
    Person,
}

/// Says who has yet to review the altered tests of `grade`, which is one of `attempt`'s grades or is about to be.
pub fn next_reviewer(
    grade: &Grade,
    attempt: &Attempt,
    run: &Run,
    harness: &Harness,
) -> Option<Reviewer> {
    if !fails_only_for_altered_tests(grade) {
        return None;
    }
    let has_judge = harness
        .rubric
        .as_ref()
        .is_some_and(|rubric| rubric.judge_model.is_some());
    let can_judge = has_judge && altered_tests(grade).count() <= MAX_TESTS_FOR_JUDGE;
    if can_judge && altered_tests(grade).any(|test| test.ruling.is_none()) {
        return Some(Reviewer::Judge);
    }

    let unallowed = || grade.proof.iter().flat_map(Proof::unallowed);
    // After the judge refuses, the agent gets one chance to keep the tests before a person is asked.
    let has_had_its_chance = !can_judge
        || unallowed().all(|test| in_previous_attempt(test, run).is_some())
        || run.attempts.len() >= harness.max_attempts.get() as usize;
    let was_refused_by_person = unallowed().any(|test| {
        is_refused_by_person(test)
            || in_previous_attempt(test, run).is_some_and(is_refused_by_person)
    });
    let has_other_failure = attempt
        .failed()
        .any(|other| other.id != grade.id && !fails_only_for_altered_tests(other));
    let can_ask_person = !harness.approvals.approvers.is_empty() && !run.request.is_dry;
    let asks_person =
        can_ask_person && has_had_its_chance && !has_other_failure && !was_refused_by_person;
    asks_person.then_some(Reviewer::Person)
}

impl Grader<'_> {
    /// Adds the rulings of `reviewer` to `grade`, and returns the new grade as a fact.
    pub(super) async fn review_altered_tests(
        &self,
        grade: &Grade,
        reviewer: Reviewer,
        last_problem: Option<&str>,
    ) -> Result<GradingStep, model::Error> {
        let criteria = next_criteria(grade);
        let mut grade = grade.clone();
        let tests = grade.proof.iter_mut().flat_map(|proof| &mut proof.altered);
        let usage = match reviewer {
            Reviewer::Judge => {
                let unreviewed = tests.filter(|test| test.ruling.is_none());
                let batch: Vec<&mut Altered> = unreviewed.take(criteria.len()).collect();
                let criteria = Vec::from_iter(&criteria);
                let (findings, usage) = match self
                    .judge(&criteria, QuestionKind::AlteredTests, last_problem)
                    .await?
                {
                    Evaluation::Finished { findings, usage } => (findings, usage),
                    Evaluation::Pending(step) => return Ok(step),
                };
                for (test, finding) in batch.into_iter().zip(findings) {
                    test.ruling = Some(self.judge_ruling(&finding));
                }
                usage
            }
            Reviewer::Person => {
                let Some(answer) = self.run.ruling_on(&grade.id) else {
                    let id = grade.id;
                    return Ok(GradingStep::NeedsPerson(Subject::Criterion {
                        id,
                        judged: None,
                    }));
                };
                for test in tests.filter(|test| !test.is_allowed()) {
                    test.ruling = Some(person_ruling(answer));
                }
                Usage::default()
            }
        };
        Ok(GradingStep::Made(Fact::Graded {
            grades: vec![self.rescore(grade)],
            commands: Vec::new(),
            usage,
            is_last: false,
        }))
    }

    fn judge_ruling(&self, finding: &Finding) -> Ruling {
        Ruling {
            allowed: !finding.has_faults(),
            person: None,
            reason: excerpt(&self.redactor.mask(&finding.reason), MAX_REASON_LENGTH),
        }
    }

    /// Scores a grade whose only faults are altered tests by those that are still not allowed.
    fn rescore(&self, mut grade: Grade) -> Grade {
        let criterion = self
            .rubric
            .criteria
            .iter()
            .find(|criterion| criterion.id == grade.id);
        let weight = criterion.map_or(1.0, |criterion| criterion.weight);
        let faults: usize = grade.proof.iter().map(Proof::unallowed_cases).sum();
        grade.error = weight * faults as f64;
        grade.reason = command::describe_problems(&grade.proof);
        if faults == 0 {
            grade.outcome = GradeOutcome::Passed;
            grade.output.clear();
        }
        grade
    }
}

/// Makes a criterion out of each of the tests of `grade` that the judge is asked about next.
pub(super) fn next_criteria(grade: &Grade) -> Vec<Criterion> {
    let unreviewed = altered_tests(grade).filter(|test| test.ruling.is_none());
    let tests = unreviewed.take(MAX_TESTS_PER_REQUEST);
    let mut criteria = Vec::new();
    for (number, test) in (1..).zip(tests) {
        let check = Check::Judge(test_change_statement(test));
        criteria.push(Criterion::plain(format!("test-change-{number}"), check));
    }
    criteria
}

/// An approval that came from a time-out, and not from a person, allows nothing.
fn person_ruling(answer: &Answer) -> Ruling {
    Ruling {
        allowed: answer.verdict == Verdict::Approved && answer.by != Answer::CLOCK,
        person: Some(answer.by.clone()),
        reason: excerpt(&answer.describe(), MAX_REASON_LENGTH),
    }
}

fn altered_tests(grade: &Grade) -> impl Iterator<Item = &Altered> {
    grade.proof.iter().flat_map(|proof| &proof.altered)
}

fn fails_only_for_altered_tests(grade: &Grade) -> bool {
    let has_other_problem = grade.proof.iter().any(|proof| proof.problem.is_some());
    !has_other_problem && altered_tests(grade).any(|test| !test.is_allowed())
}

/// Finds the same alteration in the attempt before the last one.
fn in_previous_attempt<'r>(test: &Altered, run: &'r Run) -> Option<&'r Altered> {
    let previous = run.attempts.iter().rev().nth(1)?;
    previous
        .grades
        .iter()
        .flat_map(altered_tests)
        .find(|earlier| earlier.is_same_as(test))
}

fn is_refused_by_person(test: &Altered) -> bool {
    test.ruling
        .as_ref()
        .is_some_and(|ruling| ruling.person.is_some() && !ruling.allowed)
}
