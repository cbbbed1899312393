//! The evidence on one finding: what is still to be gathered, and what it shows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::command::only_reads_text;
use super::{Finding, MAX_UNPROVEN};

/// The files that a finding's command is run on. Each has the reviewer's tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Head,
    /// The commit at which the pull request left its base.
    Base,
    /// The head with the suggestion applied.
    Suggestion,
}

/// One run of a finding's command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandRun {
    pub has_passed: bool,
    /// How it ended, such as `exit code 1`.
    pub ending: String,
    /// The end of what it printed.
    pub output: String,
}

/// What a suggestion does to the repository's checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Checks {
    /// No check gets worse, or the repository has none.
    NoWorse,
    Worse(String),
    /// The checks could not be run, or their results could not be compared.
    Unknown(String),
}

/// A statement on which the judge rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Criterion {
    /// The finding is a fault that the author would want to know of.
    Real,
    /// The command's output shows the claim.
    Shown,
    /// No other finding says the same.
    New,
    /// An earlier finding no longer applies.
    Fixed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub pass: bool,
    pub reason: String,
}

/// The judge's answers. It is empty if the judge gave no verdict.
pub type Verdict = BTreeMap<Criterion, Answer>;

/// A finding, and all that is known about it.
#[derive(Clone, Debug)]
pub struct Case {
    pub finding: Finding,
    pub runs: BTreeMap<Side, CommandRun>,
    pub checks: Option<Checks>,
    pub verdict: Option<Verdict>,
}

/// What a case needs next, or else what becomes of it.
pub(super) enum Standing {
    NeedsRun(Side),
    NeedsChecks,
    NeedsJudge,
    Decided(Outcome),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Outcome {
    Proven,
    /// This holds the reason why it is not proven.
    Unproven(String),
    Dropped(String),
    /// It is dropped, because the review is full of unproven findings.
    OverLimit,
    /// It is dropped, because the judge gave no verdict.
    Unjudged,
}

impl Outcome {
    pub fn is_posted(&self) -> bool {
        matches!(self, Self::Proven | Self::Unproven(_))
    }
}

impl Case {
    pub(super) fn new(finding: Finding) -> Self {
        Self {
            finding,
            runs: BTreeMap::new(),
            checks: None,
            verdict: None,
        }
    }

    /// Asks for the cheapest evidence first. `unproven` is the number of unproven findings that are accepted so far.
    pub(super) fn standing(&self, has_base: bool, unproven: usize) -> Standing {
        let has_suggestion = self.finding.suggestion.is_some();
        if self.finding.reproduce.is_some() {
            match self.passes_on(Side::Head) {
                None => return Standing::NeedsRun(Side::Head),
                Some(true) => {
                    let why = "its command does not fail".to_owned();
                    return Standing::Decided(Outcome::Dropped(why));
                }
                Some(false) => {}
            }
        }
        if self.runs_code() {
            for (side, exists) in [(Side::Base, has_base), (Side::Suggestion, has_suggestion)] {
                if exists && !self.runs.contains_key(&side) {
                    return Standing::NeedsRun(side);
                }
            }
        }
        let has_room = unproven < MAX_UNPROVEN;
        if self.passing_sides().is_empty() && !has_room {
            return Standing::Decided(Outcome::OverLimit);
        }
        // The repository's checks take longest, so they are run only for a finding that is to be posted.
        let Some(verdict) = &self.verdict else {
            return Standing::NeedsJudge;
        };
        if verdict.is_empty() {
            return Standing::Decided(Outcome::Unjudged);
        }
        for (criterion, why) in [
            (Criterion::Real, "the judge is not convinced"),
            (Criterion::New, "the judge takes it for a repeat"),
        ] {
            if let Some(Answer {
                pass: false,
                reason,
            }) = verdict.get(&criterion)
            {
                return Standing::Decided(Outcome::Dropped(format!("{why}: {reason}")));
            }
        }
        let may_cure = has_suggestion && self.passes_on(Side::Suggestion) != Some(false);
        if may_cure && self.checks.is_none() {
            return Standing::NeedsChecks;
        }
        Standing::Decided(match self.gap_in_proof(verdict) {
            None => Outcome::Proven,
            Some(why) if has_room => Outcome::Unproven(why),
            Some(_) => Outcome::OverLimit,
        })
    }

    /// Lists where the command passes. A suggestion that breaks a check may pass only by breaking what was meant.
    ///
    /// So may one whose checks are unknown. It is withheld too, and a proof must not rest on what the reader cannot see.
    pub fn passing_sides(&self) -> Vec<Side> {
        let mut sides = vec![Side::Base];
        if !matches!(self.checks, Some(Checks::Worse(_) | Checks::Unknown(_))) {
            sides.push(Side::Suggestion);
        }
        sides.retain(|side| self.passes_on(*side) == Some(true));
        sides
    }

    /// Says why the finding's suggestion is left out, if it has one and it is.
    pub(super) fn objection_to_suggestion(&self) -> Option<String> {
        if self.passes_on(Side::Suggestion) == Some(false) {
            return Some("the command still fails with it".to_owned());
        }
        match self.checks.as_ref()? {
            Checks::NoWorse => None,
            Checks::Worse(why) => Some(format!("it makes the repository's checks worse: {why}")),
            Checks::Unknown(why) => Some(format!("it could not be checked: {why}")),
        }
    }

    fn gap_in_proof(&self, verdict: &Verdict) -> Option<String> {
        let why = match verdict.get(&Criterion::Shown) {
            _ if self.finding.reproduce.is_none() => "it has no command",
            _ if !self.runs_code() => "its command runs none of the code",
            _ if self.passing_sides().is_empty() => {
                "its command passes neither on the base nor with a sound suggestion"
            }
            Some(Answer { pass: true, .. }) => return None,
            Some(Answer { reason, .. }) => {
                return Some(format!("its output does not show the claim: {reason}"));
            }
            None => "the judge has not seen its output",
        };
        Some(why.to_owned())
    }

    fn runs_code(&self) -> bool {
        let command = self.finding.reproduce.as_deref();
        command.is_some_and(|command| !only_reads_text(command))
    }

    fn passes_on(&self, side: Side) -> Option<bool> {
        self.runs.get(&side).map(|run| run.has_passed)
    }
}
