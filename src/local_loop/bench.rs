//! Runs the check in the person's own tree, where its tools are installed, putting other files there as it needs to.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::Utc;

use super::snapshots::{Difference, Snapshot, Snapshots};
use crate::compare::{self, Check, Evidence, Invocation, Results, Side};
use crate::exec::{Finished, Unconfined};

pub struct Tree<'a> {
    pub check: &'a Check<'a>,
    pub shell: &'a Unconfined<'a>,
    pub snapshots: &'a Snapshots,
    pub base: &'a Snapshot,
    pub difference: &'a Difference,
    /// It starts the name of each snapshot that this takes.
    pub label: String,
    /// The attempt's own first run.
    pub first: Option<Finished>,
    /// The attempt's files, while others are in their place.
    pub set_aside: Option<Snapshot>,
    pub swaps: usize,
}

/// Runs the check on the files that are there.
pub async fn run_check(
    check: &Check<'_>,
    shell: &Unconfined<'_>,
    only: Option<&BTreeSet<String>>,
) -> anyhow::Result<(Results, Finished)> {
    let own_options = std::env::var(Invocation::PYTEST_OPTIONS).unwrap_or_default();
    let invocation = Invocation::of(check.command, only, &own_options);
    let finished = shell
        .run(&invocation.argv, None, invocation.variables)
        .await?;
    let evidence = Evidence {
        record: &finished.record,
        transcript: finished.transcript.as_ref(),
        report: None,
        is_selection: invocation.is_selection,
    };
    Ok((compare::read(check, &evidence), finished))
}

impl Tree<'_> {
    async fn swap(&mut self, to: &Snapshot) -> anyhow::Result<Snapshot> {
        // Python trusts its compiled copy of a file whose size is the same, and whose time is to the second.
        if self
            .difference
            .edits
            .keys()
            .any(|path| path.ends_with(".py"))
        {
            let into_second = Utc::now().timestamp_subsec_millis().min(1_000);
            tokio::time::sleep(Duration::from_millis(1_020 - u64::from(into_second))).await;
        }
        self.swaps += 1;
        self.snapshots
            .go_back(&format!("{}-aside-{}", self.label, self.swaps), to)
    }

    pub async fn put_attempt_back(&mut self) -> anyhow::Result<()> {
        if let Some(attempt) = self.set_aside.take() {
            self.swap(&attempt).await?;
        }
        Ok(())
    }
}

impl compare::Bench for Tree<'_> {
    type Error = anyhow::Error;

    async fn run(
        &mut self,
        side: Side<'_>,
        only: Option<&BTreeSet<String>>,
    ) -> anyhow::Result<Results> {
        let other = match side {
            Side::Attempt => None,
            Side::Base => Some(self.base.clone()),
            Side::OldTests(changes) | Side::NewTests(changes) => {
                Some(self.snapshots.with(self.base, changes, self.difference)?)
            }
        };
        match other {
            Some(files) => {
                let was = self.swap(&files).await?;
                self.set_aside.get_or_insert(was);
            }
            None => self.put_attempt_back().await?,
        }
        let (results, finished) = run_check(self.check, self.shell, only).await?;
        self.first.get_or_insert(finished);
        Ok(results)
    }

    async fn read_base(&mut self, path: &str) -> anyhow::Result<Option<String>> {
        Ok(self.snapshots.read(self.base, path))
    }
}
