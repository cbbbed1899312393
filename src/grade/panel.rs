//! From one judge to a panel, and from a split panel to a person.

use ratchetd_core::event::Verdict;
use ratchetd_core::harness::{Convene, Criterion, ModelSettings, OnSplit, Rubric};
use ratchetd_core::run::{Subject, Vote};

use super::{Finding, Matter, Question};

pub enum Next<'a> {
    Judge(&'a ModelSettings),
    Person(Subject),
    Settled(Vec<Finding>),
}

/// What follows from the votes and rulings that the run has on `question` so far.
pub fn next<'a>(question: &Question<'_>, rubric: &'a Rubric) -> Next<'a> {
    let Question {
        run,
        criteria,
        matter,
        ..
    } = *question;
    // An altered test that the majority refuses has a way to a person of its own.
    let asks_person =
        rubric.on_split == OnSplit::Person && matter == Matter::Attempt && !run.request.is_dry;
    let vote_of = |seat: &ModelSettings| run.votes.iter().find(|vote| vote.judge == seat.alias);
    let mut votes = Vec::new();
    if let (Convene::OnFailure, Some(first)) = (rubric.convene, &rubric.judge_model) {
        let Some(vote) = vote_of(first) else {
            return Next::Judge(first);
        };
        votes.extend(
            vote.answers
                .values()
                .all(|(passes, _)| *passes)
                .then_some(vote),
        );
    }
    if votes.is_empty() {
        for seat in &rubric.panel {
            let Some(vote) = vote_of(seat) else {
                return Next::Judge(seat);
            };
            votes.push(vote);
        }
    }
    let mut findings = Vec::new();
    for Criterion { id, .. } in criteria {
        let (finding, is_split) = count(&votes, id);
        findings.push(match run.ruling_on(id) {
            None if is_split && asks_person => {
                return Next::Person(Subject::Criterion {
                    id: id.clone(),
                    judged: Some(finding.faults == 0.0),
                });
            }
            Some(answer) if answer.verdict == Verdict::Expired => Finding {
                faults: 1.0,
                ..finding
            },
            Some(answer) => Finding::of_person(answer),
            None => finding,
        });
    }
    Next::Settled(findings)
}

/// By majority, and whether anybody disagreed.
fn count(votes: &[&Vote], id: &str) -> (Finding, bool) {
    let answers = || votes.iter().filter_map(|vote| vote.answers.get(id));
    let in_favour = answers().filter(|(passes, _)| *passes).count();
    let (passes, is_split) = (
        in_favour * 2 > votes.len(),
        in_favour > 0 && in_favour < votes.len(),
    );
    let reason = answers()
        .find(|(theirs, _)| *theirs == passes)
        .map_or("", |(_, reason)| reason);
    let tally = if is_split {
        format!(" ({in_favour} of {} judges passed it)", votes.len())
    } else {
        String::new()
    };
    (
        Finding {
            faults: f64::from(!passes),
            ..Finding::one(format!("{reason}{tally}"))
        },
        is_split,
    )
}
