//! One criterion's row of a report, with what its tests showed.

use serde::Serialize;

use super::escape::{code, plain};
use crate::run::{Altered, Decider, Grade, GradeOutcome, Names, Proof};
use crate::text::join;

const MAX_NAMES_SHOWN: usize = 8;
const MAX_SENTENCES_SHOWN: usize = 15;

#[derive(Debug, PartialEq, Serialize)]
pub struct Row {
    pub id: String,
    pub outcome: GradeOutcome,
    pub result: String,
    pub details: Vec<Detail>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Detail {
    pub label: &'static str,
    pub text: String,
}

impl Row {
    pub(super) fn opinion(grade: &Grade) -> Self {
        let result = match (grade.by, grade.outcome) {
            // A judge's reasons for a pass can quote the request, which not every reader may see.
            (Some(Decider::Judge), GradeOutcome::Passed) => "A model".to_owned(),
            (Some(Decider::Judge), _) => format!("A model: {}", plain(&grade.reason)),
            _ => plain(&grade.reason),
        };
        Self {
            id: grade.id.clone(),
            outcome: grade.outcome,
            result,
            details: Vec::new(),
        }
    }

    pub fn by_code(grade: &Grade) -> Self {
        let mut result = match grade.proof.as_slice() {
            [] if grade.reason.is_empty() => "No problem was found".to_owned(),
            [] => plain(&grade.reason),
            proofs => join(proofs.iter().map(describe_command), "; "),
        };
        if grade.outcome == GradeOutcome::Unverified {
            result = format!("Unverified. {result}");
        }
        let mut details = Vec::new();
        if grade.outcome == GradeOutcome::Passed && !grade.proof.iter().any(Proof::is_proven) {
            details.extend(grade.proof.iter().find_map(Proof::missing_proof));
        }
        details.extend(grade.proof.iter().flat_map(Proof::details));
        Self {
            id: grade.id.clone(),
            outcome: grade.outcome,
            result,
            details,
        }
    }
}

fn describe_command(proof: &Proof) -> String {
    let mut others = String::new();
    for (number, word) in [(proof.failed, "failed"), (proof.skipped, "skipped")] {
        if number > 0 {
            others += &format!(", {number} {word}");
        }
    }
    let result = match (&proof.problem, proof.passed) {
        (Some(problem), _) => plain(problem),
        (None, Some(passed)) => format!("{passed} passed{others}"),
        (None, None) if proof.still_failing.count > 0 => {
            "nothing new fails, but the base was already red".to_owned()
        }
        (None, None) if proof.runs_tests => "it succeeds, and gives no results by test".to_owned(),
        (None, None) => "it succeeds".to_owned(),
    };
    format!("{}: {result}", plain(&proof.command))
}

impl Proof {
    /// What is said of tests that pass, and prove nothing.
    pub fn missing_proof(&self) -> Option<Detail> {
        (self.runs_tests && !self.is_proven()).then(|| Detail {
            label: "not proven",
            text: "No test fails without the change and passes with it".to_owned(),
        })
    }

    pub fn details(&self) -> Vec<Detail> {
        let lists = [
            ("proven", "Fails without the change: ", &self.proven),
            (
                "weakly proven",
                "Does not load or compile without the change: ",
                &self.weakly_proven,
            ),
            ("fixed", "", &self.fixed),
            ("added", "", &self.added),
            ("changed", "", &self.changed),
            ("flaky", "", &self.flaky),
            ("red on the base too", "", &self.still_failing),
        ];
        let mut details = Vec::new();
        if !self.altered.is_empty() {
            let sentences = Vec::from_iter(self.altered.iter().map(altered_in_markdown));
            details.push(Detail {
                label: "not kept",
                text: first_sentences(&sentences),
            });
        }
        for (label, prefix, names) in lists {
            if names.count > 0 {
                let text = format!("{prefix}{}", describe_names(names));
                details.push(Detail { label, text });
            }
        }
        details
    }
}

fn describe_names(names: &Names) -> String {
    let shown = join(
        names
            .names
            .iter()
            .take(MAX_NAMES_SHOWN)
            .map(|name| code(name)),
        ", ",
    );
    match names.count.saturating_sub(MAX_NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown}, and {more} more"),
    }
}

pub(super) fn altered_in_markdown(altered: &Altered) -> String {
    let ruling = match &altered.ruling {
        Some(ruling) if ruling.allowed => {
            let who = ruling
                .person
                .as_deref()
                .map_or("the judge".to_owned(), code);
            format!(", which {who} allowed")
        }
        Some(_) | None => String::new(),
    };
    format!("{} {}{ruling}", code(&altered.test), altered.how)
}

pub(super) fn first_sentences(sentences: &[String]) -> String {
    let shown = join(sentences.iter().take(MAX_SENTENCES_SHOWN), "; ");
    match sentences.len().saturating_sub(MAX_SENTENCES_SHOWN) {
        0 => shown,
        more => format!("{shown}; and {more} more"),
    }
}
