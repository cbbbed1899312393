//! Reads pull requests and their files, and writes requests for reviews.

use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Pull, PullState};
use serde_json::{Value, json};

use crate::net::json::{some_text, text};
use crate::ports::{ChangedFile, PullDetails};

pub fn parse_pull(repo: &Repository, pull: &Value) -> Result<PullDetails, Fault> {
    let Some(number) = pull["number"].as_u64() else {
        let forge = repo.forge().name;
        return Err(Fault::transient(format!(
            "{forge} sent a pull request with no number"
        )));
    };
    let head = &pull["head"];
    let base = &pull["base"];
    Ok(PullDetails {
        pull: Pull {
            repo: repo.name.clone(),
            number,
            url: text(&pull["html_url"]).to_owned(),
            branch: text(&head["ref"]).to_owned(),
            base: text(&base["ref"]).to_owned(),
            is_fork: is_from_other_repo(pull),
            is_draft: pull["draft"] == true,
        },
        state: parse_state(pull),
        head: text(&head["sha"]).to_owned(),
        body: text(&pull["body"]).to_owned(),
        title: text(&pull["title"]).to_owned(),
        id: text(&pull["node_id"]).to_owned(),
    })
}

fn parse_state(pull: &Value) -> PullState {
    if pull["merged"] == true || pull["merged_at"].is_string() {
        PullState::Merged
    } else if pull["state"] == "closed" {
        PullState::Closed
    } else {
        PullState::Open
    }
}

pub fn is_from_other_repo(pull: &Value) -> bool {
    let head_repo = &pull["head"]["repo"];
    // A deleted fork is null.
    head_repo.is_null() || head_repo["id"] != pull["base"]["repo"]["id"]
}

pub fn parse_changed_file(file: &Value) -> ChangedFile {
    let status = text(&file["status"]);
    ChangedFile {
        path: text(&file["filename"]).to_owned(),
        change: match some_text(&file["previous_filename"]) {
            Some(previous) => format!("{status} from {previous}"),
            None => status.to_owned(),
        },
        patch: some_text(&file["patch"]),
    }
}

/// A reviewer is a login, or `organisation/team`.
pub fn review_request(reviewers: &[String]) -> Value {
    let mut people = Vec::new();
    let mut teams = Vec::new();
    for reviewer in reviewers {
        let name = reviewer.trim().trim_start_matches('@');
        match name.split_once('/') {
            Some((_organisation, team)) => teams.push(team),
            None => people.push(name),
        }
    }
    json!({ "reviewers": people, "team_reviewers": teams })
}
