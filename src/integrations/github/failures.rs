//! Checks that have failed, from a webhook or by asking.

use ratchetd_core::event::{RepoName, Repository, Timestamp};
use ratchetd_core::fault::Fault;
use serde_json::Value;

use super::checks::{is_our_status, read_run, read_status};
use super::{Client, Event};
use crate::net::json::items;
use crate::ports::{CheckState, Checks, CiCheck, Repositories};

#[derive(Debug)]
pub struct Failure {
    pub repo: Repository,
    pub repo_id: u64,
    pub commit: String,
    pub check: CiCheck,
    /// Those of the repository itself that it is the head of. A fork's code is never run unasked.
    pub pulls: Vec<u64>,
    pub branches: Vec<String>,
}

fn is_failure(check: &CiCheck) -> bool {
    check.state == CheckState::Failed && !check.was_cancelled && !is_our_status(check)
}

/// From a `check_run` or a `status` event. `None` if it has neither shape.
pub(super) fn read(payload: &Value) -> Option<Event> {
    let (repository, run) = (&payload["repository"], &payload["check_run"]);
    let (check, commit, branches): (_, _, Vec<_>) = match run.is_object() {
        true => (
            read_run(run),
            &run["head_sha"],
            vec![&run["check_suite"]["head_branch"]],
        ),
        false => {
            let tips = items(&payload["branches"])
                .iter()
                .filter(|branch| branch["commit"]["sha"] == payload["sha"]);
            (
                read_status(payload),
                &payload["sha"],
                tips.map(|branch| &branch["name"]).collect(),
            )
        }
    };
    let is_ours = |pull: &&Value| {
        pull["head"]["sha"] == *commit && pull["base"]["repo"]["id"] == repository["id"]
    };
    let name = RepoName::try_from(repository["full_name"].as_str()?.to_owned()).ok()?;
    let failure = Failure {
        repo: Repository {
            name,
            installation: payload["installation"]["id"].as_u64(),
        },
        repo_id: repository["id"].as_u64()?,
        commit: commit.as_str()?.to_owned(),
        check,
        pulls: items(&run["pull_requests"])
            .iter()
            .filter(is_ours)
            .filter_map(|pull| pull["number"].as_u64())
            .collect(),
        branches: branches
            .into_iter()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect(),
    };
    Some(if is_failure(&failure.check) {
        Event::Failure(failure)
    } else {
        Event::Other
    })
}

impl Client {
    /// Since `from`, on the heads of `branches` or, if there are none, of the pull requests changed within a day of it.
    pub async fn failures_since(
        &self,
        repo: &Repository,
        branches: &[String],
        from: Timestamp,
    ) -> Result<Vec<Event>, Fault> {
        let mut heads = Vec::new();
        for branch in branches {
            heads.push((
                self.branch_head(repo, branch).await?,
                None,
                Some(branch.clone()),
            ));
        }
        if branches.is_empty() {
            let (pulls, _) = self
                .pulls_changed(repo, "open", from - chrono::TimeDelta::days(1), 10)
                .await?;
            let own = pulls
                .iter()
                .filter(|pull| pull["head"]["repo"]["id"] == pull["base"]["repo"]["id"]);
            heads.extend(own.filter_map(|pull| {
                Some((
                    pull["head"]["sha"].as_str()?.to_owned(),
                    pull["number"].as_u64(),
                    None,
                ))
            }));
        }
        let mut found = Vec::new();
        for (commit, pull, branch) in heads {
            let is_new = |check: &CiCheck| {
                is_failure(check)
                    && check
                        .ended
                        .is_some_and(|at| at.timestamp() >= from.timestamp())
            };
            for check in self.checks(repo, &commit).await?.into_iter().filter(is_new) {
                found.push(Event::Failure(Failure {
                    repo: repo.clone(),
                    repo_id: self.get(repo, &[]).await?["id"]
                        .as_u64()
                        .unwrap_or_default(),
                    commit: commit.clone(),
                    check,
                    pulls: pull.into_iter().collect(),
                    branches: branch.iter().cloned().collect(),
                }));
            }
        }
        Ok(found)
    }
}
