//! The `github_search` tool.

use ratchetd_core::event::{RepoName, Repository, Timestamp};
use ratchetd_core::fault::Fault;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::paging::Pages;
use super::response::timestamp;
use crate::net::json::items;
use crate::tools::sources::{Findings, Instant, choose};
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::Error;

const MAX_PAGES: u32 = 10;

/// Lists pull requests or issues, the most recently changed first.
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
            for item in pages.items.iter().filter(|item| arguments.wants(item)) {
                let summary = summarize(name, item);
                if arguments.matches_text(&summary, item) {
                    findings.items.push(summary);
                }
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
            What::WaitingReviews => item["draft"] != true && !reviewers(item).is_empty(),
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

/// Returns `field` of each object in `list`.
fn pluck<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    items(list).iter().map(|object| &object[field]).collect()
}

fn reviewers(pull: &Value) -> Vec<&Value> {
    let mut reviewers = pluck(&pull["requested_reviewers"], "login");
    reviewers.extend(pluck(&pull["requested_teams"], "slug"));
    reviewers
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
        "waiting_for": reviewers(item),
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
