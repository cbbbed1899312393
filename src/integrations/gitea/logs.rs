//! Fetches the log of a job of Actions.
//!
//! A status links to the job's page, but the API serves a log by the job's ID. In Gitea 1.25 the link does not hold that
//! ID, and only an owner may list a repository's runs. So there are several ways to a log, and each may be closed.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use ratchetd_core::event::Repository;
use regex::regex;
use serde_json::Value;

use super::client::Client;
use super::paging::List;
use super::response::ApiResponse;
use crate::net::json::text;

const MAX_LOG_BYTES: usize = 128 << 10;
const MAX_REMEMBERED_JOBS: usize = 10_000;
const MAX_PAGES_OF_RUNS: u32 = 4;

/// The IDs of the jobs that webhooks have told of, by the address of each job's page.
#[derive(Default)]
pub(super) struct JobIds(Mutex<VecDeque<(String, u64)>>);

impl JobIds {
    fn insert(&self, page: String, id: u64) {
        let mut newest_first = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        newest_first.push_front((page, id));
        newest_first.truncate(MAX_REMEMBERED_JOBS);
    }

    fn get(&self, page: &str) -> Option<u64> {
        let newest_first = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, id) = newest_first.iter().find(|(known, _)| known == page)?;
        Some(*id)
    }
}

/// Returns `<run>/<job>`, as they are in the address of a job's page.
pub(super) fn job_of_url(url: &str) -> Option<String> {
    let found =
        regex!(r"/actions/runs/([0-9]+)/jobs/([0-9]+)(?:/attempt/[0-9]+)?$").captures(url)?;
    Some(format!("{}/{}", &found[1], &found[2]))
}

impl Client {
    /// Remembers the ID in a `workflow_job` webhook, which a writer has no other way to learn.
    pub(super) fn note_job(&self, job: &Value) {
        let page =
            regex!(r"[^/]+/[^/]+/actions/runs/[0-9]+/jobs/[0-9]+$").find(text(&job["html_url"]));
        if let (Some(page), Some(id)) = (page, job["id"].as_u64()) {
            self.job_ids.insert(page.as_str().to_lowercase(), id);
        }
    }

    /// `job` is what [`job_of_url`] returned.
    pub(super) async fn job_log(&self, repo: &Repository, job: &str) -> Option<String> {
        let (run, job) = job.split_once('/')?;
        if let Some(id) = self.find_job_id(repo, run, job).await {
            let url = self.url(repo, &["actions", "jobs", &id.to_string(), "logs"]);
            return end_of_log(self.fetch(url).await.ok()?);
        }
        // The site's pages take no token, so this works only for a public repository.
        let (owner, name) = repo.name.owner_and_name();
        let url = self
            .site
            .join([owner, name, "actions", "runs", run, "jobs", job, "logs"]);
        end_of_log(self.fetch_as_visitor(url).await.ok()?)
    }

    async fn find_job_id(&self, repo: &Repository, run: &str, job: &str) -> Option<u64> {
        let run_page = format!("{}/actions/runs/{run}", repo.name).to_lowercase();
        let job_page = format!("{run_page}/jobs/{job}");
        if let Some(id) = self.job_ids.get(&job_page) {
            return Some(id);
        }
        // The link has the run's ID on a newer server, and on one where no other repository has had a run.
        if let Some(id) = self.find_job_in_run(repo, run, &job_page).await {
            return Some(id);
        }
        let mut url = self.url(repo, &["actions", "runs"]);
        url.query_pairs_mut().append_pair("status", "failure");
        let list = List::new(url)
            .items_field("workflow_runs")
            .max_pages(MAX_PAGES_OF_RUNS);
        let run_id = id_of_page(&self.list(list).await.ok()?, &run_page)?;
        self.find_job_in_run(repo, &run_id.to_string(), &job_page)
            .await
    }

    async fn find_job_in_run(
        &self,
        repo: &Repository,
        run_id: &str,
        job_page: &str,
    ) -> Option<u64> {
        let url = self.url(repo, &["actions", "runs", run_id, "jobs"]);
        let jobs = self.list(List::new(url).items_field("jobs")).await.ok()?;
        id_of_page(&jobs, job_page)
    }
}

/// Returns the ID of the run or the job whose address ends with `page`.
fn id_of_page(listed: &[Value], page: &str) -> Option<u64> {
    let ending = format!("/{page}");
    let is_wanted = |item: &&Value| text(&item["html_url"]).to_lowercase().ends_with(&ending);
    listed.iter().find(is_wanted)?["id"].as_u64()
}

fn end_of_log(response: ApiResponse) -> Option<String> {
    // A sign-in page must not pass for a log.
    let is_text = response
        .http
        .header("content-type")?
        .starts_with("text/plain");
    if !response.status().is_success() || !is_text {
        return None;
    }
    let body = &response.http.body;
    let end = &body[body.len().saturating_sub(MAX_LOG_BYTES)..];
    Some(String::from_utf8_lossy(end).into_owned())
}
