//! Reads, opens and updates pull requests.

use async_trait::async_trait;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::run::Pull;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::client::Client;
use super::paging::{Caller, List};
use super::response::ApiResponse;
use crate::integrations::forge::rest::pulls::{parse_changed_file, parse_pull, review_request};
use crate::net::json::items;
use crate::ports::{ChangedFile, NewPull, PullDetails, Pulls};

/// Some of GitHub's plans have no drafts. There, the title of what would be a draft starts with this.
const DRAFT_PREFIX: &str = "Draft: ";
const MARK_READY: &str = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }";

#[async_trait]
impl Pulls for Client {
    async fn pull(&self, repo: &Repository, number: u64) -> Result<PullDetails, Fault> {
        let pull = self.get(repo, &["pulls", &number.to_string()]).await?;
        parse_pull(repo, &pull)
    }

    async fn changed_files(
        &self,
        repo: &Repository,
        number: u64,
    ) -> Result<Vec<ChangedFile>, Fault> {
        let path = ["pulls", &number.to_string(), "files"];
        let files = self.list_all(repo, &path).await?;
        Ok(files.iter().map(parse_changed_file).collect())
    }

    async fn propose(&self, repo: &Repository, mut new: NewPull<'_>) -> Result<Pull, Fault> {
        // This goes round a second time only if a draft is refused.
        loop {
            if let Some(existing) = self.find_pull_of_branch(repo, new.branch).await? {
                return Ok(existing);
            }
            let response = self.create_pull(repo, &new).await?;
            if is_refused_for(&response, "pull request already exists") {
                return Err(Fault::transient(
                    "GitHub has the pull request, and does not list it yet",
                ));
            }
            if lacks_head(&response) {
                return Err(Fault::transient(
                    "GitHub does not show the branch that was pushed yet",
                ));
            }
            if new.is_draft && is_refused_for(&response, "draft pull requests are not supported") {
                new.is_draft = false;
                new.title.insert_str(0, DRAFT_PREFIX);
                continue;
            }
            return Ok(parse_pull(repo, &response.into_json()?)?.pull);
        }
    }

    async fn mark_ready(&self, repo: &Repository, details: &PullDetails) -> Result<(), Fault> {
        if let Some(title) = details.title.strip_prefix(DRAFT_PREFIX) {
            let fields = json!({ "title": title });
            self.update_pull(repo, details.pull.number, fields).await?;
        }
        if !details.pull.is_draft {
            return Ok(());
        }
        // The REST API cannot do this.
        let variables = json!({ "id": details.id });
        let response = self.graphql(repo, MARK_READY, variables).await?;
        match response["errors"][0]["message"].as_str() {
            Some(refusal) => Err(Fault::permanent(
                format!("GitHub did not mark the draft as ready: {refusal}"),
                "Give the token or the App write access to contents and pull requests.",
            )),
            None => Ok(()),
        }
    }

    async fn set_pull_body(&self, repo: &Repository, number: u64, body: &str) -> Result<(), Fault> {
        self.update_pull(repo, number, json!({ "body": body }))
            .await
    }

    async fn label(&self, repo: &Repository, number: u64, labels: &[String]) -> Result<(), Fault> {
        let path = ["issues", &number.to_string(), "labels"];
        let fields = json!({ "labels": labels });
        self.write(Method::POST, repo, &path, fields).await?;
        Ok(())
    }

    async fn request_reviews(
        &self,
        repo: &Repository,
        number: u64,
        reviewers: &[String],
    ) -> Result<(), Fault> {
        let path = ["pulls", &number.to_string(), "requested_reviewers"];
        let fields = review_request(reviewers);
        self.write(Method::POST, repo, &path, fields).await?;
        Ok(())
    }
}

impl Client {
    /// Finds a closed or merged pull request too.
    async fn find_pull_of_branch(
        &self,
        repo: &Repository,
        branch: &str,
    ) -> Result<Option<Pull>, Fault> {
        let (owner, _) = repo.name.owner_and_name();
        let mut url = self.url(repo, &["pulls"]);
        url.query_pairs_mut()
            .append_pair("head", &format!("{owner}:{branch}"))
            .append_pair("state", "all");
        let pulls = self.list(List::new(Caller::Repo(repo), url)).await?;
        match pulls.iter().find(|pull| pull["head"]["ref"] == branch) {
            Some(pull) => Ok(Some(parse_pull(repo, pull)?.pull)),
            None => Ok(None),
        }
    }

    async fn create_pull(
        &self,
        repo: &Repository,
        new: &NewPull<'_>,
    ) -> Result<ApiResponse, Fault> {
        let fields = json!({
            "head": new.branch,
            "base": new.base,
            "title": new.title,
            "body": new.body,
            "draft": new.is_draft,
        });
        let url = self.url(repo, &["pulls"]);
        self.call(Method::POST, repo, url, Some(&fields)).await
    }

    async fn update_pull(
        &self,
        repo: &Repository,
        number: u64,
        fields: Value,
    ) -> Result<(), Fault> {
        let path = ["pulls", &number.to_string()];
        self.write(Method::PATCH, repo, &path, fields).await?;
        Ok(())
    }
}

/// GitHub refuses a new pull request with 422 whatever is wrong, so only its words tell the reasons apart. They can quote
/// a branch, whose name holds no space, so `words` must hold one.
fn is_refused_for(response: &ApiResponse, words: &str) -> bool {
    let body = String::from_utf8_lossy(&response.http.body).to_lowercase();
    response.status() == StatusCode::UNPROCESSABLE_ENTITY && body.contains(words)
}

/// The API can learn of a branch a moment after its push was taken.
fn lacks_head(response: &ApiResponse) -> bool {
    let body = response.http.json();
    let is_about_head = |error: &Value| error["field"] == "head" && error["code"] == "invalid";
    response.status() == StatusCode::UNPROCESSABLE_ENTITY
        && items(&body["errors"]).iter().any(is_about_head)
}
