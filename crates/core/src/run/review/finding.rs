//! A finding as later reviews remember it.

use serde::{Deserialize, Serialize};

use crate::event::PostedFinding;
use crate::review_finding::{Finding, words};
use crate::run::Changes;

/// What is stored about a finding that was posted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptFinding {
    pub finding: Finding,
    /// The commit that it was found on.
    pub head: String,
    /// This is `None` for a finding that was not proven.
    pub proof: Option<Reproduction>,
    /// Whether a review has said that it is fixed.
    pub is_fixed: bool,
}

/// What it takes to show a fault again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reproduction {
    pub command: Vec<String>,
    pub tests: Changes,
}

/// A finding of an earlier review of the same pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierFinding {
    pub posted: PostedFinding,
    /// This is `None` once the store has let it expire.
    pub kept: Option<KeptFinding>,
}

impl EarlierFinding {
    /// The agent's own words if they are kept, since those on the forge can be edited.
    pub fn claim(&self) -> &str {
        match &self.kept {
            Some(kept) => &kept.finding.body,
            None => &self.posted.body,
        }
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.posted.path, self.posted.line)
    }

    pub fn proof(&self) -> Option<&Reproduction> {
        self.kept.as_ref()?.proof.as_ref()
    }

    pub(super) fn is_fixed(&self) -> bool {
        self.kept.as_ref().is_some_and(|kept| kept.is_fixed)
    }

    pub(super) fn is_repeated_by(&self, finding: &Finding) -> bool {
        let is_quoted = words(self.claim()).contains(&words(&finding.body));
        let is_same_claim = finding.path == self.posted.path && is_quoted;
        let kept = self.kept.as_ref();
        is_same_claim || kept.is_some_and(|kept| finding.repeats(&kept.finding))
    }
}
