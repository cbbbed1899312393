//! Reads from the forge how a pull request of ours stands.

use ratchetd_core::fault::Fault;
use ratchetd_core::id::digest;
use ratchetd_core::run::{CheckResults, Condition, OwnPull, PullState, Sighting};

use super::PullWatcher;
use crate::ports::{CheckState, CiCheck, PullDetails};
use crate::store::Error;
use crate::workspace::{Merged, Remote};

impl PullWatcher {
    /// Also returns the checks on the head, if they were read.
    pub(super) async fn sight(&self, pull: &OwnPull) -> Result<(Sighting, Vec<CiCheck>), Fault> {
        // This comes first, so that whatever a run pushed before it ended is in what is read next.
        let is_busy = self.is_busy(pull).await?;
        let forge = self.services.forge(pull.repo.forge())?;
        let details = forge.pull(&pull.repo, pull.number).await?;
        let mut checks = Vec::new();
        let mut condition = None;
        if details.state == PullState::Open && !is_busy && !pull.is_left_alone {
            let remote = self.repositories.remote(forge, pull.repo.clone());
            condition = self.condition(pull, &details, &remote, &mut checks).await?;
        }
        let sighting = Sighting {
            state: details.state,
            base: details.pull.base,
            head: details.head,
            condition,
        };
        Ok((sighting, checks))
    }

    /// Whether the pull request's thread has a run that has not ended. That includes one that waits for a paused agent.
    async fn is_busy(&self, pull: &OwnPull) -> Result<bool, Error> {
        let thread = pull.thread().key();
        let newest = self.store.inbox().newest_sequence(&thread).await?;
        Ok(match self.store.journal().last_record(&thread).await? {
            Some(last) => last.value.head.current.is_some() || last.value.head.cursor < newest,
            None => newest > 0,
        })
    }

    /// Returns `None` while the forge's API is behind its branch.
    async fn condition(
        &self,
        pull: &OwnPull,
        details: &PullDetails,
        remote: &Remote<'_>,
        checks: &mut Vec<CiCheck>,
    ) -> Result<Option<Condition>, Fault> {
        let head = remote.head_of(&details.pull.branch).await?;
        if head != details.head {
            return Ok(None);
        }
        let base = remote.head_of(&details.pull.base).await?;
        // It has just been merged, and the API does not say so yet.
        if remote.contains(&base, &head).await {
            return Ok(None);
        }
        match remote.merge(&head, &base).await {
            Ok(Merged::Clean) => {}
            Ok(merged @ (Merged::Conflicts(_) | Merged::Unresolvable)) => {
                let is_resolvable = matches!(merged, Merged::Conflicts(_));
                return Ok(Some(Condition::Conflicts { is_resolvable }));
            }
            // CI can still be looked after.
            Err(fault @ Fault::Permanent { .. }) => self.warn(pull, "find conflicts in", &fault),
            Err(fault) => return Err(fault),
        }
        *checks = remote.client.checks(&remote.repo, &head).await?;
        let results = results_of(checks);
        let mut on_base = Vec::new();
        if !results.failed.is_empty() {
            // CI may have checked the branch alone, or its merge with the base as that is now.
            let mut commits = vec![remote.merge_base(&base, &head).await?, base];
            commits.dedup();
            for commit in commits {
                on_base.extend(remote.client.checks(&remote.repo, &commit).await?);
            }
        }
        Ok(Some(Condition::Mergeable {
            checks: results,
            on_base: results_of(&on_base),
        }))
    }
}

pub fn results_of(checks: &[CiCheck]) -> CheckResults {
    let mut results = CheckResults::default();
    let mut failures = Vec::new();
    for check in checks {
        let name = check.name.clone();
        match check.state {
            _ if check.was_cancelled || check.was_skipped => {}
            CheckState::Unreadable => {}
            CheckState::Pending => results.pending.push(name),
            CheckState::Passed => results.passed.push(name),
            CheckState::Failed => {
                failures.push(format!("{name} {:?} {:?}", check.ended, check.log_id));
                results.failed.push(name);
            }
        }
    }
    failures.sort();
    results.failures_id = digest(&[&failures.join("\n")]);
    results
}
