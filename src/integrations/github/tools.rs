//! The tools `github_search` and `github_checks`.

use std::sync::Arc;

use async_trait::async_trait;
use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use serde_json::Value;

use super::client::Client;
use super::paging::{Caller, List};
use super::review_wait::{requested_reviewers, waiting_since, was_reviewed};
use crate::integrations::forge::checks_tool;
use crate::integrations::forge::rest::Pages;
use crate::integrations::forge::rest::search_tool::{self, MAX_PAGES, ReviewWait, SearchApi};
use crate::net::json::text;
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::Error;

impl Tool for tool::GithubSearch {
    type Arguments = search_tool::Arguments;

    async fn run(arguments: Self::Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let client = Client::from_services(context.services).map(Arc::as_ref);
        let allowed = &context.harness.sources.github_repos;
        arguments.run(client, allowed, context).await
    }
}

impl Tool for tool::GithubChecks {
    type Arguments = checks_tool::Arguments;

    async fn run(arguments: Self::Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let allowed = &context.harness.sources.github_repos;
        arguments.run(allowed, context).await
    }
}

#[async_trait]
impl SearchApi for Client {
    const REVIEWERS_FIELD: &'static str = "waiting_for";

    async fn changed(
        &self,
        repo: &Repository,
        collection: &str,
        state: &str,
        since: Timestamp,
    ) -> Result<Pages, Fault> {
        self.changed_since(repo, collection, state, since, MAX_PAGES)
            .await
    }

    fn reviewers(pull: &Value) -> Vec<String> {
        let reviewers = requested_reviewers(pull).into_iter();
        reviewers.map(|name| text(name).to_owned()).collect()
    }

    async fn review_wait(&self, repo: &Repository, pull: &Value) -> Result<ReviewWait, Fault> {
        let url = self.url(repo, &["issues", &pull["number"].to_string(), "timeline"]);
        let list = List::new(Caller::Repo(repo), url).max_pages(MAX_PAGES);
        let timeline = self.list(list).await?;
        Ok(ReviewWait {
            waiting_for: Self::reviewers(pull),
            was_reviewed: was_reviewed(pull, &timeline),
            since: waiting_since(pull, &timeline),
        })
    }
}
