//! Reads, opens and updates pull requests.

use async_trait::async_trait;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Pull, PullState};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::Client;
use super::paging::List;
use crate::net::json::text;
use crate::ports::{NewPull, PullDetails, Pulls};

/// Starts the title of what would be a draft, where the plan has none.
const DRAFT_TITLE: &str = "Draft: ";
const MARK_READY: &str = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }";

pub(super) fn fate(pull: &Value) -> PullState {
    match pull["state"].as_str() {
        _ if pull["merged"] == true || pull["merged_at"].is_string() => PullState::Merged,
        Some("closed") => PullState::Closed,
        _ => PullState::Open,
    }
}

fn read(repo: &Repository, pull: &Value) -> Result<PullDetails, Fault> {
    let (head, base) = (&pull["head"], &pull["base"]);
    Ok(PullDetails {
        pull: Pull {
            repo: repo.name.clone(),
            number: pull["number"]
                .as_u64()
                .ok_or_else(|| Fault::transient("GitHub sent a pull request with no number"))?,
            url: text(&pull["html_url"]).to_owned(),
            branch: text(&head["ref"]).to_owned(),
            base: text(&base["ref"]).to_owned(),
            // A deleted fork is null.
            is_fork: head["repo"].is_null() || head["repo"]["id"] != base["repo"]["id"],
            is_draft: pull["draft"] == true,
        },
        fate: fate(pull),
        head: text(&head["sha"]).to_owned(),
        body: text(&pull["body"]).to_owned(),
        title: text(&pull["title"]).to_owned(),
        id: text(&pull["node_id"]).to_owned(),
    })
}

#[async_trait]
impl Pulls for Client {
    async fn pull(&self, repo: &Repository, number: u64) -> Result<PullDetails, Fault> {
        read(
            repo,
            &self.get(repo, &["pulls", &number.to_string()]).await?,
        )
    }

    async fn propose(
        &self,
        repo: &Repository,
        NewPull {
            branch,
            base,
            title,
            body,
            is_draft,
        }: NewPull<'_>,
    ) -> Result<Pull, Fault> {
        let mut fields = json!({ "head": branch, "base": base, "title": title, "body": body, "draft": is_draft });
        loop {
            let mut url = self.url(repo, &["pulls"]);
            url.query_pairs_mut().extend_pairs([
                (
                    "head",
                    format!("{}:{branch}", repo.name.owner_and_name().0).as_str(),
                ),
                ("state", "all"),
            ]);
            if let Some(existing) = self
                .list(List::of(repo, url))
                .await?
                .iter()
                .find(|pull| pull["head"]["ref"] == branch)
            {
                return Ok(read(repo, existing)?.pull);
            }
            let answer = self
                .call(
                    Method::POST,
                    repo,
                    self.url(repo, &["pulls"]),
                    Some(&fields),
                )
                .await?;
            let complaint = String::from_utf8_lossy(&answer.response.body).to_lowercase();
            match answer.response.status {
                StatusCode::UNPROCESSABLE_ENTITY if complaint.contains("already exists") => {
                    return Err(Fault::transient(
                        "GitHub has the pull request, and does not list it yet",
                    ));
                }
                // Some plans have no drafts.
                StatusCode::UNPROCESSABLE_ENTITY
                    if fields["draft"] == true && complaint.contains("draft") =>
                {
                    (fields["draft"], fields["title"]) =
                        (json!(false), json!(format!("{DRAFT_TITLE}{title}")));
                }
                _ => return Ok(read(repo, &answer.into_json()?)?.pull),
            }
        }
    }

    async fn mark_ready(&self, repo: &Repository, now: &PullDetails) -> Result<(), Fault> {
        if let Some(title) = now.title.strip_prefix(DRAFT_TITLE) {
            let path = ["pulls", &now.pull.number.to_string()];
            self.write(Method::PATCH, repo, &path, json!({ "title": title }))
                .await?;
        }
        if !now.pull.is_draft {
            return Ok(());
        }
        // The REST API cannot do this.
        let answer = self
            .graphql(repo, MARK_READY, json!({ "id": now.id }))
            .await?;
        match answer["errors"][0]["message"].as_str() {
            Some(refusal) => Err(Fault::permanent(
                format!("GitHub did not mark the draft as ready: {refusal}"),
                "Give the token or the App write access to contents and pull requests.",
            )),
            None => Ok(()),
        }
    }

    async fn set_pull_body(&self, repo: &Repository, number: u64, body: &str) -> Result<(), Fault> {
        self.write(
            Method::PATCH,
            repo,
            &["pulls", &number.to_string()],
            json!({ "body": body }),
        )
        .await
    }

    async fn label(&self, repo: &Repository, number: u64, labels: &[String]) -> Result<(), Fault> {
        self.write(
            Method::POST,
            repo,
            &["issues", &number.to_string(), "labels"],
            json!({ "labels": labels }),
        )
        .await
    }

    async fn request_reviews(
        &self,
        repo: &Repository,
        number: u64,
        reviewers: &[String],
    ) -> Result<(), Fault> {
        let names = reviewers
            .iter()
            .map(|name| name.trim().trim_start_matches('@'));
        let teams: Vec<&str> = names
            .clone()
            .filter_map(|name| Some(name.split_once('/')?.1))
            .collect();
        let people: Vec<&str> = names.filter(|name| !name.contains('/')).collect();
        let request = json!({ "reviewers": people, "team_reviewers": teams });
        self.write(
            Method::POST,
            repo,
            &["pulls", &number.to_string(), "requested_reviewers"],
            request,
        )
        .await
    }
}
