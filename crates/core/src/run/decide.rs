//! What the controller makes of a run's graded attempts.

use serde::{Deserialize, Serialize};

use super::{Action, Attempt, Fact, Grade, GradeOutcome, Run, Step, Stop};
use crate::controller::{self, History, Policy};
use crate::conversation::Usage;
use crate::harness::Harness;
use crate::id::RunId;
use crate::text::count;

/// A run's ending can be tried more than once, but not with this many others in between.
const REMEMBERED_RUNS: usize = 64;

/// An agent's history, and the runs that were last added to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Experience {
    pub history: History,
    latest: Vec<RunId>,
}

impl Experience {
    /// `None` if it has this run already.
    pub fn with(mut self, run: &RunId, errors: &[f64]) -> Option<Self> {
        if self.latest.contains(run) {
            return None;
        }
        self.history.learn(errors, Some(0.0)).ok()?;
        self.latest.insert(0, run.clone());
        self.latest.truncate(REMEMBERED_RUNS);
        Some(self)
    }
}

impl Run {
    pub(super) fn after_grading<'h>(&self, harness: &Harness) -> Step<'h> {
        let errors = self.errors();
        if errors.last() == Some(&0.0) {
            // An attempt whose criteria were all skipped has passed nothing.
            let mut grades = self
                .attempts
                .last()
                .into_iter()
                .flat_map(|attempt| &attempt.grades);
            let was_checked = grades.any(|grade| grade.outcome == GradeOutcome::Passed);
            Step::End(if was_checked {
                Stop::Passed
            } else {
                Stop::Answered
            })
        } else if self.is_unattended {
            Step::End(Stop::Short {
                outcome: controller::Outcome::Stalled,
                story: "stopped, because nobody graded it in time".to_owned(),
            })
        } else if errors.len() >= harness.max_attempts.get() as usize {
            Step::End(self.short(controller::Outcome::MaxIterations, harness))
        } else if self.repeated_attempts(harness) > 1 {
            Step::End(Stop::Short {
                outcome: controller::Outcome::Stalled,
                story: format!(
                    "stopped after {}, because the same files kept failing in the same way",
                    count(errors.len(), "attempt")
                ),
            })
        } else {
            Step::Do(Action::Weigh)
        }
    }

    /// How many attempts have only repeated the one before them. It is 0 unless the last is one of those.
    ///
    /// The first brings a warning, and the second ends the run.
    pub fn repeated_attempts(&self, harness: &Harness) -> usize {
        let pairs = self.attempts[self.first_eligible..].windows(2);
        let repeats: Vec<bool> = pairs.map(|it| is_repeat(&it[0], &it[1], harness)).collect();
        match repeats.last() {
            Some(true) if harness.policy != Policy::Fixed => {
                repeats.iter().filter(|it| **it).count()
            }
            _ => 0,
        }
    }

    /// History changes as other runs end, so the answer is a fact to store, and not a step to work out again.
    pub fn weigh(&self, harness: &Harness, history: &History) -> Fact {
        let errors = &self.errors()[self.first_eligible..];
        let left = (harness.max_attempts.get() as usize).saturating_sub(self.attempts.len());
        Fact::Weighed(
            harness
                .policy
                .weigh(errors, left, history, Some(self.id.seed())),
        )
    }

    pub(super) fn short(&self, outcome: controller::Outcome, harness: &Harness) -> Stop {
        let has_failed = |id: &str| {
            self.attempts
                .iter()
                .any(|attempt| attempt.failed().any(|grade| grade.id == id))
        };
        let criteria = harness.rubric.iter().flat_map(|rubric| &rubric.criteria);
        let units = criteria
            .filter(|criterion| has_failed(&criterion.id))
            .map(|criterion| {
                if criterion.weight == 1.0 {
                    criterion.check.unit()
                } else {
                    "weighted failures"
                }
            });
        let unit = units.reduce(|a, b| match () {
            () if a == b => a,
            () if a.starts_with("weighted") || b.starts_with("weighted") => "weighted failures",
            () => "failures",
        });
        Stop::Short {
            outcome,
            story: outcome.explain(&self.errors(), unit),
        }
    }

    /// Its errors, if they are one loop's. A change that is graded again on a moved branch is no new attempt.
    pub fn trajectory(&self) -> Option<Vec<f64>> {
        Some(self.errors()).filter(|errors| !errors.is_empty() && self.first_eligible == 0)
    }

    /// What each attempt and its grading used.
    pub fn attempt_usages(&self) -> impl Iterator<Item = Usage> {
        (1..=self.attempts.len() as u32).map(|attempt| {
            let entries = self
                .entries
                .iter()
                .filter(|entry| entry.path.first() == Some(&attempt));
            let mut sum = Usage::default();
            entries
                .filter_map(|entry| entry.fact.usage())
                .for_each(|usage| sum += usage);
            sum
        })
    }
}

fn is_repeat(earlier: &Attempt, later: &Attempt, harness: &Harness) -> bool {
    // A judge words the same complaint differently each time, so reasons are not compared.
    let failures =
        |attempt: &Attempt| Vec::from_iter(attempt.failed().map(|it| (it.id.clone(), it.error)));
    let reads_only_files = |grade: &Grade| {
        let mut criteria = harness.rubric.iter().flat_map(|rubric| &rubric.criteria);
        criteria.any(|it| it.id == grade.id && !it.check.reads_answer())
    };
    // Where the answer is what fell short, a new answer is new work.
    let mut checked = later.failed().filter(|it| it.outcome.is_failure());
    let is_same_work = earlier.answer == later.answer || checked.all(reads_only_files);
    earlier.diff == later.diff
        && earlier
            .changes
            .iter()
            .all(|(path, file)| later.changes.get(path).is_none_or(|it| it == file))
        && failures(earlier) == failures(later)
        && is_same_work
}
