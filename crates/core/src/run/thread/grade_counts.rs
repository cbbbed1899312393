//! How often each criterion passed in one run, and how often people agreed with its judges.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::event::{Answer, Verdict};
use crate::harness::{Category, Criterion};
use crate::run::{Fact, GradeOutcome, Run, Subject};

/// The counts by criterion.
pub type GradeCounts = BTreeMap<String, GradeCount>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GradeCount {
    pub category: Option<Category>,
    /// How many attempts were graded.
    pub graded: u64,
    pub passed: u64,
    /// How many of the judges' verdicts a person looked at: split ones, and the passes that `review` sampled.
    pub seen_by_people: u64,
    pub people_agreed: u64,
}

pub(super) fn count(run: &Run) -> GradeCounts {
    let mut counts = GradeCounts::new();
    count_grades(run, &mut counts);
    count_reviews(run, &mut counts);
    counts
}

fn count_grades(run: &Run, counts: &mut GradeCounts) {
    for grade in run.attempts.iter().flat_map(|attempt| &attempt.grades) {
        let has_passed = grade.outcome == GradeOutcome::Passed;
        if !has_passed && !grade.outcome.is_failure() {
            continue;
        }
        let count = count_for(counts, &grade.id);
        count.category = count.category.or(grade.category);
        count.graded += 1;
        count.passed += u64::from(has_passed);
    }
}

/// Counts each verdict of the judges that a person then approved or rejected.
fn count_reviews(run: &Run, counts: &mut GradeCounts) {
    let mut last_asked: Option<&Subject> = None;
    for entry in &run.entries {
        if let Fact::Asked(question) = &entry.fact {
            last_asked = Some(&question.subject);
        }
        if let Fact::Answered { answer } = &entry.fact
            && answer.by != Answer::CLOCK
            && let Some(Subject::Criterion { id, judged }) = last_asked
            && let Some(judges_passed) = *judged
        {
            let person_passed = answer.verdict == Verdict::Approved;
            let count = count_for(counts, id);
            count.seen_by_people += 1;
            count.people_agreed += u64::from(judges_passed == person_passed);
        }
    }
}

fn count_for<'c>(counts: &'c mut GradeCounts, id: &str) -> &'c mut GradeCount {
    // Each thread numbers its own goal criteria, so they are all counted as one.
    let criterion = if id.starts_with(Criterion::GOAL) {
        "goal"
    } else {
        id
    };
    counts.entry(criterion.to_owned()).or_default()
}
