//! Reads a commit's checks, and sets our own. Check runs and statuses are separate systems, and CI may use either.

use async_trait::async_trait;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::text::clip;
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::client::Client;
use super::paging::{Caller, List};
use super::response::timestamp;
use crate::integrations::forge::checks::{OUR_STATUS, is_our_status};
use crate::net::guard;
use crate::net::json::text;
use crate::ports::{CheckState, Checks, CiCheck};

/// GitHub refuses a status with a longer description.
const MAX_DESCRIPTION_LENGTH: usize = 140;
const MAX_LOG_BYTES: usize = 128 << 10;

#[async_trait]
impl Checks for Client {
    async fn checks(&self, repo: &Repository, commit: &str) -> Result<Vec<CiCheck>, Fault> {
        let list = |endpoint, items_field| {
            let url = self.url(repo, &["commits", commit, endpoint]);
            self.list(List::new(Caller::Repo(repo), url).items_field(items_field))
        };
        let (runs, statuses) =
            tokio::try_join!(list("check-runs", "check_runs"), list("status", "statuses"))?;
        let mut checks: Vec<_> = runs.iter().map(parse_check_run).collect();
        checks.extend(statuses.iter().map(parse_status));
        checks.retain(|check| !is_our_status(check));
        Ok(checks)
    }

    async fn set_status(
        &self,
        repo: &Repository,
        commit: &str,
        has_passed: bool,
        description: &str,
        url: &str,
    ) -> Result<(), Fault> {
        let status = json!({
            "context": OUR_STATUS,
            "state": if has_passed { "success" } else { "failure" },
            "description": clip(description, MAX_DESCRIPTION_LENGTH - 1),
            "target_url": url,
        });
        self.write(Method::POST, repo, &["statuses", commit], status)
            .await?;
        Ok(())
    }

    async fn check_log(&self, repo: &Repository, job: u64) -> Option<String> {
        let url = self.url(repo, &["actions", "jobs", &job.to_string(), "logs"]);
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
        None | Some("github-actions") => run["id"].as_u64(),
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
