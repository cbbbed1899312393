//! Finds out which of the needed permissions a token or an App lacks, for `doctor`.
//!
//! GitHub lists an App's permissions and a classic token's scopes. It lists nothing for a fine-grained token, so each
//! permission is tried.

use std::collections::BTreeMap;

use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::client::Client;
use super::response::is_missing_permission;
use crate::integrations::forge::needs::{Level, Needs};
use crate::net::json::{items, text};

const NO_SUCH_COMMIT: &str = "ffffffffffffffffffffffffffffffffffffffff";

#[derive(Default)]
pub struct Lacks {
    pub permissions: BTreeMap<&'static str, Level>,
    pub events: Vec<&'static str>,
}

pub async fn of_app(client: &Client, repo: &Repository, needs: &Needs) -> Result<Lacks, Fault> {
    let url = client.url(repo, &["installation"]);
    let installation = client.get_as_ourselves(url).await?.into_json()?;
    let mut permissions = needs.permissions.clone();
    permissions.retain(
        |name, level| match text(&installation["permissions"][*name]) {
            "write" | "admin" => false,
            "read" => *level == Level::Write,
            _ => true,
        },
    );
    let subscribed = items(&installation["events"]);
    let mut events = Vec::from_iter(needs.events.iter().copied());
    events.retain(|event| !subscribed.iter().any(|name| name == event));
    Ok(Lacks {
        permissions,
        events,
    })
}

/// Whether a classic token's `scopes`, as its responses list them, allow what is needed of a repository.
pub fn scopes_suffice(scopes: &str, is_private: bool, needs: &Needs) -> bool {
    let has = |wanted: &str| scopes.split(',').any(|scope| scope.trim() == wanted);
    let only_reads = needs
        .permissions
        .values()
        .all(|level| *level == Level::Read);
    has("repo") || (!is_private && (only_reads || has("public_repo")))
}

/// Tries a fine-grained token's permissions.
#[derive(Default)]
pub struct Prober {
    /// Says whether each permission is granted on an owner's private repositories. A token has the same ones on all
    /// that it can see, and GitHub limits how fast writes may be tried.
    on_private: BTreeMap<(String, &'static str, Level), bool>,
}

impl Prober {
    /// `details` is GitHub's description of `repo`.
    pub async fn lacks(
        &mut self,
        client: &Client,
        repo: &Repository,
        details: &Value,
        needs: &Needs,
    ) -> Result<Lacks, Fault> {
        let is_private = details["private"] != false;
        let (owner, _) = repo.name.owner_and_name();
        let mut lacks = Lacks::default();
        for (&name, &level) in &needs.permissions {
            let key = (owner.to_lowercase(), name, level);
            let is_granted = match self.on_private.get(&key) {
                Some(known) if is_private => *known,
                _ => probe(client, repo, text(&details["default_branch"]), name, level).await?,
            };
            if is_private {
                self.on_private.insert(key, is_granted);
            }
            if !is_granted {
                lacks.permissions.insert(name, level);
            }
        }
        Ok(lacks)
    }
}

/// Returns false if GitHub refuses a call for want of the permission.
///
/// GitHub checks permission before it looks at what is asked. So a write is tried by asking for the impossible, which
/// changes nothing.
async fn probe(
    client: &Client,
    repo: &Repository,
    branch: &str,
    permission: &str,
    level: Level,
) -> Result<bool, Fault> {
    let (path, body): (&[&str], Option<Value>) = match (permission, level) {
        ("contents", Level::Read) => (&["commits"], None),
        ("issues", Level::Read) => (&["issues"], None),
        ("pull_requests", Level::Read) => (&["pulls"], None),
        ("checks", Level::Read) => (&["commits", branch, "check-runs"], None),
        ("statuses", Level::Read) => (&["commits", branch, "status"], None),
        ("actions", Level::Read) => (&["actions", "runs"], None),
        ("contents", Level::Write) => (
            &["git", "refs"],
            Some(json!({ "ref": "refs/heads/ratchetd/doctor", "sha": NO_SUCH_COMMIT })),
        ),
        ("issues", Level::Write) => (&["issues"], Some(json!({ "title": "" }))),
        ("pull_requests", Level::Write) => (
            &["pulls"],
            Some(json!({ "title": "ratchetd doctor", "head": branch, "base": branch })),
        ),
        ("statuses", Level::Write) => (
            &["statuses", NO_SUCH_COMMIT],
            Some(json!({ "state": "pending" })),
        ),
        // Metadata has been read already, and `members` is not a repository's permission.
        _ => return Ok(true),
    };
    let method = if body.is_some() {
        Method::POST
    } else {
        Method::GET
    };
    let response = client
        .call(method, repo, client.url(repo, path), body.as_ref())
        .await?;
    // A repository with no commit answers so.
    if response.status() == StatusCode::CONFLICT {
        return Ok(true);
    }
    match response.into_json() {
        Err(fault) if is_missing_permission(&fault) => Ok(false),
        Ok(_) | Err(Fault::Permanent { .. }) => Ok(true),
        Err(fault) => Err(fault),
    }
}
