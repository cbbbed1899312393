//! Runs the failed jobs of GitHub Actions again. No other kind of check can be asked to.

use std::collections::BTreeSet;

use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use regex::regex;
use reqwest::Method;
use serde_json::json;

use super::client::Client;
use crate::ports::CiCheck;

impl Client {
    /// Returns whether any of `checks` is a job. This needs write access to Actions.
    pub(super) async fn rerun_jobs(
        &self,
        repo: &Repository,
        checks: &[CiCheck],
    ) -> Result<bool, Fault> {
        // A workflow that is running takes no second request, so its jobs are asked for together.
        let runs = BTreeSet::from_iter(checks.iter().filter_map(workflow_run));
        for run in &runs {
            let path = ["actions", "runs", run, "rerun-failed-jobs"];
            self.write(Method::POST, repo, &path, json!({})).await?;
        }
        Ok(!runs.is_empty())
    }
}

/// Only a job has a log. Any other check chooses its own address, and must not choose what is run.
fn workflow_run(check: &CiCheck) -> Option<&str> {
    check.log_id.as_ref()?;
    let found = regex!(r"/actions/runs/([0-9]+)/jobs?/[0-9]+$").captures(&check.url)?;
    Some(found.get(1)?.as_str())
}
