//! Finds who gave a pull request its head, which the list of pull requests does not say.

use ratchetd_core::event::{RepoName, Repository, Timestamp};
use ratchetd_core::fault::Fault;
use serde_json::Value;

use super::Client;
use super::client::instant;
use super::paging::List;

impl Client {
    /// When `pull` got its head, and from which user, if that was since `from`. Opening it counts as a push.
    pub(super) async fn push_since(
        &self,
        repo: &Repository,
        pull: &Value,
        from: Timestamp,
    ) -> Result<Option<(Timestamp, Value)>, Fault> {
        let opened_at = instant(&pull["created_at"]);
        let pushes = self.branch_activity(repo, &pull["head"], from).await?;
        let push = pushes
            .iter()
            .find(|push| push["after"] == pull["head"]["sha"]);
        let pushed =
            push.and_then(|push| Some((instant(&push["timestamp"])?, push["actor"].clone())));
        let opened = opened_at
            .filter(|at| at.timestamp() >= from.timestamp())
            .map(|at| (at, pull["user"].clone()));
        Ok(pushed.filter(|(at, _)| Some(*at) >= opened_at).or(opened))
    }

    /// What has happened to the branch of `head` since `from`, newest first.
    async fn branch_activity(
        &self,
        repo: &Repository,
        head: &Value,
        from: Timestamp,
    ) -> Result<Vec<Value>, Fault> {
        let home = head["repo"]["full_name"].as_str();
        let home = home.and_then(|name| RepoName::try_from(name.to_owned()).ok());
        let (Some(home), Some(branch)) = (home, head["ref"].as_str()) else {
            return Ok(Vec::new());
        };
        let mut url = self.url(&Repository::named(&home), &["activity"]);
        url.query_pairs_mut()
            .append_pair("ref", &format!("refs/heads/{branch}"));
        let list = List {
            since: Some(("timestamp", from)),
            ..List::of(repo, url)
        };
        match self.list(list).await {
            // A private fork may be closed to us, and that must not hold up the rest of the search.
            Err(fault @ Fault::Permanent { .. }) => {
                tracing::warn!(%fault, "the pushes to a pull request cannot be read");
                Ok(Vec::new())
            }
            activity => activity,
        }
    }
}
