//! How each criterion fares, and how often people agree with its judges. These fields are public.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use ratchetd_core::event::{Answer, Verdict};
use ratchetd_core::harness::{Category, Criterion};
use ratchetd_core::run::{Fact, GradeOutcome, Run, Subject};
use serde::Serialize;

use super::each_run;
use crate::store::{Error, Store};

#[derive(Default, Serialize)]
pub struct Tally {
    pub agent: String,
    pub criterion: String,
    pub category: Option<Category>,
    /// Attempts.
    pub graded: u64,
    pub passed: u64,
    /// Verdicts of the judges that a person looked at: split ones, and under `review` sampled passes.
    pub seen_by_people: u64,
    pub people_agreed: u64,
}

type Tallies = BTreeMap<(String, String), Tally>;

pub async fn gather(store: &Store, agent: Option<&str>) -> Result<Vec<Tally>, Error> {
    let mut tallies = Tallies::new();
    let visit = async |run: Run| {
        if agent.map_or(!run.request.is_trial(), |agent| agent == run.agent) {
            add(&run, &mut tallies);
        }
        Ok(ControlFlow::Continue(()))
    };
    each_run(store, visit).await?;
    Ok(tallies.into_values().collect())
}

fn tally<'t>(tallies: &'t mut Tallies, agent: &str, id: &str) -> &'t mut Tally {
    // Each thread has its own, so their numbers mean nothing here.
    let (agent, criterion) = (
        agent.to_owned(),
        if id.starts_with(Criterion::GOAL) {
            "goal"
        } else {
            id
        }
        .to_owned(),
    );
    tallies
        .entry((agent.clone(), criterion.clone()))
        .or_insert_with(|| Tally {
            agent,
            criterion,
            ..Tally::default()
        })
}

fn add(run: &Run, tallies: &mut Tallies) {
    let grades = run.attempts.iter().flat_map(|attempt| &attempt.grades);
    for grade in
        grades.filter(|grade| grade.outcome == GradeOutcome::Passed || grade.outcome.is_failure())
    {
        let tally = tally(tallies, &run.agent, &grade.id);
        (tally.graded, tally.category) = (tally.graded + 1, tally.category.or(grade.category));
        tally.passed += u64::from(grade.outcome == GradeOutcome::Passed);
    }
    let mut asked: Option<&Subject> = None;
    for entry in &run.entries {
        match (&entry.fact, asked) {
            (Fact::Asked(question), _) => asked = Some(&question.subject),
            (
                Fact::Answered { answer },
                Some(Subject::Criterion {
                    id,
                    judged: Some(judged),
                }),
            ) if answer.by != Answer::CLOCK => {
                let tally = tally(tallies, &run.agent, id);
                tally.seen_by_people += 1;
                tally.people_agreed += u64::from(*judged == (answer.verdict == Verdict::Approved));
            }
            _ => {}
        }
    }
}
