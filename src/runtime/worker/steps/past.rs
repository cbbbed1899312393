//! Chooses the commits of a trial that works in the past. None of them is the head of a branch.

use std::collections::BTreeMap;

use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::WorkspaceConfig;
use ratchetd_core::run::{Pin, Run};

use crate::runtime::worker::Worker;
use crate::workspace::Source;

impl Worker {
    /// The commit is trusted too, so the set-up, the checks and the conventions are those of its time.
    pub(super) async fn pin_in_the_past(
        &self,
        run: &Run,
        config: &WorkspaceConfig,
        source: &Source<'_>,
        as_of: Timestamp,
    ) -> Result<Pin, Fault> {
        let mut read = BTreeMap::new();
        for repo in &config.read_repos {
            let other = self.source_of(repo)?;
            // A repository that had no commit yet is left out.
            if let Some(commit) = self.head_as_of(run, &other, None, as_of).await? {
                read.insert(repo.name(), commit);
            }
        }
        let commit = self.commit_in_the_past(run, config, source, as_of).await?;
        Ok(Pin {
            trusted: Some(commit.clone()),
            commit,
            remote: None,
            read,
        })
    }

    pub(super) async fn commit_in_the_past(
        &self,
        run: &Run,
        config: &WorkspaceConfig,
        source: &Source<'_>,
        as_of: Timestamp,
    ) -> Result<String, Fault> {
        if let Some(commit) = commit_of_case(run).filter(|_| run.role.shares_files) {
            return Ok(commit.to_owned());
        }
        let found = self.head_as_of(run, source, config.base.as_deref(), as_of);
        found.await?.ok_or_else(|| {
            Fault::permanent(
                format!(
                    "the repository of {} has no commit before {as_of}",
                    run.agent
                ),
                "Backtest fewer commits, with --last.",
            )
        })
    }

    async fn head_as_of(
        &self,
        run: &Run,
        source: &Source<'_>,
        branch: Option<&str>,
        as_of: Timestamp,
    ) -> Result<Option<String>, Fault> {
        let head = self.repositories.head(source, branch).await?;
        self.repositories
            .commit_as_of(source, &head, as_of, commit_of_case(run))
            .await
    }
}

fn commit_of_case(run: &Run) -> Option<&str> {
    run.request.origin.fixture()?.commit.as_deref()
}
