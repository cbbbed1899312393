//! Parses the webhooks that tell of a check.

use ratchetd_core::event::Repository;
use serde_json::Value;

use super::checks::{parse_check_run, parse_status};
use super::response::repo_name;
use crate::integrations::forge::checks::is_failure;
use crate::integrations::forge::{Event, FailedCheck};
use crate::net::json::items;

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
