//! The `github_checks` tool.

use ratchetd_core::event::{RepoName, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::excerpt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use crate::ports::{CheckState, Checks, CiCheck, Pulls, Repositories};
use crate::tools::sources::{Findings, choose};
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::Error;

const MAX_OUTPUT_LENGTH: usize = 300;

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
        let allowed = &context.harness.sources.github_repos;
        let mut findings = Findings::default();
        for name in choose(allowed, RepoName::to_string, arguments.repo.as_deref())? {
            let reading = async {
                let client = Client::from_services(context.services)?;
                arguments.describe_build(client, name).await
            };
            let source = format!("the checks of GitHub's {name}");
            if let Some(build) = findings.read(&source, reading).await {
                findings.items.push(build);
            }
        }
        Ok(findings.into_output("builds", context.redactor))
    }
}

impl Arguments {
    async fn describe_build(&self, client: &Client, name: &RepoName) -> Result<Value, Fault> {
        let repo = Repository::named(name);
        let (branch, commit) = self.branch_and_head(client, &repo).await?;
        let checks = client.checks(&repo, &commit).await?;
        let in_state = |state| checks.iter().filter(move |check| check.state == state);
        let failed: Vec<_> = in_state(CheckState::Failed).map(describe_failure).collect();
        Ok(json!({
            "repo": name,
            "branch": branch,
            "commit": commit,
            "failed": failed,
            "pending": in_state(CheckState::Pending).count(),
            "passed": in_state(CheckState::Passed).count(),
        }))
    }

    async fn branch_and_head(
        &self,
        client: &Client,
        repo: &Repository,
    ) -> Result<(String, String), Fault> {
        if let Some(number) = self.pull_request {
            let details = client.pull(repo, number).await?;
            return Ok((details.pull.branch, details.head));
        }
        let branch = match self.branch.as_deref() {
            None | Some("") => client.default_branch(repo).await?,
            Some(branch) => branch.to_owned(),
        };
        let head = client.branch_head(repo, &branch).await?;
        Ok((branch, head))
    }
}

fn describe_failure(check: &CiCheck) -> Value {
    json!({
        "name": check.name,
        "cancelled": check.was_cancelled,
        "at": check.ended,
        "url": check.url,
        "output": excerpt(&check.output, MAX_OUTPUT_LENGTH),
    })
}
