//! Runs the check in the user's own working tree, where its tools are installed.
//!
//! A comparison also needs other versions of the attempt's files, so those are swapped in for a moment.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::Utc;
use ratchetd_core::compare::{self, Check, Evidence, Invocation, Results, Side};
use ratchetd_core::project::name_of;
use ratchetd_core::run::{Changes, Edit, File};

use super::snapshots::{Difference, Snapshot, Snapshots};
use crate::app::terminal::Terminal;
use crate::sandbox::{Finished, Unconfined};

/// Runs the check on each version of the files that the comparison of one attempt asks for.
pub struct WorktreeRunner<'a> {
    pub check: &'a Check<'a>,
    pub shell: &'a Unconfined<'a>,
    pub snapshots: &'a Snapshots,
    pub base: &'a Snapshot,
    pub difference: &'a Difference,
    /// The prefix of the name of each snapshot that is taken before a swap.
    pub label: String,
    /// The first run of the check, which is on the attempt's own files.
    pub first_run: Option<Finished>,
    /// The files that are in the tree in place of the attempt's, if any are.
    pub swapped_in: Option<Changes>,
    pub swap_count: usize,
}

/// Runs the check on the files that are in the tree now.
pub async fn run_check(
    check: &Check<'_>,
    shell: &Unconfined<'_>,
    only: Option<&BTreeSet<String>>,
) -> anyhow::Result<(Results, Finished)> {
    let pytest_options = std::env::var(Invocation::PYTEST_OPTIONS).unwrap_or_default();
    let invocation = Invocation::of(check.command, only, &pytest_options);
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

impl WorktreeRunner<'_> {
    /// Returns each file that the attempt changed, as `version` has it.
    ///
    /// A `.gitignore` is never swapped, or the next snapshot would take in the files that it ignores.
    fn changed_files(&self, version: impl Fn(&String, &Edit) -> Option<File>) -> Changes {
        let edits = self.difference.edits.iter();
        let edits = edits.filter(|(path, _)| name_of(path) != ".gitignore");
        edits
            .map(|(path, edit)| (path.clone(), version(path, edit)))
            .collect()
    }

    fn attempt_files(&self) -> Changes {
        self.changed_files(|_, edit| edit.after.clone())
    }

    /// Saves the tree, writes `files`, and leaves all others alone.
    async fn swap(&mut self, files: &Changes) -> anyhow::Result<()> {
        // Python reuses its compiled copy of a file with the same size and the same time in whole seconds, so the
        // swap waits for the next second.
        if files.keys().any(|path| path.ends_with(".py")) {
            let into_second = Utc::now().timestamp_subsec_millis().min(1_000);
            tokio::time::sleep(Duration::from_millis(1_020 - u64::from(into_second))).await;
        }
        self.swap_count += 1;
        let current = self
            .snapshots
            .take(&format!("{}-aside-{}", self.label, self.swap_count))?;
        let current_with = |files| {
            self.snapshots
                .with_changes(&current, files, self.difference)
        };
        let attempt = self.attempt_files();
        let expected = current_with(self.swapped_in.as_ref().unwrap_or(&attempt))?;
        if expected.tree != current.tree {
            let kept = &current.name;
            Terminal::default().eprint(format!(
                "Files of the attempt changed during the check. They are kept as {kept}"
            ));
        }
        self.snapshots.restore(&current, &current_with(files)?)
    }

    /// Makes the tree hold the start's files with `changes` applied.
    async fn swap_in(&mut self, changes: &Changes) -> anyhow::Result<()> {
        let files =
            self.changed_files(|path, edit| changes.get(path).unwrap_or(&edit.before).clone());
        if self.swapped_in.as_ref() != Some(&files) {
            self.swap(&files).await?;
            self.swapped_in = Some(files);
        }
        Ok(())
    }

    pub async fn restore_attempt(&mut self) -> anyhow::Result<()> {
        if self.swapped_in.is_some() {
            self.swap(&self.attempt_files()).await?;
            self.swapped_in = None;
        }
        Ok(())
    }
}

impl compare::TestRunner for WorktreeRunner<'_> {
    type Error = anyhow::Error;

    async fn run(
        &mut self,
        side: Side<'_>,
        only: Option<&BTreeSet<String>>,
    ) -> anyhow::Result<Results> {
        match side {
            Side::Attempt => self.restore_attempt().await?,
            Side::Base => self.swap_in(&Changes::new()).await?,
            Side::OldTests(changes) | Side::NewTests(changes) => self.swap_in(changes).await?,
        }
        let (results, finished) = run_check(self.check, self.shell, only).await?;
        self.first_run.get_or_insert(finished);
        Ok(results)
    }

    async fn read_base(&mut self, path: &str) -> anyhow::Result<Option<String>> {
        Ok(self.snapshots.read(self.base, path))
    }
}
