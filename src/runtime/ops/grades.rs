//! How often each criterion passes, and how often people agree with its judges.
//!
//! The JSON fields are public: add to them, and never rename one.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use ratchetd_core::event::{Answer, Verdict};
use ratchetd_core::harness::{Category, Criterion};
use ratchetd_core::run::{Fact, GradeOutcome, Run, Subject};
use serde::Serialize;

use super::for_each_run;
use crate::store::{Error, Store};

#[derive(Default, Serialize)]
pub struct Tally {
    pub agent: String,
    pub criterion: String,
    pub category: Option<Category>,
    /// How many attempts were graded.
    pub graded: u64,
    pub passed: u64,
    /// How many of the judges' verdicts a person looked at: split ones, and the passes that `review` sampled.
    pub seen_by_people: u64,
    pub people_agreed: u64,
}

/// The key is the agent and the criterion.
type Tallies = BTreeMap<(String, String), Tally>;

/// Counts the grades of `agent`, or of every run that is not a trial.
pub async fn gather(store: &Store, agent: Option<&str>) -> Result<Vec<Tally>, Error> {
    let mut tallies = Tallies::new();
    let visit = async |run: Run| {
        let is_wanted = match agent {
            Some(agent) => agent == run.agent,
            None => !run.request.is_trial(),
        };
        if is_wanted {
            count_grades(&run, &mut tallies);
            count_reviews(&run, &mut tallies);
        }
        Ok(ControlFlow::Continue(()))
    };
    for_each_run(store, visit).await?;
    Ok(tallies.into_values().collect())
}

fn count_grades(run: &Run, tallies: &mut Tallies) {
    for grade in run.attempts.iter().flat_map(|attempt| &attempt.grades) {
        let has_passed = grade.outcome == GradeOutcome::Passed;
        if !has_passed && !grade.outcome.is_failure() {
            continue;
        }
        let tally = tally_for(tallies, &run.agent, &grade.id);
        tally.category = tally.category.or(grade.category);
        tally.graded += 1;
        tally.passed += u64::from(has_passed);
    }
}

/// Counts each verdict of the judges that a person then approved or rejected.
fn count_reviews(run: &Run, tallies: &mut Tallies) {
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
            let tally = tally_for(tallies, &run.agent, id);
            tally.seen_by_people += 1;
            tally.people_agreed += u64::from(judges_passed == person_passed);
        }
    }
}

fn tally_for<'t>(tallies: &'t mut Tallies, agent: &str, id: &str) -> &'t mut Tally {
    // Each thread numbers its own goal criteria, so they are all counted as one.
    let criterion = if id.starts_with(Criterion::GOAL) {
        "goal"
    } else {
        id
    };
    tallies
        .entry((agent.to_owned(), criterion.to_owned()))
        .or_insert_with(|| Tally {
            agent: agent.to_owned(),
            criterion: criterion.to_owned(),
            ..Tally::default()
        })
}
