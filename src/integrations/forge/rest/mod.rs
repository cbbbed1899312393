//! Reads and writes the JSON that GitHub and Gitea have in common. Gitea's API is modelled on GitHub's.

pub mod background;
pub mod comments;
pub mod discussion;
pub mod own_reviews;
pub mod paging;
pub mod pulls;
pub mod search_tool;

pub use paging::Pages;
use ratchetd_core::event::{RepoName, RepoPattern, Service, Timestamp};
use ratchetd_core::harness::Author;
use ratchetd_core::text::clip;
use serde_json::{Value, json};

use super::checks::OUR_STATUS;

/// GitHub refuses a status with a longer description.
const MAX_DESCRIPTION_LENGTH: usize = 140;

pub fn timestamp(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// Whether one of a forge's times is at `from` or later. They are cut to whole seconds, so only those are compared.
pub fn is_since(time: Option<Timestamp>, from: Timestamp) -> bool {
    time.is_some_and(|time| time.timestamp() >= from.timestamp())
}

pub fn repo_name(repository: &Value, forge: Service) -> Option<RepoName> {
    RepoName::parse_on(forge, repository["full_name"].as_str()?).ok()
}

/// Names the `repositories` that match `pattern`, in order, and without the archived ones.
pub fn matching(repositories: &[Value], pattern: &RepoPattern) -> Vec<RepoName> {
    let mut names: Vec<RepoName> = repositories
        .iter()
        .filter(|repository| repository["archived"] != true)
        .filter_map(|repository| repo_name(repository, pattern.forge()))
        .filter(|name| pattern.matches(name))
        .collect();
    names.sort();
    names.dedup();
    names
}

/// Names an account in a commit by its login. People choose their full names, which could say `Fixes #1`.
pub fn identity(login: &str, address: &str) -> Option<Author> {
    Author::try_from(format!("{login} <{address}>")).ok()
}

/// Writes the status that we put on a commit.
pub fn our_status(has_passed: bool, description: &str, url: &str) -> Value {
    json!({
        "context": OUR_STATUS,
        "state": if has_passed { "success" } else { "failure" },
        "description": clip(description, MAX_DESCRIPTION_LENGTH - 1),
        "target_url": url,
    })
}
