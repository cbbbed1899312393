//! Finds events in a repository's lists, as the webhooks that they would have been.

use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use serde_json::{Value, json};

use super::client::instant;
use super::missed::event;
use super::paging::{List, MOST_PAGES};
use super::{Client, Event};
use crate::net::json::some_text;

const NEWEST_FIRST: [(&str, &str); 2] = [("sort", "created"), ("direction", "desc")];
const LINE_COMMENT: &str = "pull_request_review_comment";

/// What is worth asking GitHub more about.
pub struct Interest<'a> {
    pub text: &'a (dyn Fn(&str) -> bool + Sync),
    pub opened_issues: bool,
    pub labels: bool,
    pub pushes: bool,
}

/// What a search of the lists found.
pub struct Listing {
    /// Each event with its time, oldest first.
    pub events: Vec<(Timestamp, Event)>,
    /// Why some events may be missing. The same time must then be searched again.
    pub fault: Option<Fault>,
}

/// One search of one repository's lists.
struct Search<'a> {
    client: &'a Client,
    repo: &'a Repository,
    from: Timestamp,
    interest: &'a Interest<'a>,
    found: Vec<Found>,
    fault: Option<Fault>,
}

/// A webhook that would have been sent, without its `repository`.
struct Found {
    at: Timestamp,
    name: &'static str,
    payload: Value,
}

impl Search<'_> {
    fn add(&mut self, at: Option<Timestamp>, name: &'static str, payload: Value) {
        let at = at.unwrap_or(self.from);
        self.found.push(Found { at, name, payload });
    }

    /// The items of a list that were created since the search's start, newest first.
    async fn recent(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Vec<Value>, Fault> {
        let mut url = self.client.url(self.repo, path);
        url.query_pairs_mut().extend_pairs(query);
        let list = List {
            since: Some(("created_at", self.from)),
            ..List::of(self.repo, url)
        };
        self.client.list(list).await
    }

    async fn all(&self, path: &[&str]) -> Result<Vec<Value>, Fault> {
        let url = self.client.url(self.repo, path);
        self.client.list(List::of(self.repo, url)).await
    }

    /// A comment or a review in its author's own words, if it is of interest.
    async fn wanted(&mut self, writing: Value) -> Result<Option<Value>, Fault> {
        if !writing["body"].as_str().is_some_and(self.interest.text) {
            return Ok(None);
        }
        match self.client.as_authored(self.repo, writing).await {
            Err(fault @ Fault::Throttled { .. }) => Err(fault),
            // One comment that cannot be checked must not hold up the others.
            Err(fault) => {
                self.fault = Some(fault);
                Ok(None)
            }
            authored => authored,
        }
    }

    /// They go by when they were written, so that editing an old comment starts nothing.
    async fn comments(&mut self) -> Result<(), Fault> {
        for (series, name, subject, link) in [
            ("issues", "issue_comment", "issue", "issue_url"),
            ("pulls", LINE_COMMENT, "pull_request", "pull_request_url"),
        ] {
            for comment in self.recent(&[series, "comments"], &NEWEST_FIRST).await? {
                let number = comment[link]
                    .as_str()
                    .and_then(|url| url.rsplit('/').next()?.parse::<u64>().ok());
                let (Some(number), Some(comment)) = (number, self.wanted(comment).await?) else {
                    continue;
                };
                let about = self
                    .client
                    .get(self.repo, &[series, &number.to_string()])
                    .await?;
                let payload = json!({ "action": "created", subject: about, "comment": comment });
                self.add(instant(&comment["created_at"]), name, payload);
            }
        }
        Ok(())
    }

    async fn opened_issues(&mut self) -> Result<(), Fault> {
        let query = [&NEWEST_FIRST[..], &[("state", "open")]].concat();
        for issue in self.recent(&["issues"], &query).await? {
            let payload = json!({ "action": "opened", "sender": issue["user"], "issue": issue });
            self.add(instant(&issue["created_at"]), "issues", payload);
        }
        Ok(())
    }

    async fn labels(&mut self) -> Result<(), Fault> {
        let changes = self.recent(&["issues", "events"], &[]).await?;
        for change in changes.iter().filter(|change| change["event"] == "labeled") {
            let payload = json!({ "action": "labeled", "sender": change["actor"], "issue": change["issue"], "label": change["label"] });
            self.add(instant(&change["created_at"]), "issues", payload);
        }
        Ok(())
    }

    /// Finds the reviews of each pull request that has changed, its last push, and whether it is closed.
    async fn pulls(&mut self) -> Result<(), Fault> {
        let (client, repo, from) = (self.client, self.repo, self.from);
        for mut pull in client.pulls_changed(repo, "all", from, MOST_PAGES).await?.0 {
            self.reviews(&pull).await?;
            let is_closed = pull["state"] == "closed";
            if self.interest.pushes
                && !is_closed
                && let Some((at, sender)) = client.push_since(repo, &pull, from).await?
            {
                let payload =
                    json!({ "action": "synchronize", "sender": sender, "pull_request": pull });
                self.add(Some(at), "pull_request", payload);
            }
            pull["merged"] = json!(pull["merged_at"].is_string());
            let action = if is_closed { "closed" } else { "reopened" };
            let payload = json!({ "action": action, "pull_request": pull });
            self.add(instant(&pull["updated_at"]), "pull_request", payload);
        }
        Ok(())
    }

    async fn reviews(&mut self, pull: &Value) -> Result<(), Fault> {
        let number = pull["number"].to_string();
        let is_recent =
            |time: &Value| instant(time).is_some_and(|at| at.timestamp() >= self.from.timestamp());
        let mut reviews = self.all(&["pulls", &number, "reviews"]).await?;
        reviews.retain(|review| is_recent(&review["submitted_at"]));
        if reviews.is_empty() {
            return Ok(());
        }
        // A line comment keeps the time of its draft, but nobody sees it until its review is submitted.
        let mut drafted_earlier = self.all(&["pulls", &number, "comments"]).await?;
        drafted_earlier.retain(|comment| !is_recent(&comment["created_at"]));
        for review in reviews {
            let at = instant(&review["submitted_at"]);
            let is_its = |comment: &&Value| comment["pull_request_review_id"] == review["id"];
            for comment in drafted_earlier.iter().filter(is_its) {
                if let Some(comment) = self.wanted(comment.clone()).await? {
                    let payload =
                        json!({ "action": "created", "pull_request": pull, "comment": comment });
                    self.add(at, LINE_COMMENT, payload);
                }
            }
            if let Some(review) = self.wanted(review).await? {
                let payload =
                    json!({ "action": "submitted", "pull_request": pull, "review": review });
                self.add(at, "pull_request_review", payload);
            }
        }
        Ok(())
    }
}

impl Client {
    pub async fn events_since(
        &self,
        repo: &Repository,
        from: Timestamp,
        interest: &Interest<'_>,
    ) -> Result<Listing, Fault> {
        let mut search = Search {
            client: self,
            repo,
            from,
            interest,
            found: Vec::new(),
            fault: None,
        };
        search.comments().await?;
        if interest.opened_issues {
            search.opened_issues().await?;
        }
        if interest.labels {
            search.labels().await?;
        }
        search.pulls().await?;

        let (mut found, fault) = (search.found, search.fault);
        if found.is_empty() {
            return Ok(Listing {
                events: Vec::new(),
                fault,
            });
        }
        found.sort_by_key(|found| (found.at, found.payload["comment"]["id"].as_u64()));
        let repository = self.get(repo, &[]).await?;
        let read = |mut found: Found| {
            found.payload["repository"] = repository.clone();
            (found.at, event(found.name, &found.payload))
        };
        let events = found.into_iter().map(read).collect();
        Ok(Listing { events, fault })
    }

    /// The most recently changed first, and whether there are more.
    pub async fn pulls_changed(
        &self,
        repo: &Repository,
        state: &str,
        since: Timestamp,
        most_pages: u32,
    ) -> Result<(Vec<Value>, bool), Fault> {
        self.changed(repo, "pulls", state, since, most_pages).await
    }

    /// As [`Self::pulls_changed`]. GitHub lists pull requests among them.
    pub async fn issues_changed(
        &self,
        repo: &Repository,
        state: &str,
        since: Timestamp,
        most_pages: u32,
    ) -> Result<(Vec<Value>, bool), Fault> {
        self.changed(repo, "issues", state, since, most_pages).await
    }

    async fn changed(
        &self,
        repo: &Repository,
        series: &str,
        state: &str,
        since: Timestamp,
        most_pages: u32,
    ) -> Result<(Vec<Value>, bool), Fault> {
        let mut url = self.url(repo, &[series]);
        url.query_pairs_mut().extend_pairs([
            ("state", state),
            ("sort", "updated"),
            ("direction", "desc"),
        ]);
        self.pages(List {
            since: Some(("updated_at", since)),
            most_pages,
            ..List::of(repo, url)
        })
        .await
    }

    pub async fn default_branch(&self, repo: &Repository) -> Result<String, Fault> {
        let about = self.get(repo, &[]).await?;
        some_text(&about["default_branch"])
            .ok_or_else(|| Fault::transient("GitHub named no default branch"))
    }
}
