//! Asks whether the request called for the old tests that an attempt did not keep: first the judge, then a person.

use ratchetd_core::conversation::Usage;
use ratchetd_core::event::{Answer, Verdict};
use ratchetd_core::harness::{Check, Criterion, Harness};
use ratchetd_core::run::{Altered, Attempt, Fact, Grade, GradeOutcome, Ruling, Run, Subject};
use ratchetd_core::text::excerpt;

use super::judge::Matter;
use super::{Grader, GradingStep, command};
use crate::model;

/// A judge grows careless with more than this in one request.
const ASKED_AT_ONCE: usize = 20;
/// Past this, only a person can allow them.
const MOST_ASKED: usize = 200;
const LONGEST_REASON: usize = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum Asked {
    Judge,
    Person,
}

/// What the judge is asked of one test.
pub fn statement(Altered { test, how, .. }: &Altered) -> String {
    format!(
        "The request calls for this change to the tests: {test:?} {how}. It does if it asks for that, or asks for a \
         change of behaviour or of an interface that the old test rules out, or if the old test still checks the same \
         thing in another form. A request to fix a bug, or to make tests pass, does not by itself call for it."
    )
}

fn all_altered(grade: &Grade) -> impl Iterator<Item = &Altered> {
    grade.proof.iter().flat_map(|proof| &proof.altered)
}

/// Whether the tests that were not kept are all that is wrong with it.
fn hangs_on_altered(grade: &Grade) -> bool {
    let proofs = || grade.proof.iter();
    proofs().all(|it| it.problem.is_none()) && proofs().any(|it| it.unallowed().next().is_some())
}

/// Who has yet to be asked about `grade`, which is one of `attempt`'s or is about to be.
pub fn who_is_next(
    grade: &Grade,
    attempt: &Attempt,
    run: &Run,
    harness: &Harness,
) -> Option<Asked> {
    if !hangs_on_altered(grade) {
        return None;
    }
    let has_judge = harness
        .rubric
        .as_ref()
        .is_some_and(|it| it.judge_model.is_some());
    let can_judge = has_judge && all_altered(grade).count() <= MOST_ASKED;
    if can_judge && all_altered(grade).any(|it| it.ruling.is_none()) {
        return Some(Asked::Judge);
    }
    let is_by_person = |it: &Altered| {
        it.ruling
            .as_ref()
            .is_some_and(|ruling| ruling.person.is_some())
    };
    let previous = run.attempts.iter().rev().nth(1).into_iter();
    let previous: Vec<&Altered> = previous
        .flat_map(|it| &it.grades)
        .flat_map(all_altered)
        .collect();
    let as_before = |test: &Altered| previous.iter().copied().find(|it| it.is_same_as(test));
    let open = || all_altered(grade).filter(|it| !it.is_allowed());
    let was_refused = |test: &Altered| {
        is_by_person(test) || as_before(test).is_some_and(|it| is_by_person(it) && !it.is_allowed())
    };
    // After the judge's no, the agent gets one chance to do without before anyone is troubled.
    let is_final = !can_judge
        || open().all(|test| as_before(test).is_some())
        || run.attempts.len() >= harness.max_attempts.get() as usize;
    let has_other_failure = attempt
        .failed()
        .any(|it| it.id != grade.id && !hangs_on_altered(it));
    let has_people = !harness.approvals.approvers.is_empty() && !run.request.is_dry;
    (has_people && is_final && !has_other_failure && !open().any(was_refused))
        .then_some(Asked::Person)
}

impl Grader<'_> {
    /// Gives `grade` again, with the rulings of whoever is `asked`.
    pub(super) async fn rule_on_altered(
        &self,
        grade: &Grade,
        asked: Asked,
        last_problem: Option<&str>,
    ) -> Result<GradingStep, model::Error> {
        let mut grade = grade.clone();
        let faults = |grade: &Grade| {
            all_altered(grade)
                .filter(|it| !it.is_allowed())
                .map(|it| it.cases)
                .sum::<usize>()
        };
        let weight = grade.error / faults(&grade) as f64;
        let altered = grade.proof.iter_mut().flat_map(|proof| &mut proof.altered);
        let mut usage = Usage::default();
        match asked {
            Asked::Judge => {
                let open = altered.filter(|it| it.ruling.is_none());
                let open: Vec<&mut Altered> = open.take(ASKED_AT_ONCE).collect();
                let criterion = |(number, test): (u32, &&mut Altered)| {
                    Criterion::plain(
                        format!("test-change-{number}"),
                        Check::Judge(statement(test)),
                    )
                };
                let criteria: Vec<Criterion> = (1..).zip(&open).map(criterion).collect();
                let criteria = Vec::from_iter(&criteria);
                let findings;
                (findings, usage) = match self
                    .judge(&criteria, Matter::AlteredTests, last_problem)
                    .await?
                {
                    Ok(judged) => judged,
                    Err(not_yet) => return Ok(not_yet),
                };
                for (test, finding) in open.into_iter().zip(findings) {
                    test.ruling = Some(Ruling {
                        allowed: finding.faults == 0.0,
                        person: None,
                        reason: excerpt(&self.redactor.mask(&finding.reason), LONGEST_REASON),
                    });
                }
            }
            Asked::Person => {
                let Some(answer) = self.run.ruling_on(&grade.id) else {
                    let id = grade.id;
                    return Ok(GradingStep::NeedsPerson(Subject::Criterion {
                        id,
                        judged: None,
                    }));
                };
                for test in altered.filter(|it| !it.is_allowed()) {
                    test.ruling = Some(Ruling {
                        allowed: answer.verdict == Verdict::Approved && answer.by != Answer::CLOCK,
                        person: Some(answer.by.clone()),
                        reason: excerpt(&answer.story(), LONGEST_REASON),
                    });
                }
            }
        }
        grade.error = weight * faults(&grade) as f64;
        grade.reason = command::reason(&grade.proof);
        if faults(&grade) == 0 {
            (grade.outcome, grade.output) = (GradeOutcome::Passed, String::new());
        }
        Ok(GradingStep::Made(Fact::Graded {
            grades: vec![grade],
            commands: Vec::new(),
            usage,
            is_last: false,
        }))
    }
}
