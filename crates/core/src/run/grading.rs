//! How grades and votes add up to the error of an attempt.

use super::{Attempt, Fact, Grade, Phase, Run, Stop, Vote};

/// How many times in a row a judge is asked for a verdict that can be read.
const MAX_VERDICT_TRIES: u32 = 3;

#[derive(Clone, Debug, Default)]
pub struct Grading {
    /// The panel's votes so far on the criteria that are being judged.
    pub votes: Vec<Vote>,
    /// The index of the first attempt that can be the best. Those before it were made on a commit that the branch
    /// has left behind, or before a person rejected the work.
    pub(super) first_eligible: usize,
}

impl Run {
    pub(super) fn fold_grading(&mut self, fact: &Fact, phase: Phase) -> Option<Phase> {
        let Phase::Grading {
            invalid_verdicts, ..
        } = phase
        else {
            return None;
        };
        match fact {
            Fact::Voted { vote, .. } => {
                self.grading.votes.push(vote.clone());
                Some(Phase::GRADING)
            }
            Fact::Graded {
                grades,
                commands,
                is_last,
                ..
            } => {
                add_grades(self.attempts.last_mut()?, grades);
                self.commands.extend_from_slice(commands);
                self.memory.note_grades(grades);
                // Whatever was gathered for these grades is used up.
                self.publishing.ci_wait = None;
                self.hooks.attempt_failure = None;
                self.grading.votes.clear();
                self.questions.discard_answers();
                if !is_last {
                    return Some(Phase::GRADING);
                }
                score(&mut self.attempts);
                Some(Phase::Deciding)
            }
            Fact::VerdictUnreadable { problem, .. } if invalid_verdicts + 1 < MAX_VERDICT_TRIES => {
                Some(Phase::Grading {
                    invalid_verdicts: invalid_verdicts + 1,
                    problem: Some(problem.clone()),
                })
            }
            Fact::VerdictUnreadable { problem, .. } => Some(Phase::Stopping(Stop::GraderFailed {
                problem: problem.clone(),
            })),
            _ => None,
        }
    }
}

/// A grade replaces an earlier one for the same criterion.
fn add_grades(attempt: &mut Attempt, grades: &[Grade]) {
    for grade in grades.iter().cloned() {
        match attempt.grades.iter_mut().find(|known| known.id == grade.id) {
            Some(earlier) => *earlier = grade,
            None => attempt.grades.push(grade),
        }
    }
}

/// Sets the error of every attempt, because a new count of failures can raise that of an earlier, uncounted one.
fn score(attempts: &mut [Attempt]) {
    let worst_count = |id: &str| {
        let grades = attempts.iter().flat_map(|attempt| &attempt.grades);
        let counted = grades.filter(|grade| grade.id == id && !grade.is_uncounted);
        counted.fold(0.0, |worst, grade| grade.error.max(worst))
    };
    let error_of = |attempt: &Attempt| {
        let mut error = 0.0;
        for grade in &attempt.grades {
            error += grade.error;
            if grade.is_uncounted {
                error += worst_count(&grade.id);
            }
        }
        error
    };
    let errors: Vec<f64> = attempts.iter().map(error_of).collect();
    for (attempt, error) in attempts.iter_mut().zip(errors) {
        attempt.error = Some(error);
    }
}
