//! Asks a forge for the checks that have failed. The webhook of a commit status names no pull request, so every search
//! does this.

use chrono::TimeDelta;
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;

use super::RepoSearch;
use crate::config::OnFailedCheck;
use crate::integrations::forge::checks::is_failure;
use crate::integrations::forge::rest::is_since;
use crate::integrations::forge::{Event, FailedCheck};

/// A check can end long after its pull request last changed, so the search for pull requests starts this much earlier.
const MAX_CHECK_DURATION: TimeDelta = TimeDelta::days(1);

/// A commit, with the pull requests and the branches whose head it is.
struct Head {
    commit: String,
    pulls: Vec<u64>,
    branches: Vec<String>,
}

impl RepoSearch<'_> {
    /// Submits the failures on the heads that the agent watches, or only those on `commit`.
    pub(super) async fn find_failed_checks(&self, commit: Option<&str>) -> Result<(), Fault> {
        let forge = self.intake.source.kind();
        let mut result = Ok(());
        for trigger in forge.watching(&self.agent.on, &self.repo.name) {
            let Some(rule) = &trigger.on_failed_check else {
                continue;
            };
            match self.failures(rule, commit).await {
                Ok(failures) => {
                    for event in failures.into_iter().map(Event::FailedCheck) {
                        let dispatcher = self.intake.dispatcher();
                        dispatcher.dispatch(&event, &[self.agent]).await?;
                    }
                }
                Err(fault) => result = Err(fault),
            }
        }
        result
    }

    async fn failures(
        &self,
        rule: &OnFailedCheck,
        commit: Option<&str>,
    ) -> Result<Vec<FailedCheck>, Fault> {
        let source = &self.intake.source;
        let mut heads = if !rule.branches.is_empty() {
            self.branch_heads(&rule.branches).await?
        } else if commit.is_some() {
            // A check may have been run again on a pull request of any age.
            self.pull_heads(Timestamp::UNIX_EPOCH).await?
        } else {
            self.pull_heads(self.window.from - MAX_CHECK_DURATION)
                .await?
        };
        heads.retain(|head| commit.is_none_or(|commit| head.commit == commit));
        let mut failures = Vec::new();
        for head in heads {
            for check in source.checks(&self.repo, &head.commit).await? {
                if !is_failure(&check) || !is_since(check.ended, self.window.from) {
                    continue;
                }
                failures.push(FailedCheck {
                    repo: self.repo.clone(),
                    repo_id: source.repo_id(&self.repo).await?,
                    commit: head.commit.clone(),
                    check,
                    pulls: head.pulls.clone(),
                    branches: head.branches.clone(),
                });
            }
        }
        Ok(failures)
    }

    async fn pull_heads(&self, since: Timestamp) -> Result<Vec<Head>, Fault> {
        let pulls = self.intake.source.pull_heads(&self.repo, since).await?;
        let heads = pulls.into_iter().map(|pull| Head {
            commit: pull.commit,
            pulls: vec![pull.number],
            branches: Vec::new(),
        });
        Ok(heads.collect())
    }

    async fn branch_heads(&self, branches: &[String]) -> Result<Vec<Head>, Fault> {
        let mut heads = Vec::new();
        for branch in branches {
            heads.push(Head {
                commit: self.intake.source.branch_head(&self.repo, branch).await?,
                pulls: Vec::new(),
                branches: vec![branch.clone()],
            });
        }
        Ok(heads)
    }
}
