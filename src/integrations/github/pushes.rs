//! Finds who gave a pull request its head, which the list of pull requests does not say.

use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use serde_json::Value;

use super::client::Client;
use super::paging::{Caller, List};
use super::response::{is_since, repo_name, timestamp};

pub(super) struct Push {
    pub at: Timestamp,
    /// The user who pushed, as GitHub describes one.
    pub user: Value,
}

impl Client {
    /// Returns the push that gave `pull` its head, if that was since `from`. Opening it counts as a push.
    pub(super) async fn push_since(
        &self,
        repo: &Repository,
        pull: &Value,
        from: Timestamp,
    ) -> Result<Option<Push>, Fault> {
        let opened_at = timestamp(&pull["created_at"]);
        let activity = self.branch_activity(repo, &pull["head"], from).await?;
        let last_push = activity
            .iter()
            .find(|push| push["after"] == pull["head"]["sha"]);
        if let Some(push) = last_push
            && let Some(at) = timestamp(&push["timestamp"])
            && opened_at.is_none_or(|opened_at| at >= opened_at)
        {
            let user = push["actor"].clone();
            return Ok(Some(Push { at, user }));
        }
        if !is_since(opened_at, from) {
            return Ok(None);
        }
        let user = pull["user"].clone();
        Ok(opened_at.map(|at| Push { at, user }))
    }

    /// Lists what has happened to the branch of `head` since `from`, newest first.
    async fn branch_activity(
        &self,
        repo: &Repository,
        head: &Value,
        from: Timestamp,
    ) -> Result<Vec<Value>, Fault> {
        let Some(head_repo) = repo_name(&head["repo"]) else {
            return Ok(Vec::new());
        };
        let Some(branch) = head["ref"].as_str() else {
            return Ok(Vec::new());
        };
        let mut url = self.url(&Repository::named(&head_repo), &["activity"]);
        url.query_pairs_mut()
            .append_pair("ref", &format!("refs/heads/{branch}"));
        let list = List::new(Caller::Repo(repo), url).since("timestamp", from);
        match self.list(list).await {
            // A private fork may be closed to us, and that must not hold up the rest of the search.
            Err(fault @ Fault::Permanent { .. }) => {
                tracing::warn!(%fault, "the pushes to a pull request cannot be read");
                Ok(Vec::new())
            }
            result => result,
        }
    }
}
