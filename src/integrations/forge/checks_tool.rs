//! The tool that shows a forge's checks, such as `github_checks`.

use ratchetd_core::event::{RepoName, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::redact::Redactor;
use ratchetd_core::text::{excerpt, tail};
use regex::regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ports::{CheckState, CiCheck, Forge};
use crate::tools::sources::{Findings, choose};
use crate::tools::{Context, Output};
use crate::workspace::Error;

const MAX_OUTPUT_LENGTH: usize = 300;
/// These hold when logs are asked for.
const MAX_LOGS: usize = 5;
const MAX_LOG_BYTES: usize = 8_000;
const MAX_FULL_OUTPUT_LENGTH: usize = 4_000;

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
    /// Also read the end of each failed check's log, to learn why it failed.
    logs: Option<bool>,
}

impl Arguments {
    /// `allowed` are the repositories that the agent may read with this tool.
    pub async fn run(&self, allowed: &[RepoName], context: &Context<'_>) -> Result<Output, Error> {
        let mut findings = Findings::default();
        for name in choose(allowed, RepoName::to_string, self.repo.as_deref())? {
            let reading = async {
                let forge = context.services.forge(name.forge())?;
                self.describe_build(forge, name, context.redactor).await
            };
            let source = format!("the checks of {}'s {name}", name.forge().name);
            if let Some(build) = findings.read(&source, reading).await {
                findings.items.push(build);
            }
        }
        Ok(findings.into_output("builds", context.redactor))
    }

    async fn describe_build(
        &self,
        forge: &dyn Forge,
        name: &RepoName,
        redactor: &Redactor,
    ) -> Result<Value, Fault> {
        let repo = Repository::named(name);
        let (branch, commit) = self.branch_and_head(forge, &repo).await?;
        let checks = forge.checks(&repo, &commit).await?;
        let in_state = |state| checks.iter().filter(move |check| check.state == state);
        let failures: Vec<_> = in_state(CheckState::Failed).collect();
        let mut failed = Vec::new();
        for check in failures {
            let output = redactor.redact(&check.output);
            let mut failure = describe_failure(check, &output);
            if self.logs == Some(true) && failed.len() < MAX_LOGS {
                failure["output"] = json!(excerpt(&output, MAX_FULL_OUTPUT_LENGTH));
                failure["log"] = json!(read_log(forge, &repo, check, redactor).await);
            } else if self.logs == Some(true) {
                failure["log"] = json!("[not read, because too many checks failed]");
            }
            failed.push(failure);
        }
        let mut build = json!({
            "repo": name.to_string(),
            "branch": branch,
            "commit": commit,
            "failed": failed,
            "pending": in_state(CheckState::Pending).count(),
            "passed": in_state(CheckState::Passed).count(),
        });
        if let Some(unreadable) = in_state(CheckState::Unreadable).next() {
            build["unreadable"] = json!(unreadable.name);
        }
        Ok(build)
    }

    async fn branch_and_head(
        &self,
        forge: &dyn Forge,
        repo: &Repository,
    ) -> Result<(String, String), Fault> {
        if let Some(number) = self.pull_request {
            let details = forge.pull(repo, number).await?;
            return Ok((details.pull.branch, details.head));
        }
        let branch = match self.branch.as_deref() {
            None | Some("") => forge.default_branch(repo).await?,
            Some(branch) => branch.to_owned(),
        };
        let head = forge.branch_head(repo, &branch).await?;
        Ok((branch, head))
    }
}

async fn read_log(
    forge: &dyn Forge,
    repo: &Repository,
    check: &CiCheck,
    redactor: &Redactor,
) -> String {
    let Some(id) = &check.log_id else {
        let keeper = repo.forge().name;
        return format!("[{keeper} does not keep this check's log; it may be at the url]");
    };
    let Some(log) = forge.check_log(repo, id).await else {
        return "[its log could not be fetched; it may have expired, or the token may not read actions]".to_owned();
    };
    // Secrets go before the cut, which could leave half of one.
    tail(&redactor.redact(&up_to_last_error(&log)), MAX_LOG_BYTES).into_owned()
}

/// A job's log ends with its clean-up, and has a time and colours on each line. They would crowd out the failure.
fn up_to_last_error(log: &str) -> String {
    let last_error = regex!(r"##\[error\].*").find_iter(log).last();
    let log = &log[..last_error.map_or(log.len(), |line| line.end())];
    let noise = regex!(r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z |\x1b\[[\d;]*[a-zA-Z]");
    noise.replace_all(log.trim(), "").into_owned()
}

fn describe_failure(check: &CiCheck, output: &str) -> Value {
    json!({
        "name": check.name,
        "cancelled": check.was_cancelled,
        "at": check.ended,
        "url": check.url,
        "output": excerpt(output, MAX_OUTPUT_LENGTH),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_log_ends_with_its_failure() {
        let log = "2027-01-04T08:00:00.1Z \x1b[31mtotal is -1\x1b[0m\n2027-01-04T08:00:01.1Z ##[error]Exit code 1.\n\
                   2027-01-04T08:00:02.1Z Cleaning up\n";
        assert_eq!(
            super::up_to_last_error(log),
            "total is -1\n##[error]Exit code 1."
        );
    }
}
