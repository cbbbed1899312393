//! A commit's checks. Check runs and statuses are separate systems, and CI may use either.

use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::redact::Redactor;
use ratchetd_core::text::{clip, tail};
use reqwest::Method;
use serde_json::{Value, json};

use super::Client;
use super::client::instant;
use super::paging::List;
use crate::net::guard;
use crate::net::json::text;

/// The name of the status that ratchetd puts on its commits.
const OUR_STATUS: &str = "ratchetd";
/// GitHub refuses a longer one.
const LONGEST_DESCRIPTION: usize = 140;
const LOGS_SHOWN: usize = 5;
const LOG_BYTES: usize = 12_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    pub state: State,
    pub ended: Option<Timestamp>,
    /// It did not pass, and shows nothing wrong.
    pub was_cancelled: bool,
    /// It passed, and checked nothing.
    pub was_skipped: bool,
    pub url: String,
    /// What it reported to GitHub.
    pub output: String,
    /// The Actions job that has its log.
    job: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Pending,
    Passed,
    Failed,
}

impl Check {
    /// Our own status is a run's result, so it must never start a run or hold one up.
    pub(super) fn is_ours(&self) -> bool {
        self.name.eq_ignore_ascii_case(OUR_STATUS)
    }

    pub(super) fn of_run(run: &Value) -> Self {
        Self {
            ended: instant(&run["completed_at"]),
            was_cancelled: matches!(text(&run["conclusion"]), "cancelled" | "stale"),
            was_skipped: run["conclusion"] == "skipped",
            url: text(&run["html_url"]).to_owned(),
            name: text(&run["name"]).to_owned(),
            state: match (text(&run["status"]), text(&run["conclusion"])) {
                ("completed", "success" | "neutral" | "skipped") => State::Passed,
                ("completed", _) => State::Failed,
                _ => State::Pending,
            },
            output: ["title", "summary", "text"]
                .map(|part| text(&run["output"][part]))
                .join("\n"),
            job: run["id"].as_u64().filter(|_| {
                run["app"]["slug"]
                    .as_str()
                    .is_none_or(|app| app == "github-actions")
            }),
        }
    }

    pub(super) fn of_status(status: &Value) -> Self {
        Self {
            ended: instant(&status["updated_at"]),
            was_cancelled: false,
            was_skipped: false,
            url: text(&status["target_url"]).to_owned(),
            name: text(&status["context"]).to_owned(),
            state: match text(&status["state"]) {
                "success" => State::Passed,
                "pending" => State::Pending,
                _ => State::Failed,
            },
            output: text(&status["description"]).to_owned(),
            job: None,
        }
    }
}

impl Client {
    /// All but our own.
    pub async fn checks(&self, repo: &Repository, commit: &str) -> Result<Vec<Check>, Fault> {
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
            .map(Check::of_run)
            .chain(statuses.iter().map(Check::of_status))
            .filter(|check| !check.is_ours())
            .collect())
    }

    /// Sets our status on `commit`, in place of any that it has.
    pub async fn set_status(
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

    /// A line for each check, and then what the failing ones said.
    pub async fn describe_checks(
        &self,
        repo: &Repository,
        checks: &[Check],
        redactor: &Redactor,
    ) -> String {
        let lines: String = checks
            .iter()
            .map(|check| {
                format!(
                    "{}: {}\n",
                    check.name,
                    format!("{:?}", check.state).to_lowercase()
                )
            })
            .collect();
        let mut description = clip(&redactor.redact(&lines), LOG_BYTES).into_owned();
        for check in checks
            .iter()
            .filter(|check| check.state == State::Failed)
            .take(LOGS_SHOWN)
        {
            let log = match check.job {
                Some(job) => self
                    .job_log(repo, job)
                    .await
                    .unwrap_or_else(|| "[its log could not be fetched]".to_owned()),
                None => String::new(),
            };
            let (output, log) = (
                redactor.redact(check.output.trim()),
                redactor.redact(log.trim()),
            );
            description += &format!(
                "\n--- {} ---\n{}\n{}\n",
                redactor.redact(&check.name),
                clip(&output, LOG_BYTES / 3),
                tail(&log, LOG_BYTES)
            );
        }
        description
    }

    /// The end of a log. GitHub redirects to its file store, which gets no token.
    async fn job_log(&self, repo: &Repository, job: u64) -> Option<String> {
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
