//! Finds events in a repository's lists, and rebuilds the webhooks that would have brought them.

use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::run::PullState;
use serde_json::{Value, json};

use super::client::Client;
use super::events;
use super::paging::{Caller, List, MAX_PAGES};
use super::response::{is_since, timestamp};
use crate::integrations::forge::intake::Listing;
use crate::integrations::forge::{Event, Interest};
use crate::net::json::text;

const NEWEST_FIRST: [(&str, &str); 2] = [("sort", "created"), ("direction", "desc")];

pub async fn events_since(
    client: &Client,
    repo: &Repository,
    from: Timestamp,
    interest: &Interest<'_>,
) -> Result<Listing, Fault> {
    let mut search = Search {
        client,
        repo,
        from,
        interest,
        webhooks: Vec::new(),
        fault: None,
    };
    search.find_comments(&ISSUE_COMMENTS).await?;
    search.find_comments(&LINE_COMMENTS).await?;
    if interest.wants_opened_issues() {
        search.find_opened_issues().await?;
    }
    if interest.wants_labels() {
        search.find_labels().await?;
    }
    search.find_pull_events().await?;
    search.into_listing().await
}

/// The names under which GitHub lists and sends one kind of comment.
struct CommentKind {
    /// The part of the URL under which the comments and their subjects are.
    collection: &'static str,
    event_name: &'static str,
    /// The field of the webhook that holds the issue or the pull request.
    subject_field: &'static str,
    /// The field of a listed comment that links to it.
    subject_url_field: &'static str,
    is_in_review: bool,
}

const ISSUE_COMMENTS: CommentKind = CommentKind {
    collection: "issues",
    event_name: "issue_comment",
    subject_field: "issue",
    subject_url_field: "issue_url",
    is_in_review: false,
};

const LINE_COMMENTS: CommentKind = CommentKind {
    collection: "pulls",
    event_name: "pull_request_review_comment",
    subject_field: "pull_request",
    subject_url_field: "pull_request_url",
    is_in_review: true,
};

/// A webhook that would have been sent. Its payload still lacks the `repository`.
struct Webhook {
    at: Timestamp,
    event_name: &'static str,
    payload: Value,
}

/// One search of one repository's lists.
struct Search<'a> {
    client: &'a Client,
    repo: &'a Repository,
    from: Timestamp,
    interest: &'a Interest<'a>,
    webhooks: Vec<Webhook>,
    fault: Option<Fault>,
}

impl Search<'_> {
    /// Comments are found by when they were written, so that editing an old one starts nothing.
    async fn find_comments(&mut self, kind: &CommentKind) -> Result<(), Fault> {
        let path = [kind.collection, "comments"];
        for comment in self.list_recent(&path, &NEWEST_FIRST).await? {
            let Some(number) = number_in_url(text(&comment[kind.subject_url_field])) else {
                continue;
            };
            let reviewed = kind.is_in_review.then_some(number);
            let Some(comment) = self.original_if_wanted(comment, reviewed).await? else {
                continue;
            };
            let subject = self
                .client
                .get(self.repo, &[kind.collection, &number.to_string()])
                .await?;
            let payload =
                json!({ "action": "created", kind.subject_field: subject, "comment": comment });
            self.add(timestamp(&comment["created_at"]), kind.event_name, payload);
        }
        Ok(())
    }

    async fn find_opened_issues(&mut self) -> Result<(), Fault> {
        let query = [&NEWEST_FIRST[..], &[("state", "open")]].concat();
        for issue in self.list_recent(&["issues"], &query).await? {
            let payload = json!({ "action": "opened", "sender": issue["user"], "issue": issue });
            self.add(timestamp(&issue["created_at"]), "issues", payload);
        }
        Ok(())
    }

    async fn find_labels(&mut self) -> Result<(), Fault> {
        let changes = self.list_recent(&["issues", "events"], &[]).await?;
        for change in changes.iter().filter(|change| change["event"] == "labeled") {
            let payload = json!({
                "action": "labeled",
                "sender": change["actor"],
                "issue": change["issue"],
                "label": change["label"],
            });
            self.add(timestamp(&change["created_at"]), "issues", payload);
        }
        Ok(())
    }

    /// Finds the reviews of each pull request that has changed, its last push, and whether it is closed.
    async fn find_pull_events(&mut self) -> Result<(), Fault> {
        let pulls = self
            .client
            .changed_since(self.repo, "pulls", "all", self.from, MAX_PAGES)
            .await?;
        for mut pull in pulls.items {
            self.find_reviews(&pull).await?;
            let is_closed = pull["state"] == "closed";
            if self.interest.wants_pushes() && !is_closed {
                self.find_push(&pull).await?;
            }
            // A webhook has this field, and a list does not.
            pull["merged"] = json!(pull["merged_at"].is_string());
            let action = if is_closed { "closed" } else { "reopened" };
            let payload = json!({ "action": action, "pull_request": pull });
            let at = timestamp(&pull["merged_at"]).or(timestamp(&pull["updated_at"]));
            self.add(at, "pull_request", payload);
        }
        Ok(())
    }

    async fn find_push(&mut self, pull: &Value) -> Result<(), Fault> {
        if let Some(push) = self.client.push_since(self.repo, pull, self.from).await? {
            let payload =
                json!({ "action": "synchronize", "sender": push.user, "pull_request": pull });
            self.add(Some(push.at), "pull_request", payload);
        }
        Ok(())
    }

    async fn find_reviews(&mut self, pull: &Value) -> Result<(), Fault> {
        let number = pull["number"].to_string();
        let reviews_path = ["pulls", &number, "reviews"];
        let mut reviews = self.client.list_all(self.repo, &reviews_path).await?;
        reviews.retain(|review| is_since(timestamp(&review["submitted_at"]), self.from));
        if reviews.is_empty() {
            return Ok(());
        }
        // A line comment keeps the time of its draft, but nobody sees it until its review is submitted.
        let comments_path = ["pulls", &number, "comments"];
        let mut drafted_earlier = self.client.list_all(self.repo, &comments_path).await?;
        drafted_earlier.retain(|comment| !is_since(timestamp(&comment["created_at"]), self.from));

        let reviewed = pull["number"].as_u64();
        for review in reviews {
            let submitted_at = timestamp(&review["submitted_at"]);
            for comment in &drafted_earlier {
                if comment["pull_request_review_id"] == review["id"]
                    && let Some(comment) =
                        self.original_if_wanted(comment.clone(), reviewed).await?
                {
                    let payload =
                        json!({ "action": "created", "pull_request": pull, "comment": comment });
                    self.add(submitted_at, LINE_COMMENTS.event_name, payload);
                }
            }
            if let Some(review) = self.original_if_wanted(review, reviewed).await? {
                let payload =
                    json!({ "action": "submitted", "pull_request": pull, "review": review });
                self.add(submitted_at, "pull_request_review", payload);
            }
        }
        Ok(())
    }

    async fn into_listing(mut self) -> Result<Listing, Fault> {
        let mut listing = Listing {
            edited_commands: 0,
            events: Vec::new(),
            fault: self.fault,
        };
        if self.webhooks.is_empty() {
            return Ok(listing);
        }
        // Times are in whole seconds, so the IDs order the comments of one second.
        self.webhooks
            .sort_by_key(|webhook| (webhook.at, webhook.payload["comment"]["id"].as_u64()));
        let repository = self.client.get(self.repo, &[]).await?;
        for mut webhook in self.webhooks {
            webhook.payload["repository"] = repository.clone();
            let event = match events::parse_listed(webhook.event_name, &webhook.payload) {
                // A comment brings a pull request back into the list long after its merge, which is then no news.
                Event::Merge(merge) if !is_since(Some(webhook.at), self.from) => Event::PullState {
                    repo: merge.repo.name,
                    number: merge.number,
                    state: PullState::Merged,
                },
                event => event,
            };
            listing.events.push((webhook.at, event));
        }
        Ok(listing)
    }

    /// Returns a comment or a review in its author's own words, if it could start the agent. For a part of a review,
    /// `reviewed` is the number of its pull request.
    async fn original_if_wanted(
        &mut self,
        comment: Value,
        reviewed: Option<u64>,
    ) -> Result<Option<Value>, Fault> {
        let body = text(&comment["body"]);
        let is_wanted = match reviewed {
            Some(number) => self.interest.wants_review_part(number, body),
            None => self.interest.wants_comment(body),
        };
        if !is_wanted {
            return Ok(None);
        }
        match self.client.without_others_edits(self.repo, comment).await {
            Ok(original) => Ok(original),
            Err(fault @ Fault::Throttled { .. }) => Err(fault),
            // One comment that cannot be checked must not hold up the others.
            Err(fault) => {
                self.fault = Some(fault);
                Ok(None)
            }
        }
    }

    /// Lists the items that were created since the search's start, newest first.
    async fn list_recent(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<Vec<Value>, Fault> {
        let mut url = self.client.url(self.repo, path);
        url.query_pairs_mut().extend_pairs(query);
        let list = List::new(Caller::Repo(self.repo), url).since("created_at", self.from);
        self.client.list(list).await
    }

    fn add(&mut self, at: Option<Timestamp>, event_name: &'static str, payload: Value) {
        self.webhooks.push(Webhook {
            at: at.unwrap_or(self.from),
            event_name,
            payload,
        });
    }
}

/// Returns the number that ends the URL of an issue or a pull request.
fn number_in_url(url: &str) -> Option<u64> {
    url.rsplit('/').next()?.parse().ok()
}
