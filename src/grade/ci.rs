//! The `github_checks` criterion: pushes the attempt to a scratch branch, and waits for CI without a worker.

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Fact, Push, Subject};
use ratchetd_core::text::{count, join};

use super::{Finding, Grader};
use crate::ports::{CheckState, CiCheck};
use crate::workspace::{Commit, Pushed, Workspace, adds_secret};

const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub(super) enum CiState {
    /// Record this, and ask again.
    Going(Fact),
    NeedsPerson(Subject),
    Finished(Finding),
}

impl Grader<'_> {
    pub(super) async fn github_checks(
        &self,
        id: &str,
        required: &[String],
        timeout: Duration,
        workspace: &Workspace<'_>,
    ) -> Result<CiState, Fault> {
        let failed = |why: &str| Ok(CiState::Finished(Finding::one(why.to_owned())));
        let (Some(remote), Some(parent), Some(attempt)) =
            (&self.remote, workspace.commit(), self.run.attempts.last())
        else {
            return failed("the repository is not on GitHub");
        };
        let Some(trial) = &self.run.trial else {
            // On a branch of the repository, CI has its secrets.
            if workspace.is_fork {
                return failed("code from a fork is not pushed for checks");
            } else if adds_secret(&attempt.diff, &attempt.changes, self.redactor) {
                return failed("the change holds a configured secret, so it is not pushed");
            } else if let Some(rejection) = self.run.ruling_on(id) {
                return Ok(CiState::Finished(Finding::of_person(rejection)));
            } else if !self.run.may_push_for_checks(self.harness) {
                let id = id.to_owned();
                return Ok(CiState::NeedsPerson(Subject::Pushing { id }));
            }
            let commit = Commit {
                parent,
                changes: &attempt.changes,
                message: "CiCheck an attempt",
                author: &workspace.rules.publish.author,
                at: attempt.at,
            };
            let push = Push {
                commit: remote.commit(commit).await?,
                branch: self.run.checks_branch(),
            };
            return match remote.push(&push).await? {
                Pushed::Done => Ok(CiState::Going(Fact::Submitted(push))),
                Pushed::Behind => failed("someone else has pushed to the scratch branch"),
                Pushed::Refused(reason) => {
                    failed(&format!("GitHub refused the scratch branch: {reason}"))
                }
            };
        };

        let mut checks = remote
            .client
            .checks(&remote.repo, &trial.push.commit)
            .await?;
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
        let (pending, failures): (Vec<_>, Vec<_>) = (
            names(CheckState::Pending).chain(missing).collect(),
            names(CheckState::Failed).collect(),
        );
        let waited = (Utc::now() - trial.since).to_std().unwrap_or_default();
        let seen = format!(
            "{} of {} finished",
            checks.len() - names(CheckState::Pending).count(),
            count(checks.len(), "check")
        );
        // With no names to wait for, a quick check may finish before a slow one appears. So look twice.
        let is_complete = !checks.is_empty()
            && pending.is_empty()
            && (!required.is_empty() || trial.last_seen.as_ref() == Some(&seen));
        if !is_complete && waited < timeout {
            let wait = (waited / 4)
                .clamp(SHORTEST_WAIT, LONGEST_WAIT)
                .min(timeout - waited);
            return Ok(CiState::Going(Fact::Waiting {
                until: Utc::now() + wait,
                why: seen,
            }));
        }

        let finding = match (failures.len(), pending.len(), checks.len()) {
            (0, 0, 0) => Finding::one(
                "no check was reported; CI must run on pushes to ratchetd/checks/*".to_owned(),
            ),
            (0, 0, _) => without_failures(&checks, required),
            (failed, unfinished, _) => {
                let all = failures.iter().map(|name| format!("{name} failed")).chain(
                    pending
                        .iter()
                        .map(|name| format!("{name} did not finish in time")),
                );
                let output = remote
                    .client
                    .describe_checks(&remote.repo, &checks, self.redactor)
                    .await;
                Finding {
                    faults: (failed + unfinished) as f64,
                    reason: join(all, ", "),
                    output,
                    ..Finding::none()
                }
            }
        };
        if let Err(fault) = remote.delete_branch(&trial.push.branch).await {
            tracing::warn!(branch = trial.push.branch, %fault, "cannot delete a scratch branch");
        }
        Ok(CiState::Finished(finding))
    }
}

/// GitHub counts a skipped check as passed. It has checked nothing.
fn without_failures(checks: &[CiCheck], required: &[String]) -> Finding {
    let (skipped, passed): (Vec<&CiCheck>, Vec<&CiCheck>) =
        checks.iter().partition(|it| it.was_skipped);
    let names = join(skipped.iter().map(|check| &check.name), ", ");
    let mut reason = format!("{} passed on GitHub", count(passed.len(), "check"));
    if !skipped.is_empty() {
        reason += &format!(", and these were skipped: {names}");
    }
    let has_run = |name: &String| passed.iter().any(|check| check.name == *name);
    match !passed.is_empty() && required.iter().all(has_run) {
        true => Finding {
            reason,
            ..Finding::none()
        },
        false => Finding::unverified(reason),
    }
}
