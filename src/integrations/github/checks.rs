//! Reads a commit's checks, and sets our own. Check runs and statuses are separate systems, and CI may use either.

use async_trait::async_trait;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use reqwest::Method;
use serde_json::Value;
use url::Url;

use super::client::Client;
use super::paging::{Caller, List};
use super::response::{is_missing_permission, timestamp};
use crate::integrations::forge::checks::is_our_status;
use crate::integrations::forge::rest::our_status;
use crate::net::guard;
use crate::net::json::text;
use crate::ports::{CheckState, Checks, CiCheck};

const MAX_LOG_BYTES: usize = 128 << 10;

#[async_trait]
impl Checks for Client {
    async fn checks(&self, repo: &Repository, commit: &str) -> Result<Vec<CiCheck>, Fault> {
        let url = self.url(repo, &["commits", commit, "status"]);
        let statuses = self.list(List::new(Caller::Repo(repo), url).items_field("statuses"));
        let (mut checks, statuses) = tokio::try_join!(self.check_runs(repo, commit), statuses)?;
        checks.extend(statuses.iter().map(parse_status));
        checks.retain(|check| !is_our_status(check));
        Ok(checks)
    }

    async fn rerun_checks(&self, repo: &Repository, checks: &[CiCheck]) -> Result<bool, Fault> {
        self.rerun_jobs(repo, checks).await
    }

    async fn set_status(
        &self,
        repo: &Repository,
        commit: &str,
        has_passed: bool,
        description: &str,
        url: &str,
    ) -> Result<(), Fault> {
        let status = our_status(has_passed, description, url);
        self.write(Method::POST, repo, &["statuses", commit], status)
            .await?;
        Ok(())
    }

    async fn check_log(&self, repo: &Repository, job: &str) -> Option<String> {
        let url = self.url(repo, &["actions", "jobs", job, "logs"]);
        let response = self.call(Method::GET, repo, url.clone(), None).await.ok()?;
        // GitHub redirects to its file store, which gets no token.
        if let Some(location) = response.http.header("location") {
            return download_log_tail(&url, location).await;
        }
        if !response.status().is_success() {
            return None;
        }
        Some(String::from_utf8_lossy(&response.http.body).into_owned())
    }
}

impl Client {
    async fn check_runs(&self, repo: &Repository, commit: &str) -> Result<Vec<CiCheck>, Fault> {
        let url = self.url(repo, &["commits", commit, "check-runs"]);
        let list = List::new(Caller::Repo(repo), url).items_field("check_runs");
        match self.list(list).await {
            Ok(runs) => Ok(runs.iter().map(parse_check_run).collect()),
            // No fine-grained token can be given the Checks API, but it can read the jobs of GitHub Actions.
            Err(fault) if is_missing_permission(&fault) => {
                let mut checks = self.workflow_jobs(repo, commit).await?;
                checks.push(checks_of_other_apps());
                Ok(checks)
            }
            Err(fault) => Err(fault),
        }
    }

    /// Lists the jobs of GitHub Actions on `commit`. Each has the name and the ID of its check run.
    async fn workflow_jobs(&self, repo: &Repository, commit: &str) -> Result<Vec<CiCheck>, Fault> {
        let mut url = self.url(repo, &["actions", "runs"]);
        url.query_pairs_mut().append_pair("head_sha", commit);
        let list = List::new(Caller::Repo(repo), url).items_field("workflow_runs");
        let mut checks = Vec::new();
        for run in self.list(list).await? {
            let url = self.url(repo, &["actions", "runs", &run["id"].to_string(), "jobs"]);
            let jobs = self
                .list(List::new(Caller::Repo(repo), url).items_field("jobs"))
                .await?;
            checks.extend(jobs.iter().map(parse_check_run));
            // A job that waits for another is not listed yet, and a workflow that could not start has none.
            if run["status"] != "completed" || jobs.is_empty() {
                checks.push(CiCheck {
                    ended: timestamp(&run["updated_at"]),
                    log_id: None,
                    ..parse_check_run(&run)
                });
            }
        }
        Ok(checks)
    }
}

fn checks_of_other_apps() -> CiCheck {
    CiCheck {
        name: "the check runs of apps other than GitHub Actions".to_owned(),
        state: CheckState::Unreadable,
        ended: None,
        was_cancelled: false,
        was_skipped: false,
        url: String::new(),
        output: String::new(),
        log_id: None,
    }
}

/// Downloads the log that `api_url` redirected to, and keeps only its end.
async fn download_log_tail(api_url: &Url, location: &str) -> Option<String> {
    let log_url = api_url.join(location).ok()?;
    // An Enterprise Server keeps logs on its own host, which may well be private.
    let response = guard::get_from(api_url, log_url, guard::TIMEOUT)
        .await
        .ok()?;
    let mut response = response.error_for_status().ok()?;
    let mut tail = Vec::new();
    while let Some(chunk) = response.chunk().await.ok()? {
        tail.extend_from_slice(&chunk);
        let excess = tail.len().saturating_sub(MAX_LOG_BYTES);
        tail.drain(..excess);
    }
    Some(String::from_utf8_lossy(&tail).into_owned())
}

pub(super) fn parse_check_run(run: &Value) -> CiCheck {
    let conclusion = text(&run["conclusion"]);
    let state = match (text(&run["status"]), conclusion) {
        ("completed", "success" | "neutral" | "skipped") => CheckState::Passed,
        ("completed", _) => CheckState::Failed,
        _ => CheckState::Pending,
    };
    // Only a job of GitHub Actions has a log that the API serves.
    let log_id = match run["app"]["slug"].as_str() {
        None | Some("github-actions") => run["id"].as_u64().map(|id| id.to_string()),
        Some(_) => None,
    };
    let output = ["title", "summary", "text"].map(|part| text(&run["output"][part]));
    CiCheck {
        ended: timestamp(&run["completed_at"]),
        was_cancelled: matches!(conclusion, "cancelled" | "stale"),
        was_skipped: conclusion == "skipped",
        url: text(&run["html_url"]).to_owned(),
        name: text(&run["name"]).to_owned(),
        state,
        output: output.join("\n"),
        log_id,
    }
}

pub(super) fn parse_status(status: &Value) -> CiCheck {
    CiCheck {
        ended: timestamp(&status["updated_at"]),
        was_cancelled: false,
        was_skipped: false,
        url: text(&status["target_url"]).to_owned(),
        name: text(&status["context"]).to_owned(),
        state: match text(&status["state"]) {
            "success" => CheckState::Passed,
            "pending" => CheckState::Pending,
            _ => CheckState::Failed,
        },
        output: text(&status["description"]).to_owned(),
        log_id: None,
    }
}
