//! Finds events in a repository's lists, as the webhooks that they would have been.

use serde_json::{Value, json};

use super::client::instant;
use super::missed::event;
use super::paging::{List, MOST_PAGES};
use super::{Client, Event};
use crate::event::{Repository, Timestamp};
use crate::fault::Fault;
use crate::net::json::some_text;

const NEWEST_FIRST: [(&str, &str); 2] = [("sort", "created"), ("direction", "desc")];

/// What is worth asking GitHub more about.
pub struct Interest<'a> {
    pub text: &'a (dyn Fn(&str) -> bool + Sync),
    /// Whoever may write to the repository can edit a comment, and it still bears its author's name.
    pub edited: bool,
    pub opened_issues: bool,
    pub labels: bool,
    /// Reviews, merges and closings.
    pub pulls: bool,
}

impl Client {
    /// Oldest first.
    pub async fn events_since(
        &self,
        repo: &Repository,
        from: Timestamp,
        interest: &Interest<'_>,
    ) -> Result<Vec<Event>, Fault> {
        let recent = |path: &[&str], query: &[(&str, &str)]| {
            let mut url = self.url(repo, path);
            url.query_pairs_mut().extend_pairs(query);
            self.list(List {
                since: Some(("created_at", from)),
                ..List::of(repo, url)
            })
        };
        let is_wanted = |writing: &Value| writing["body"].as_str().is_some_and(interest.text);
        let mut found = Vec::new();
        for (series, name, subject, link) in [
            ("issues", "issue_comment", "issue", "issue_url"),
            (
                "pulls",
                "pull_request_review_comment",
                "pull_request",
                "pull_request_url",
            ),
        ] {
            for comment in recent(&[series, "comments"], &NEWEST_FIRST)
                .await?
                .into_iter()
                .rev()
                .filter(is_wanted)
            {
                let (written, changed) = (
                    instant(&comment["created_at"]),
                    instant(&comment["updated_at"]),
                );
                let number = comment[link]
                    .as_str()
                    .and_then(|url| url.rsplit('/').next()?.parse::<u64>().ok());
                if let Some(number) =
                    number.filter(|_| interest.edited || changed.is_none() || changed == written)
                {
                    let about = self.get(repo, &[series, &number.to_string()]).await?;
                    found.push((
                        written,
                        name,
                        json!({ "action": "created", subject: about, "comment": comment }),
                    ));
                }
            }
        }
        if interest.opened_issues {
            for issue in recent(
                &["issues"],
                &[&NEWEST_FIRST[..], &[("state", "open")]].concat(),
            )
            .await?
            {
                let payload =
                    json!({ "action": "opened", "sender": issue["user"], "issue": issue });
                found.push((instant(&issue["created_at"]), "issues", payload));
            }
        }
        if interest.labels {
            for change in recent(&["issues", "events"], &[])
                .await?
                .iter()
                .filter(|change| change["event"] == "labeled")
            {
                let payload = json!({ "action": "labeled", "sender": change["actor"], "issue": change["issue"], "label": change["label"] });
                found.push((instant(&change["created_at"]), "issues", payload));
            }
        }
        if interest.pulls {
            for mut pull in self.pulls_changed(repo, "all", from, MOST_PAGES).await?.0 {
                let url = self.url(repo, &["pulls", &pull["number"].to_string(), "reviews"]);
                let reviews = self.list(List::of(repo, url)).await?;
                for review in reviews.iter().filter(|review| is_wanted(review)) {
                    let (at, payload) = (
                        instant(&review["submitted_at"]),
                        json!({ "action": "submitted", "pull_request": pull, "review": review }),
                    );
                    found.extend(
                        at.is_some_and(|at| at.timestamp() >= from.timestamp())
                            .then_some((at, "pull_request_review", payload)),
                    );
                }
                let action = if pull["state"] == "closed" {
                    "closed"
                } else {
                    "reopened"
                };
                pull["merged"] = json!(pull["merged_at"].is_string());
                found.push((
                    instant(&pull["updated_at"]),
                    "pull_request",
                    json!({ "action": action, "pull_request": pull }),
                ));
            }
        }
        let repository = if found.is_empty() {
            Value::Null
        } else {
            self.get(repo, &[]).await?
        };
        found.sort_by_key(|(at, _, payload)| (*at, payload["comment"]["id"].as_u64()));
        let read = |(_, name, mut payload): (_, &str, Value)| {
            payload["repository"] = repository.clone();
            event(name, &payload)
        };
        Ok(found.into_iter().map(read).collect())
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
            .ok_or_else(|| Fault::passing("GitHub named no default branch"))
    }
}
