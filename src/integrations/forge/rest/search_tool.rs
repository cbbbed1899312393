//! The tool that lists a forge's issues and pull requests, such as `github_search`.

use async_trait::async_trait;
use chrono::Utc;
use futures_util::future::join_all;
use ratchetd_core::event::{RepoName, Repository, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::count;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Pages, timestamp};
use crate::net::json::items;
use crate::tools::sources::{Findings, Instant, choose};
use crate::tools::{Context, Output};
use crate::workspace::Error;

pub const MAX_PAGES: u32 = 10;
/// Each history costs a call or more.
const MAX_HISTORIES: usize = 100;
const HISTORIES_AT_ONCE: usize = 5;

/// The calls that the tool makes.
#[async_trait]
pub trait SearchApi: Sync {
    /// The name under which the model is shown [`Self::reviewers`].
    const REVIEWERS_FIELD: &'static str;

    /// Lists the `pulls` or the `issues` in `state` that have changed `since` some time, the most recent first.
    async fn changed(
        &self,
        repo: &Repository,
        collection: &str,
        state: &str,
        since: Timestamp,
    ) -> Result<Pages, Fault>;

    /// Names the people and the teams that a listed pull request gives as its reviewers.
    fn reviewers(pull: &Value) -> Vec<String>;

    /// Reads from a pull request's history whether it waits for a review.
    async fn review_wait(&self, repo: &Repository, pull: &Value) -> Result<ReviewWait, Fault>;
}

pub struct ReviewWait {
    /// The people and the teams that were asked, and have not answered.
    pub waiting_for: Vec<String>,
    /// Someone other than the author has given a review that still stands.
    pub was_reviewed: bool,
    pub since: Option<Timestamp>,
}

/// Lists pull requests or issues, the most recently changed first. `waiting_reviews` also has those that nobody
/// was asked to review, and how long each has `waited`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    what: What,
    /// Only those changed, or for `merged` merged, since this RFC 3339 time.
    since: Option<Instant>,
    /// Only those with this in their title, description, labels or people.
    text: Option<String>,
    /// As owner/name. All of yours unless given.
    repo: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum What {
    WaitingReviews,
    OpenPulls,
    Merged,
    OpenIssues,
    ClosedIssues,
}

impl Arguments {
    /// `allowed` are the repositories that the agent may read with this tool. `api` is a fault if the forge is not
    /// configured.
    pub async fn run<A: SearchApi>(
        &self,
        api: Result<&A, Fault>,
        allowed: &[RepoName],
        context: &Context<'_>,
    ) -> Result<Output, Error> {
        let mut findings = Findings::default();
        for name in choose(allowed, RepoName::to_string, self.repo.as_deref())? {
            let reading = async { self.list(api.clone()?, name).await };
            let source = format!("{}'s {name}", name.forge().name);
            let Some(pages) = findings.read(&source, reading).await else {
                continue;
            };
            let mut found: Vec<_> = pages.items.iter().collect();
            found.retain(|item| {
                self.wants(item) && self.matches_text(&summarize::<A>(name, item), item)
            });
            if matches!(self.what, What::WaitingReviews) {
                add_waiting_pulls(api.clone()?, name, &found, &mut findings).await;
            } else {
                let summaries = found.iter().map(|item| summarize::<A>(name, item));
                findings.items.extend(summaries);
            }
            if pages.has_more {
                findings.problems.push(format!(
                    "{name} is cut short, after the {} most recently changed",
                    pages.items.len()
                ));
            }
        }
        Ok(findings.into_output("items", context.redactor))
    }

    fn since(&self) -> Timestamp {
        self.since
            .map_or(Timestamp::UNIX_EPOCH, |since| since.0.to_utc())
    }

    async fn list(&self, api: &impl SearchApi, name: &RepoName) -> Result<Pages, Fault> {
        let (collection, state) = match self.what {
            What::WaitingReviews | What::OpenPulls => ("pulls", "open"),
            What::Merged => ("pulls", "closed"),
            What::OpenIssues => ("issues", "open"),
            What::ClosedIssues => ("issues", "closed"),
        };
        let repo = Repository::named(name);
        api.changed(&repo, collection, state, self.since()).await
    }

    /// Applies the part of `what` that the forge's lists cannot filter by.
    fn wants(&self, item: &Value) -> bool {
        match self.what {
            What::WaitingReviews => item["draft"] != true,
            What::OpenPulls => true,
            What::Merged => timestamp(&item["merged_at"]).is_some_and(|at| at >= self.since()),
            What::OpenIssues | What::ClosedIssues => item["pull_request"].is_null(),
        }
    }

    fn matches_text(&self, summary: &Value, item: &Value) -> bool {
        let Some(text) = &self.text else {
            return true;
        };
        let searched = format!("{summary} {}", item["body"]).to_lowercase();
        searched.contains(&text.trim().to_lowercase())
    }
}

/// Adds those of `pulls` that wait for a reviewer who was asked, or that have no reviewer at all.
async fn add_waiting_pulls<A: SearchApi>(
    api: &A,
    name: &RepoName,
    pulls: &[&Value],
    findings: &mut Findings,
) {
    let mut waits = read_waits(api, name, pulls).await.into_iter();
    let mut unread = 0;
    for pull in pulls {
        let wait = waits.next().unwrap_or_else(|| {
            unread += 1;
            ReviewWait {
                waiting_for: A::reviewers(pull),
                was_reviewed: false,
                since: timestamp(&pull["created_at"]),
            }
        });
        let mut summary = summarize::<A>(name, pull);
        if !wait.waiting_for.is_empty() {
            summary["waiting_for"] = json!(wait.waiting_for);
        } else if wait.was_reviewed {
            continue;
        } else {
            summary["no_reviewer"] = json!(true);
        }
        if let Some(since) = wait.since {
            summary["waiting_since"] = json!(since);
            summary["waited"] = json!(describe_wait(since, Utc::now()));
        }
        findings.items.push(summary);
    }
    if unread > 0 {
        findings.problems.push(format!(
            "the history of the last {unread} of {name} was not read, so each wait is counted from the opening, and one with `no_reviewer` may have had a review"
        ));
    }
}

/// Returns the waits of the first of `pulls`, up to the limit or to one that cannot be read.
async fn read_waits(api: &impl SearchApi, name: &RepoName, pulls: &[&Value]) -> Vec<ReviewWait> {
    let repo = Repository::named(name);
    let mut waits = Vec::new();
    for batch in pulls
        .chunks(HISTORIES_AT_ONCE)
        .take(MAX_HISTORIES / HISTORIES_AT_ONCE)
    {
        let mut calls = Vec::new();
        for pull in batch {
            calls.push(api.review_wait(&repo, pull));
        }
        for result in join_all(calls).await {
            match result {
                Ok(wait) => waits.push(wait),
                Err(fault) => {
                    tracing::warn!(%fault, "a pull request's timeline cannot be read");
                    return waits;
                }
            }
        }
    }
    waits
}

/// Returns `field` of each object in `list`.
fn pluck<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    items(list).iter().map(|object| &object[field]).collect()
}

/// Keeps the fields that the model needs, and leaves out the empty ones.
fn summarize<A: SearchApi>(repo: &RepoName, item: &Value) -> Value {
    let mut summary = json!({
        "repo": repo.to_string(),
        "number": item["number"],
        "title": item["title"],
        "author": item["user"]["login"],
        "url": item["html_url"],
        "draft": item["draft"],
        (A::REVIEWERS_FIELD): A::reviewers(item),
        "assignees": pluck(&item["assignees"], "login"),
        "labels": pluck(&item["labels"], "name"),
        "created_at": item["created_at"],
        "updated_at": item["updated_at"],
        "merged_at": item["merged_at"],
    });
    let is_empty = |value: &Value| [Value::Null, json!([]), json!(false)].contains(value);
    if let Some(fields) = summary.as_object_mut() {
        fields.retain(|_, value| !is_empty(value));
    }
    summary
}

/// Models are poor at subtracting dates, so they are given the length of a wait.
fn describe_wait(since: Timestamp, now: Timestamp) -> String {
    const HOUR: usize = 60;
    const DAY: usize = 24 * HOUR;
    let minutes = usize::try_from((now - since).num_minutes()).unwrap_or_default();
    if minutes < HOUR {
        count(minutes, "minute")
    } else if minutes < 2 * DAY {
        count(minutes / HOUR, "hour")
    } else {
        count(minutes / DAY, "day")
    }
}
