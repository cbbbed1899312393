use ratchetd_core::event::{RepoName, Repository, Timestamp};
use ratchetd_core::fault::Fault;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Client;
use crate::tools::sources::{Findings, Instant, choose};
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::Error;

const MOST_PAGES: u32 = 10;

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
        let mut findings = Findings::default();
        let text = arguments
            .text
            .as_deref()
            .unwrap_or_default()
            .trim()
            .to_lowercase();
        for name in choose(
            &context.harness.sources.github_repos,
            RepoName::to_string,
            arguments.repo.as_deref(),
        )? {
            let reading = async { arguments.list(super::client(context.services)?, name).await };
            let Some((items, has_more)) = findings.read(&format!("GitHub's {name}"), reading).await
            else {
                continue;
            };
            for item in items.iter().filter(|item| arguments.wants(item)) {
                let summary = summary(name, item);
                let is_match = format!("{summary} {}", item["body"])
                    .to_lowercase()
                    .contains(&text);
                findings.items.extend(is_match.then_some(summary));
            }
            if has_more {
                findings.problems.push(format!(
                    "{name} is cut short, after the {} most recently changed",
                    items.len()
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

    async fn list(&self, github: &Client, name: &RepoName) -> Result<(Vec<Value>, bool), Fault> {
        let (repo, since) = (&Repository::named(name), self.since());
        match self.what {
            What::WaitingReviews | What::OpenPulls => {
                github.pulls_changed(repo, "open", since, MOST_PAGES).await
            }
            What::Merged => {
                github
                    .pulls_changed(repo, "closed", since, MOST_PAGES)
                    .await
            }
            What::OpenIssues => github.issues_changed(repo, "open", since, MOST_PAGES).await,
            What::ClosedIssues => {
                github
                    .issues_changed(repo, "closed", since, MOST_PAGES)
                    .await
            }
        }
    }

    fn wants(&self, item: &Value) -> bool {
        match self.what {
            What::WaitingReviews => item["draft"] != true && !reviewers(item).is_empty(),
            What::OpenPulls => true,
            What::Merged => {
                item["merged_at"].as_str().and_then(|at| at.parse().ok()) >= Some(self.since())
            }
            What::OpenIssues | What::ClosedIssues => item["pull_request"].is_null(),
        }
    }
}

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|one| &one[field])
        .collect()
}

fn reviewers(pull: &Value) -> Vec<&Value> {
    [
        each(&pull["requested_reviewers"], "login"),
        each(&pull["requested_teams"], "slug"),
    ]
    .concat()
}

fn summary(repo: &RepoName, item: &Value) -> Value {
    let mut summary = json!({
        "repo": repo,
        "number": item["number"],
        "title": item["title"],
        "author": item["user"]["login"],
        "url": item["html_url"],
        "draft": item["draft"],
        "waiting_for": reviewers(item),
        "assignees": each(&item["assignees"], "login"),
        "labels": each(&item["labels"], "name"),
        "created_at": item["created_at"],
        "updated_at": item["updated_at"],
        "merged_at": item["merged_at"],
    });
    let is_empty = |value: &Value| [Value::Null, json!([]), json!(false)].contains(value);
    summary
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !is_empty(value)));
    summary
}
