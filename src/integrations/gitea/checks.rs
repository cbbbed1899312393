//! Reads a commit's statuses, and sets our own. Gitea has no other kind of check: Actions reports as statuses too.

use async_trait::async_trait;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use reqwest::Method;
use serde_json::Value;

use super::client::Client;
use super::logs::job_of_url;
use super::paging::List;
use crate::integrations::forge::checks::is_our_status;
use crate::integrations::forge::rest::{our_status, timestamp};
use crate::net::json::{some_text, text};
use crate::ports::{CheckState, Checks, CiCheck};

#[async_trait]
impl Checks for Client {
    async fn checks(&self, repo: &Repository, commit: &str) -> Result<Vec<CiCheck>, Fault> {
        let url = self.url(repo, &["commits", commit, "status"]);
        let statuses = self
            .list(List::new(url).items_field("statuses").uncounted())
            .await?;
        let checks = statuses.iter().map(|status| self.parse_status(status));
        Ok(checks.filter(|check| !is_our_status(check)).collect())
    }

    async fn check_log(&self, repo: &Repository, job: &str) -> Option<String> {
        self.job_log(repo, job).await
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
}

impl Client {
    pub(super) fn parse_status(&self, status: &Value) -> CiCheck {
        let state = text(&status["status"]);
        let description = text(&status["description"]);
        // Actions gives its links without the host.
        let url = some_text(&status["target_url"]).and_then(|url| self.site.url().join(&url).ok());
        let url = url.map(String::from).unwrap_or_default();
        CiCheck {
            name: text(&status["context"]).to_owned(),
            state: match state {
                "success" | "skipped" => CheckState::Passed,
                "pending" => CheckState::Pending,
                // A warning blocks a merge where the status is required, so it has not passed.
                _ => CheckState::Failed,
            },
            ended: timestamp(&status["updated_at"]),
            // Actions has only these words for a job that was cancelled, and older servers for one that was skipped.
            was_cancelled: description == "Has been cancelled",
            was_skipped: state == "skipped" || description == "Has been skipped",
            output: description.to_owned(),
            log_id: job_of_url(&url).filter(|_| url.starts_with(self.site.url().as_str())),
            url,
        }
    }
}
