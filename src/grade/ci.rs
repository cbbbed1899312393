//! The criterion `github_checks`, or `gitea_checks`: pushes the attempt to a scratch branch on its repository's forge,
//! and waits for CI without a worker.

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::Service;
use ratchetd_core::fault::Fault;
use ratchetd_core::run::{CiWait, Fact, Subject};
use ratchetd_core::text::{count, join};

use super::{Finding, Grader};
use crate::ports::{CheckState, CiCheck};
use crate::workspace::{Commit, Pushed, Remote, Workspace, adds_secret};

const MIN_POLL_INTERVAL: Duration = Duration::from_secs(2);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(60);

pub(super) enum CiState {
    /// Record this, and ask again.
    Going(Fact),
    NeedsPerson(Subject),
    Finished(Finding),
}

impl Grader<'_> {
    pub(super) async fn ci_checks(
        &self,
        id: &str,
        required: &[String],
        timeout: Duration,
        workspace: &Workspace<'_>,
    ) -> Result<CiState, Fault> {
        let (Some(remote), Some(parent), Some(attempt)) =
            (&self.remote, workspace.commit(), self.run.attempts.last())
        else {
            return Ok(failed("the repository is not on a forge"));
        };
        if let Some(wait) = &self.run.publishing.ci_wait {
            return self.poll_ci(remote, wait, required, timeout).await;
        }
        // On a branch of the repository, CI has its secrets.
        if workspace.is_fork {
            return Ok(failed("code from a fork is not pushed for checks"));
        }
        if adds_secret(&attempt.diff, &attempt.changes, self.redactor) {
            return Ok(failed(
                "the change holds a configured secret, so it is not pushed",
            ));
        }
        if let Some(rejection) = self.run.ruling_on(id) {
            return Ok(CiState::Finished(Finding::of_person(rejection)));
        }
        if !self.run.may_push_for_checks(self.harness) {
            return Ok(CiState::NeedsPerson(Subject::Pushing { id: id.to_owned() }));
        }
        let commit = Commit {
            parent,
            changes: &attempt.changes,
            message: "Check an attempt",
            author: &workspace.rules.publish.author,
            at: attempt.at,
        };
        let (push, _) = remote.commit_for(self.run.checks_branch(), commit).await?;
        Ok(match remote.push(&push).await? {
            Pushed::Done => CiState::Going(Fact::PushedForChecks(push)),
            Pushed::Behind => failed("someone else has pushed to the scratch branch"),
            Pushed::Refused(reason) => {
                let forge = remote.repo.forge().name;
                failed(&format!("{forge} refused the scratch branch: {reason}"))
            }
        })
    }

    async fn poll_ci(
        &self,
        remote: &Remote<'_>,
        wait: &CiWait,
        required: &[String],
        timeout: Duration,
    ) -> Result<CiState, Fault> {
        let Remote { client, repo, .. } = remote;
        let mut checks = client.checks(repo, &wait.push.commit).await?;
        let unreadable = checks
            .extract_if(.., |check| check.state == CheckState::Unreadable)
            .map(|check| format!("the token cannot read {}", check.name))
            .last();
        checks.retain(|check| required.is_empty() || required.contains(&check.name));
        let names = |state| {
            checks
                .iter()
                .filter(move |check| check.state == state)
                .map(|check| &check.name)
        };
        let missing = required
            .iter()
            .filter(|name| !checks.iter().any(|check| check.name == **name));
        let is_any_missing = missing.clone().next().is_some();
        let unfinished: Vec<_> = names(CheckState::Pending).chain(missing).collect();
        let finished = checks.len() - names(CheckState::Pending).count();
        let progress = format!("{finished} of {} finished", count(checks.len(), "check"));

        // With no names to wait for, a quick check may finish before a slow one appears. So look twice.
        let is_stable = !required.is_empty() || wait.last_seen.as_ref() == Some(&progress);
        let is_complete = !checks.is_empty() && unfinished.is_empty() && is_stable;
        let waited = (Utc::now() - wait.since).to_std().unwrap_or_default();
        if !is_complete && waited < timeout {
            let interval = (waited / 4).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
            return Ok(CiState::Going(Fact::Waiting {
                until: Utc::now() + interval.min(timeout - waited),
                why: progress,
            }));
        }

        let failures = names(CheckState::Failed).map(|name| format!("{name} failed"));
        let late = unfinished
            .iter()
            .map(|name| format!("{name} did not finish in time"));
        let problems: Vec<_> = failures.chain(late).collect();
        // What cannot be read does not matter if every check that counts has been seen.
        let unreadable = unreadable.filter(|_| required.is_empty() || is_any_missing);
        let mut finding = if !problems.is_empty() {
            Finding {
                faults: problems.len() as f64,
                reason: problems.join(", "),
                output: client.describe_checks(repo, &checks, self.redactor).await,
                ..Finding::none()
            }
        } else if checks.is_empty() {
            Finding::one(
                "no check was reported; CI must run on pushes to ratchetd/checks/*".to_owned(),
            )
        } else {
            without_failures(&checks, required, repo.forge())
        };
        if let Some(unreadable) = unreadable {
            let cure = cure_for_unreadable(repo.forge());
            let reason = format!("{}, but {unreadable}; {cure}", finding.reason);
            finding = if problems.is_empty() {
                Finding::unverified(reason)
            } else {
                Finding { reason, ..finding }
            };
        }
        if let Err(fault) = remote.delete_branch(&wait.push.branch).await {
            tracing::warn!(branch = wait.push.branch, %fault, "cannot delete a scratch branch");
        }
        Ok(CiState::Finished(finding))
    }
}

fn cure_for_unreadable(forge: Service) -> String {
    let better_token = match forge {
        Service::GITHUB => "a GitHub App or a classic token",
        _ => "a token that may read them all",
    };
    format!(
        "list checks that it can read in `{}_checks`, or use {better_token}",
        forge.id
    )
}

fn failed(why: &str) -> CiState {
    CiState::Finished(Finding::one(why.to_owned()))
}

/// A forge counts a skipped check as passed, though it has checked nothing.
fn without_failures(checks: &[CiCheck], required: &[String], forge: Service) -> Finding {
    let (skipped, passed): (Vec<&CiCheck>, Vec<&CiCheck>) =
        checks.iter().partition(|check| check.was_skipped);
    let names = join(skipped.iter().map(|check| &check.name), ", ");
    let mut reason = format!("{} passed on {}", count(passed.len(), "check"), forge.name);
    if !skipped.is_empty() {
        reason += &format!(", and these were skipped: {names}");
    }
    let has_run = |name: &String| passed.iter().any(|check| check.name == *name);
    if passed.is_empty() || !required.iter().all(has_run) {
        return Finding::unverified(reason);
    }
    Finding {
        reason,
        ..Finding::none()
    }
}
