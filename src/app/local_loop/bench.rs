//! Runs the check in the person's own tree, where its tools are installed, putting other files there as it needs to.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::Utc;
use ratchetd_core::compare::{self, Check, Evidence, Invocation, Results, Side};
use ratchetd_core::project::name_of;
use ratchetd_core::run::{Changes, Edit, File};

use super::snapshots::{Difference, Snapshot, Snapshots};
use crate::app::terminal::Terminal;
use crate::sandbox::{Finished, Unconfined};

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
    /// What has been put in the tree in place of the attempt's files, if anything has.
    pub swapped_in: Option<Changes>,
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
    /// Each file that the attempt changed, as `version` has it. What is ignored stays so, or the next snapshot would
    /// take it in.
    fn files(&self, version: impl Fn(&String, &Edit) -> Option<File>) -> Changes {
        let edits = self.difference.edits.iter();
        let edits = edits.filter(|(path, _)| name_of(path) != ".gitignore");
        edits
            .map(|(path, edit)| (path.clone(), version(path, edit)))
            .collect()
    }

    /// Writes `files`, and leaves all others alone.
    async fn swap(&mut self, files: &Changes) -> anyhow::Result<()> {
        // Python trusts its compiled copy of a file whose size is the same, and whose time is to the second.
        if files.keys().any(|path| path.ends_with(".py")) {
            let into_second = Utc::now().timestamp_subsec_millis().min(1_000);
            tokio::time::sleep(Duration::from_millis(1_020 - u64::from(into_second))).await;
        }
        self.swaps += 1;
        let was = self
            .snapshots
            .take(&format!("{}-aside-{}", self.label, self.swaps))?;
        let with = |files| self.snapshots.with(&was, files, self.difference);
        let attempt = self.files(|_, edit| edit.after.clone());
        if with(self.swapped_in.as_ref().unwrap_or(&attempt))?.tree != was.tree {
            let kept = &was.name;
            Terminal::default().remark(format!(
                "Files of the attempt changed during the check. They are kept as {kept}"
            ));
        }
        self.snapshots.restore(&was, &with(files)?)
    }

    async fn put_in_place(&mut self, changes: &Changes) -> anyhow::Result<()> {
        let files = self.files(|path, edit| changes.get(path).unwrap_or(&edit.before).clone());
        if self.swapped_in.as_ref() != Some(&files) {
            self.swap(&files).await?;
            self.swapped_in = Some(files);
        }
        Ok(())
    }

    pub async fn put_attempt_back(&mut self) -> anyhow::Result<()> {
        if self.swapped_in.is_some() {
            self.swap(&self.files(|_, edit| edit.after.clone())).await?;
            self.swapped_in = None;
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
        match side {
            Side::Attempt => self.put_attempt_back().await?,
            Side::Base => self.put_in_place(&Changes::new()).await?,
            Side::OldTests(changes) | Side::NewTests(changes) => self.put_in_place(changes).await?,
        }
        let (results, finished) = run_check(self.check, self.shell, only).await?;
        self.first.get_or_insert(finished);
        Ok(results)
    }

    async fn read_base(&mut self, path: &str) -> anyhow::Result<Option<String>> {
        Ok(self.snapshots.read(self.base, path))
    }
}
