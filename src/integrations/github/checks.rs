//! A commit's checks. Check runs and statuses are separate systems, and CI may use either.

use async_trait::async_trait;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::text::clip;
use reqwest::Method;
use serde_json::{Value, json};

use super::Client;
use super::client::instant;
use super::paging::List;
use crate::net::guard;
use crate::net::json::text;
use crate::ports::{CheckState, Checks, CiCheck};

/// The name of the status that ratchetd puts on its commits.
const OUR_STATUS: &str = "ratchetd";
/// GitHub refuses a longer one.
const LONGEST_DESCRIPTION: usize = 140;
#[async_trait]
impl Checks for Client {
    async fn checks(&self, repo: &Repository, commit: &str) -> Result<Vec<CiCheck>, Fault> {
        let list = |what, field| {
            self.list(List {
                field: Some(field),
                ..List::of(repo, self.url(repo, &["commits", commit, what]))
            })
        };
        let (runs, statuses) =
            tokio::try_join!(list("check-runs", "check_runs"), list("status", "statuses"))?;
        Ok(runs
            .iter()
            .map(read_run)
            .chain(statuses.iter().map(read_status))
            .filter(|check| !is_our_status(check))
            .collect())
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
            "description": clip(description, LONGEST_DESCRIPTION - 1),
            "target_url": url,
        });
        self.write(Method::POST, repo, &["statuses", commit], status)
            .await
    }

    /// The end of a log. GitHub redirects to its file store, which gets no token.
    async fn check_log(&self, repo: &Repository, job: u64) -> Option<String> {
        const KEPT: usize = 128 << 10;
        let url = self.url(repo, &["actions", "jobs", &job.to_string(), "logs"]);
        let response = self
            .call(Method::GET, repo, url.clone(), None)
            .await
            .ok()?
            .response;
        let mut log = match response.header("location") {
            None => {
                return response
                    .status
                    .is_success()
                    .then(|| String::from_utf8_lossy(&response.body).into_owned());
            }
            Some(location) => {
                // An Enterprise Server keeps logs on its own host, which may well be private.
                guard::get_from(&url, url.join(location).ok()?, guard::TIMEOUT)
                    .await
                    .ok()?
                    .error_for_status()
                    .ok()?
            }
        };
        let mut end = Vec::new();
        while let Some(chunk) = log.chunk().await.ok()? {
            end.extend_from_slice(&chunk);
            end.drain(..end.len().saturating_sub(KEPT));
        }
        Some(String::from_utf8_lossy(&end).into_owned())
    }
}

/// Our own status is a run's result, so it must never start a run or hold one up.
pub(super) fn is_our_status(check: &CiCheck) -> bool {
    check.name.eq_ignore_ascii_case(OUR_STATUS)
}

pub(super) fn read_run(run: &Value) -> CiCheck {
    CiCheck {
        ended: instant(&run["completed_at"]),
        was_cancelled: matches!(text(&run["conclusion"]), "cancelled" | "stale"),
        was_skipped: run["conclusion"] == "skipped",
        url: text(&run["html_url"]).to_owned(),
        name: text(&run["name"]).to_owned(),
        state: match (text(&run["status"]), text(&run["conclusion"])) {
            ("completed", "success" | "neutral" | "skipped") => CheckState::Passed,
            ("completed", _) => CheckState::Failed,
            _ => CheckState::Pending,
        },
        output: ["title", "summary", "text"]
            .map(|part| text(&run["output"][part]))
            .join("\n"),
        log_id: run["id"].as_u64().filter(|_| {
            run["app"]["slug"]
                .as_str()
                .is_none_or(|app| app == "github-actions")
        }),
    }
}

pub(super) fn read_status(status: &Value) -> CiCheck {
    CiCheck {
        ended: instant(&status["updated_at"]),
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
