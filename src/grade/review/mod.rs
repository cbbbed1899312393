//! Gathers the evidence on a reviewer's findings. `ratchetd_core::run::review` says what to gather, and what it shows.

mod commands;
mod judge;

use ratchetd_core::compare::tests_among;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Harness;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::review::{Case, EarlierFinding};
use ratchetd_core::run::{Changes, Run};

use crate::model::Caller;
use crate::store::Store;
use crate::workspace::{Shell, Workspace};

/// Holds what is needed to verify the findings of a run.
pub struct Verifier<'a> {
    pub run: &'a Run,
    pub harness: &'a Harness,
    /// The whole repository as it is reviewed, with none of the reviewer's changes.
    pub head: Workspace<'a>,
    pub models: Caller<'a>,
    pub shell: &'a Shell<'a>,
    pub store: &'a Store,
    pub redactor: &'a Redactor,
}

impl Verifier<'_> {
    /// Returns the tests that the reviewer wrote, as changes to the head.
    pub async fn tests(&self) -> Result<Changes, Fault> {
        let written = self.head.with(&self.run.changes);
        Ok(tests_among(&written.edits_since(&self.head).await?))
    }

    /// Returns the path and the patch of each of `tests`.
    pub async fn patches(&self, tests: &Changes) -> Result<Vec<(String, String)>, Fault> {
        let mut patches = Vec::new();
        for (path, file) in tests {
            let mut changes = self.head.changes.clone();
            changes.insert(path.clone(), file.clone());
            let patch = self.head.with(&changes).diff_since(&self.head).await?;
            patches.push((path.clone(), self.redactor.mask(&patch).into_owned()));
        }
        Ok(patches)
    }

    fn case(&self, index: usize) -> Result<&Case, Fault> {
        self.run
            .reviewing
            .cases
            .get(index)
            .ok_or_else(no_such_finding)
    }

    fn earlier(&self, index: usize) -> Result<&EarlierFinding, Fault> {
        self.run
            .reviewing
            .earlier()
            .get(index)
            .ok_or_else(no_such_finding)
    }
}

fn no_such_finding() -> Fault {
    Fault::permanent(
        "the run's journal lacks a finding that it refers to",
        "Ask for the review again.",
    )
}
