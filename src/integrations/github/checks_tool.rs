use ratchetd_core::event::{RepoName, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::excerpt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Client;
use crate::ports::{CheckState, Checks, Pulls, Repositories};
use crate::tools::sources::{Findings, choose};
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::Error;

/// Shows whether builds are red: the checks on the head of a branch or of a pull request.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// As owner/name. All of yours unless given.
    repo: Option<String>,
    /// The default branch unless given.
    branch: Option<String>,
    /// A pull request's number, in place of a branch.
    pull_request: Option<u64>,
}

impl Tool for tool::GithubChecks {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let mut findings = Findings::default();
        for name in choose(
            &context.harness.sources.github_repos,
            RepoName::to_string,
            arguments.repo.as_deref(),
        )? {
            let reading = async {
                arguments
                    .build(super::client(context.services)?, name)
                    .await
            };
            let build = findings
                .read(&format!("the checks of GitHub's {name}"), reading)
                .await;
            findings.items.extend(build);
        }
        Ok(findings.into_output("builds", context.redactor))
    }
}

impl Arguments {
    async fn build(&self, github: &Client, name: &RepoName) -> Result<Value, Fault> {
        let repo = &Repository::named(name);
        let (branch, commit) = match (
            self.pull_request,
            self.branch.clone().filter(|branch| !branch.is_empty()),
        ) {
            (Some(number), _) => github
                .pull(repo, number)
                .await
                .map(|now| (now.pull.branch, now.head))?,
            (None, branch) => {
                let branch = match branch {
                    Some(branch) => branch,
                    None => github.default_branch(repo).await?,
                };
                (branch.clone(), github.branch_head(repo, &branch).await?)
            }
        };
        let checks = github.checks(repo, &commit).await?;
        let with = |state| checks.iter().filter(move |check| check.state == state);
        let failed = with(CheckState::Failed).map(|check| {
            json!({ "name": check.name, "cancelled": check.was_cancelled, "at": check.ended, "url": check.url, "output": excerpt(&check.output, 300) })
        });
        Ok(json!({
            "repo": name,
            "branch": branch,
            "commit": commit,
            "failed": failed.collect::<Vec<_>>(),
            "pending": with(CheckState::Pending).count(),
            "passed": with(CheckState::Passed).count(),
        }))
    }
}
