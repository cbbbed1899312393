//! The `github_search` tool.

use chrono::Utc;
use futures_util::future::join_all;
use ratchetd_core::event::{RepoName, Repository, Timestamp};
use ratchetd_core::fault::Fault;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::paging::{Caller, List, Pages};
use super::response::timestamp;
use super::review_wait::{describe_wait, requested_reviewers, waiting_since, was_reviewed};
use crate::net::json::items;
use crate::tools::sources::{Findings, Instant, choose};
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::Error;

const MAX_PAGES: u32 = 10;
/// Each timeline costs a call.
const MAX_TIMELINES: usize = 100;
const TIMELINES_AT_ONCE: usize = 5;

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

impl Tool for tool::GithubSearch {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let allowed = &context.harness.sources.github_repos;
        let mut findings = Findings::default();
        for name in choose(allowed, RepoName::to_string, arguments.repo.as_deref())? {
            let reading = async {
                let client = Client::from_services(context.services)?;
                arguments.list(client, name).await
            };
            let Some(pages) = findings.read(&format!("GitHub's {name}"), reading).await else {
                continue;
            };
            let mut found: Vec<_> = pages.items.iter().collect();
            found.retain(|item| {
                arguments.wants(item) && arguments.matches_text(&summarize(name, item), item)
            });
            if matches!(arguments.what, What::WaitingReviews) {
                let client = Client::from_services(context.services)?;
                add_waiting_pulls(client, name, &found, &mut findings).await;
            } else {
                findings
                    .items
                    .extend(found.iter().map(|item| summarize(name, item)));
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
}

impl Arguments {
    fn since(&self) -> Timestamp {
        self.since
            .map_or(Timestamp::UNIX_EPOCH, |since| since.0.to_utc())
    }

    async fn list(&self, client: &Client, name: &RepoName) -> Result<Pages, Fault> {
        let (collection, state) = match self.what {
            What::WaitingReviews | What::OpenPulls => ("pulls", "open"),
            What::Merged => ("pulls", "closed"),
            What::OpenIssues => ("issues", "open"),
            What::ClosedIssues => ("issues", "closed"),
        };
        let repo = Repository::named(name);
        client
            .changed_since(&repo, collection, state, self.since(), MAX_PAGES)
            .await
    }

    /// Applies the part of `what` that GitHub's lists cannot filter by.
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
async fn add_waiting_pulls(
    client: &Client,
    name: &RepoName,
    pulls: &[&Value],
    findings: &mut Findings,
) {
    let mut timelines = read_timelines(client, name, pulls).await.into_iter();
    let mut unread = 0;
    for pull in pulls {
        let timeline = timelines.next().unwrap_or_else(|| {
            unread += 1;
            Vec::new()
        });
        let mut summary = summarize(name, pull);
        if requested_reviewers(pull).is_empty() {
            if was_reviewed(pull, &timeline) {
                continue;
            }
            summary["no_reviewer"] = json!(true);
        }
        if let Some(since) = waiting_since(pull, &timeline) {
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

/// Returns the timelines of the first of `pulls`, up to the limit or to one that cannot be read.
async fn read_timelines(client: &Client, name: &RepoName, pulls: &[&Value]) -> Vec<Vec<Value>> {
    let repo = Repository::named(name);
    let mut timelines = Vec::new();
    for batch in pulls
        .chunks(TIMELINES_AT_ONCE)
        .take(MAX_TIMELINES / TIMELINES_AT_ONCE)
    {
        let mut calls = Vec::new();
        for pull in batch {
            let url = client.url(&repo, &["issues", &pull["number"].to_string(), "timeline"]);
            calls.push(client.list(List::new(Caller::Repo(&repo), url).max_pages(MAX_PAGES)));
        }
        for result in join_all(calls).await {
            match result {
                Ok(timeline) => timelines.push(timeline),
                Err(fault) => {
                    tracing::warn!(%fault, "a pull request's timeline cannot be read");
                    return timelines;
                }
            }
        }
    }
    timelines
}

/// Returns `field` of each object in `list`.
fn pluck<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    items(list).iter().map(|object| &object[field]).collect()
}

/// Keeps the fields that the model needs, and leaves out the empty ones.
fn summarize(repo: &RepoName, item: &Value) -> Value {
    let mut summary = json!({
        "repo": repo,
        "number": item["number"],
        "title": item["title"],
        "author": item["user"]["login"],
        "url": item["html_url"],
        "draft": item["draft"],
        "waiting_for": requested_reviewers(item),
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
