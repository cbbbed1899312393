//! A run's attempts: which is the best, and whether to make another.

use super::repeats::Repeats;
use super::{
    Action, Changes, Fact, Grade, GradeOutcome, IllegalEntry, Notice, Phase, Run, Step, Stop,
};
use crate::attempts::{MAX_REPEATS, best_index, count_repeats};
use crate::controller::{self, History};
use crate::conversation::Usage;
use crate::event::Timestamp;
use crate::harness::{Harness, Point};
use crate::id::digest;
use crate::text::count;

/// An answer of the agent, with the files as it left them.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Attempt {
    pub answer: String,
    pub diff: String,
    pub grades: Vec<Grade>,
    /// This is `None` until every criterion has its grade.
    pub error: Option<f64>,
    #[serde(skip)]
    pub changes: Changes,
    /// When it was made, which is also the date of its commit.
    #[serde(skip)]
    pub at: Timestamp,
}

/// The attempt that the agent is working on.
#[derive(Clone, Debug, Default)]
pub(super) struct CurrentAttempt {
    /// How many replies the model has given in it.
    pub turns: u32,
    pub repeats: Repeats,
    /// The files as it found them.
    began_with: Changes,
}

impl Attempt {
    /// The grades that count against it.
    pub fn failed(&self) -> impl Iterator<Item = &Grade> {
        self.grades
            .iter()
            .filter(|grade| grade.outcome.is_failure() || grade.outcome == GradeOutcome::NotReached)
    }

    /// Identifies what an approver is shown of it.
    pub(super) fn digest(&self) -> String {
        digest(&[&self.answer, &self.diff])
    }

    /// Whether it is the same work as `earlier`, and fails in the same way.
    fn repeats(&self, earlier: &Self, harness: &Harness) -> bool {
        // A judge words the same complaint differently each time, so reasons are not compared.
        let failures = |attempt: &Self| {
            Vec::from_iter(
                attempt
                    .failed()
                    .map(|grade| (grade.id.clone(), grade.error)),
            )
        };
        let reads_only_files = |grade: &Grade| {
            let mut criteria = harness.rubric.iter().flat_map(|rubric| &rubric.criteria);
            criteria.any(|criterion| criterion.id == grade.id && !criterion.check.reads_answer())
        };
        // Where the answer is what fell short, a new answer is new work.
        let mut checked = self.failed().filter(|grade| grade.outcome.is_failure());
        let is_same_work = earlier.answer == self.answer || checked.all(reads_only_files);
        let has_same_files = earlier.changes.iter().all(|(path, before)| {
            let after = self.changes.get(path);
            after.is_none_or(|after| after == before)
        });
        earlier.diff == self.diff
            && has_same_files
            && is_same_work
            && failures(earlier) == failures(self)
    }
}

impl Run {
    /// The attempt to answer with. One that was not graded never displaces one that was.
    pub fn best(&self) -> Option<&Attempt> {
        let index = self.best_index().unwrap_or(self.grading.first_eligible);
        self.attempts.get(index)
    }

    /// The index of the best graded attempt that can still be published.
    pub fn best_index(&self) -> Option<usize> {
        let first = self.grading.first_eligible;
        Some(first + best_index(self.errors().get(first..)?)?)
    }

    /// The error of each graded attempt.
    pub fn errors(&self) -> Vec<f64> {
        self.attempts
            .iter()
            .map_while(|attempt| attempt.error)
            .collect()
    }

    /// The errors, if they all come from one loop of attempts. After a rebase or a rejection, they do not.
    pub fn trajectory(&self) -> Option<Vec<f64>> {
        let errors = self.errors();
        (!errors.is_empty() && self.grading.first_eligible == 0).then_some(errors)
    }

    /// The grade by which a person turned down the best attempt, or the same work in another attempt.
    ///
    /// It is `None` if the best attempt passed.
    pub fn rejection(&self) -> Option<&Grade> {
        let best = self.best().filter(|best| best.error != Some(0.0))?;
        let is_same_work = |other: &&Attempt| {
            other.diff == best.diff && (!other.diff.is_empty() || other.answer == best.answer)
        };
        let attempts = self.attempts.iter().filter(is_same_work);
        attempts
            .flat_map(Attempt::failed)
            .find(|grade| grade.is_rejection())
    }

    /// What each attempt and its grading used.
    pub fn attempt_usages(&self) -> impl Iterator<Item = Usage> {
        (1..=self.attempts.len() as u32).map(|attempt| {
            let mut sum = Usage::default();
            for entry in &self.entries {
                if entry.path.first() == Some(&attempt)
                    && let Some(usage) = entry.fact.usage()
                {
                    sum += usage;
                }
            }
            sum
        })
    }

    /// The run as it stood when the attempt with this index had been made, and not yet graded.
    pub fn at_attempt(&self, index: usize) -> Result<Self, IllegalEntry> {
        let mut earlier = Self::new(self.request.clone());
        for entry in &self.entries {
            if earlier.attempts.len() > index {
                break;
            }
            earlier.apply(entry.clone())?;
        }
        Ok(earlier)
    }

    /// How many attempts have only repeated the one before them. It is 0 unless the last is one of those.
    ///
    /// The first brings a warning, and the second ends the run.
    pub fn repeated_attempts(&self, harness: &Harness) -> usize {
        let eligible = &self.attempts[self.grading.first_eligible..];
        count_repeats(harness.policy, eligible, |earlier, later| {
            later.repeats(earlier, harness)
        })
    }

    /// Asks the controller whether to make another attempt.
    ///
    /// The history changes as other runs end, so the answer is a fact to store, and not a step to work out again.
    pub fn weigh(&self, harness: &Harness, history: &History) -> Fact {
        let errors = &self.errors()[self.grading.first_eligible..];
        let left = self.attempts_left(harness);
        let seed = Some(self.id.seed());
        Fact::ControllerDecided(harness.policy.weigh(errors, left, history, seed))
    }

    pub(super) fn attempts_left(&self, harness: &Harness) -> usize {
        (harness.max_attempts.get() as usize).saturating_sub(self.attempts.len())
    }

    /// The step that follows the grading of an attempt.
    pub(super) fn deciding_step<'h>(&self, harness: &Harness) -> Step<'h> {
        let errors = self.errors();
        let stalled = |explanation| Stop::FellShort {
            outcome: controller::Outcome::Stalled,
            explanation,
        };
        let stop = if errors.last() == Some(&0.0) {
            self.stop_without_failures()
        } else if self.questions.is_unattended {
            stalled("stopped, because nobody graded it in time".to_owned())
        } else if errors.len() >= harness.max_attempts.get() as usize {
            self.fell_short(controller::Outcome::MaxIterations, harness)
        } else if self.repeated_attempts(harness) > MAX_REPEATS {
            stalled(format!(
                "stopped after {}, because the same files kept failing in the same way",
                count(errors.len(), "attempt")
            ))
        } else {
            return Step::Do(Action::AskController);
        };
        Step::End(stop)
    }

    /// An attempt whose criteria were all skipped has passed nothing.
    fn stop_without_failures(&self) -> Stop {
        let last = self.attempts.last().into_iter();
        let mut grades = last.flat_map(|attempt| &attempt.grades);
        if grades.any(|grade| grade.outcome == GradeOutcome::Passed) {
            Stop::Passed
        } else {
            Stop::Answered
        }
    }

    pub(super) fn fell_short(&self, outcome: controller::Outcome, harness: &Harness) -> Stop {
        Stop::FellShort {
            outcome,
            explanation: outcome.explain(&self.errors(), self.error_unit(harness)),
        }
    }

    /// What the errors count, in words that fit every criterion which has failed.
    fn error_unit(&self, harness: &Harness) -> Option<&'static str> {
        let has_failed = |id: &str| {
            let mut failures = self.attempts.iter().flat_map(Attempt::failed);
            failures.any(|grade| grade.id == id)
        };
        let criteria = harness.rubric.iter().flat_map(|rubric| &rubric.criteria);
        let failed = Vec::from_iter(criteria.filter(|criterion| has_failed(&criterion.id)));
        let unit = failed.first()?.check.unit();
        if failed.iter().any(|criterion| criterion.weight != 1.0) {
            Some("weighted failures")
        } else if failed
            .iter()
            .all(|criterion| criterion.check.unit() == unit)
        {
            Some(unit)
        } else {
            Some("failures")
        }
    }

    pub(super) fn fold_attempt(
        &mut self,
        fact: &Fact,
        at: Timestamp,
        phase: Phase,
    ) -> Option<Phase> {
        match (fact, phase) {
            (Fact::Attempted { diff }, Phase::Answering(answer)) => {
                Some(self.add_attempt(answer, diff.clone(), at))
            }
            (Fact::ControllerDecided(weighing), Phase::Deciding) => {
                Some(weighing.stop.map_or(Phase::Continuing, Phase::GivingUp))
            }
            _ => None,
        }
    }

    /// Makes an attempt of the files as they are now, and returns the phase that grades it.
    pub(super) fn add_attempt(&mut self, answer: String, diff: String, at: Timestamp) -> Phase {
        self.attempts.push(Attempt {
            answer,
            diff,
            grades: Vec::new(),
            error: None,
            changes: self.changes.clone(),
            at,
        });
        self.drop_changes_of_review();
        self.hooks.rearm(Point::AfterRun);
        Phase::GRADING
    }

    pub(super) fn begin_attempt(&mut self) {
        self.current_attempt = CurrentAttempt {
            began_with: self.changes.clone(),
            ..CurrentAttempt::default()
        };
    }

    /// Throws away what the current attempt has done.
    pub(super) fn restart_attempt(&mut self) {
        self.changes.clone_from(&self.current_attempt.began_with);
        self.begin_attempt();
    }

    /// Starts from the files of the best attempt, which a person has rejected. No earlier attempt can be published.
    pub(super) fn rework_best_attempt(&mut self, explanation: String) -> Option<Phase> {
        self.changes = self.best()?.changes.clone();
        self.grading.first_eligible = self.attempts.len();
        self.begin_attempt();
        Some(Phase::Warning(Notice::Rejected { explanation }))
    }
}
