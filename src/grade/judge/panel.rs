//! Decides who votes next on a panel of judges, counts the votes, and sends a split vote to a person.

use ratchetd_core::event::Verdict;
use ratchetd_core::harness::{Convene, Criterion, ModelSettings, OnSplit, Rubric};
use ratchetd_core::run::{Run, Subject, Vote};

use super::request::{Question, QuestionKind};
use crate::grade::Finding;

pub enum PanelStep<'a> {
    AskJudge(&'a ModelSettings),
    AskPerson(Subject),
    /// There is a finding for each criterion.
    Decided(Vec<Finding>),
}

/// Says what follows from the votes and rulings that the run has on `request` so far.
pub fn next_step<'a>(request: &Question<'_>, rubric: &'a Rubric) -> PanelStep<'a> {
    let run = request.run;
    let votes = match deciding_votes(run, rubric) {
        Ok(votes) => votes,
        Err(judge) => return PanelStep::AskJudge(judge),
    };
    // An altered test that the majority refuses reaches a person through its own review.
    let split_goes_to_person = rubric.on_split == OnSplit::Person
        && request.matter == QuestionKind::Attempt
        && !run.request.is_dry;
    let mut findings = Vec::new();
    for Criterion { id, .. } in request.criteria {
        let tally = Tally::count(&votes, id);
        let finding = match run.ruling_on(id) {
            None if tally.is_split && split_goes_to_person => {
                return PanelStep::AskPerson(Subject::Criterion {
                    id: id.clone(),
                    judged: Some(tally.passes),
                });
            }
            None => Finding::from_verdict(tally.passes, tally.reason),
            Some(answer) if answer.verdict == Verdict::Expired => Finding::one(tally.reason),
            Some(answer) => Finding::of_person(answer),
        };
        findings.push(finding);
    }
    PanelStep::Decided(findings)
}

/// Returns the votes that count, or else the first judge who has yet to vote.
fn deciding_votes<'r, 'a>(
    run: &'r Run,
    rubric: &'a Rubric,
) -> Result<Vec<&'r Vote>, &'a ModelSettings> {
    let vote_of = |judge: &'a ModelSettings| {
        run.grading
            .votes
            .iter()
            .find(|vote| vote.judge == judge.alias)
            .ok_or(judge)
    };
    if let (Convene::OnFailure, Some(first_judge)) = (rubric.convene, &rubric.judge_model) {
        let vote = vote_of(first_judge)?;
        if vote.answers.values().all(|(passes, _)| *passes) {
            return Ok(vec![vote]);
        }
    }
    rubric.panel.iter().map(vote_of).collect()
}

/// The majority's verdict on one criterion. A tie fails.
struct Tally {
    passes: bool,
    /// The judges did not all agree.
    is_split: bool,
    reason: String,
}

impl Tally {
    fn count(votes: &[&Vote], id: &str) -> Self {
        let answers = || votes.iter().filter_map(|vote| vote.answers.get(id));
        let in_favour = answers().filter(|(passes, _)| *passes).count();
        let passes = in_favour * 2 > votes.len();
        let is_split = in_favour > 0 && in_favour < votes.len();
        let agreeing = answers().find(|(judge_passes, _)| *judge_passes == passes);
        let mut reason = agreeing.map_or_else(String::new, |(_, reason)| reason.clone());
        if is_split {
            reason += &format!(" ({in_favour} of {} judges passed it)", votes.len());
        }
        Self {
            passes,
            is_split,
            reason,
        }
    }
}
