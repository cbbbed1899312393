//! What a case that was made from a commit keeps of that commit. It is stored, and is part of the JSON output.

use serde::{Deserialize, Serialize};

use crate::compare::Expected;
use crate::event::Timestamp;
use crate::harness::{Criterion, Repo};

/// The part of a case that its trials never see: the real commit, and which of its tests must pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HiddenTests {
    pub repo: Repo,
    pub commit: String,
    pub subject: String,
    pub committed_at: Timestamp,
    pub request_from: RequestSource,
    /// The commit's patch, for people to read. A long one is cut short.
    pub diff: String,
    pub suites: Vec<Suite>,
}

/// One command that runs tests, and what it showed on the real commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suite {
    /// It is kept so that a later change to the rubric does not change what solves the case.
    pub criterion: Criterion,
    /// The folder of the project, since one criterion can check several.
    pub folder: String,
    pub expected: Expected,
}

/// Where a case's request was taken from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestSource {
    Issue,
    PullRequest,
    Message,
}

impl HiddenTests {
    /// Names the tests that fail before the commit and pass with it.
    pub fn must_pass(&self) -> impl Iterator<Item = &str> {
        let suites = self.suites.iter();
        suites.flat_map(|suite| suite.expected.must_pass())
    }
}
