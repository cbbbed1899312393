//! Finds checks that have failed, in a webhook or by asking.

use chrono::TimeDelta;
use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use serde_json::Value;

use super::checks::{parse_check_run, parse_status};
use super::client::Client;
use super::response::{is_since, repo_name};
use crate::integrations::forge::checks::is_failure;
use crate::integrations::forge::{Event, FailedCheck};
use crate::net::json::items;
use crate::ports::{Checks, Repositories};

/// A check can end long after its pull request last changed, so the search for pull requests starts this much earlier.
const MAX_CHECK_DURATION: TimeDelta = TimeDelta::days(1);
const MAX_PULL_PAGES: u32 = 10;

/// A commit, with the pull requests and the branches whose head it is.
struct Head {
    commit: String,
    pulls: Vec<u64>,
    branches: Vec<String>,
}

/// Parses a `check_run` or a `status` event. Returns `None` if the payload has neither shape.
pub fn parse(payload: &Value) -> Option<Event> {
    let repository = &payload["repository"];
    let run = &payload["check_run"];
    let (check, head) = if run.is_object() {
        (parse_check_run(run), head_of_check_run(run, repository)?)
    } else {
        (parse_status(payload), head_of_status(payload)?)
    };
    let failure = FailedCheck {
        repo: Repository {
            name: repo_name(repository)?,
            installation: payload["installation"]["id"].as_u64(),
        },
        repo_id: repository["id"].as_u64()?,
        commit: head.commit,
        check,
        pulls: head.pulls,
        branches: head.branches,
    };
    if !is_failure(&failure.check) {
        return Some(Event::Other);
    }
    Some(Event::FailedCheck(failure))
}

fn head_of_check_run(run: &Value, repository: &Value) -> Option<Head> {
    let commit = run["head_sha"].as_str()?;
    let pulls = items(&run["pull_requests"])
        .iter()
        .filter(|pull| pull["head"]["sha"] == commit)
        .filter(|pull| pull["base"]["repo"]["id"] == repository["id"])
        .filter_map(|pull| pull["number"].as_u64());
    let branch = run["check_suite"]["head_branch"].as_str();
    Some(Head {
        commit: commit.to_owned(),
        pulls: pulls.collect(),
        branches: branch.into_iter().map(str::to_owned).collect(),
    })
}

/// A status names no pull request. It lists every branch that contains the commit, and not only as its head.
fn head_of_status(status: &Value) -> Option<Head> {
    let commit = status["sha"].as_str()?;
    let branches = items(&status["branches"])
        .iter()
        .filter(|branch| branch["commit"]["sha"] == commit)
        .filter_map(|branch| branch["name"].as_str());
    Some(Head {
        commit: commit.to_owned(),
        pulls: Vec::new(),
        branches: branches.map(str::to_owned).collect(),
    })
}

impl Client {
    /// Lists the checks that have failed since `from` on the heads of `branches`. If no branch is given, it looks at
    /// the heads of the open pull requests that changed lately.
    pub async fn failed_checks_since(
        &self,
        repo: &Repository,
        branches: &[String],
        from: Timestamp,
    ) -> Result<Vec<FailedCheck>, Fault> {
        let heads = if branches.is_empty() {
            self.pull_heads(repo, from - MAX_CHECK_DURATION).await?
        } else {
            self.branch_heads(repo, branches).await?
        };
        let mut failures = Vec::new();
        for head in heads {
            for check in self.checks(repo, &head.commit).await? {
                if !is_failure(&check) || !is_since(check.ended, from) {
                    continue;
                }
                let repository = self.get(repo, &[]).await?;
                failures.push(FailedCheck {
                    repo: repo.clone(),
                    repo_id: repository["id"].as_u64().unwrap_or_default(),
                    commit: head.commit.clone(),
                    check,
                    pulls: head.pulls.clone(),
                    branches: head.branches.clone(),
                });
            }
        }
        Ok(failures)
    }

    /// Leaves out the pull requests from forks.
    async fn pull_heads(&self, repo: &Repository, since: Timestamp) -> Result<Vec<Head>, Fault> {
        let pulls = self
            .changed_since(repo, "pulls", "open", since, MAX_PULL_PAGES)
            .await?;
        let mut heads = Vec::new();
        for pull in &pulls.items {
            let is_fork = pull["head"]["repo"]["id"] != pull["base"]["repo"]["id"];
            if !is_fork && let Some(commit) = pull["head"]["sha"].as_str() {
                heads.push(Head {
                    commit: commit.to_owned(),
                    pulls: pull["number"].as_u64().into_iter().collect(),
                    branches: Vec::new(),
                });
            }
        }
        Ok(heads)
    }

    async fn branch_heads(
        &self,
        repo: &Repository,
        branches: &[String],
    ) -> Result<Vec<Head>, Fault> {
        let mut heads = Vec::new();
        for branch in branches {
            heads.push(Head {
                commit: self.branch_head(repo, branch).await?,
                pulls: Vec::new(),
                branches: vec![branch.clone()],
            });
        }
        Ok(heads)
    }
}
