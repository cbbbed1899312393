//! The tools `gitea_search` and `gitea_checks`.

use std::sync::Arc;

use async_trait::async_trait;
use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use serde_json::Value;

use super::client::Client;
use super::review_wait::review_wait;
use crate::integrations::forge::checks_tool;
use crate::integrations::forge::rest::Pages;
use crate::integrations::forge::rest::search_tool::{self, MAX_PAGES, ReviewWait, SearchApi};
use crate::net::json::{items, some_text};
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::Error;

impl Tool for tool::GiteaSearch {
    type Arguments = search_tool::Arguments;

    async fn run(arguments: Self::Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let client = Client::from_services(context.services).map(Arc::as_ref);
        let allowed = &context.harness.sources.gitea_repos;
        arguments.run(client, allowed, context).await
    }
}

impl Tool for tool::GiteaChecks {
    type Arguments = checks_tool::Arguments;

    async fn run(arguments: Self::Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let allowed = &context.harness.sources.gitea_repos;
        arguments.run(allowed, context).await
    }
}

#[async_trait]
impl SearchApi for Client {
    // Gitea keeps those who have given their review in the list, so it does not say whom a pull request waits for.
    const REVIEWERS_FIELD: &'static str = "reviewers";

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
        let people = items(&pull["requested_reviewers"]).iter();
        let teams = items(&pull["requested_reviewers_teams"]).iter();
        let logins = people.map(|person| &person["login"]);
        let names = logins.chain(teams.map(|team| &team["name"]));
        names.filter_map(some_text).collect()
    }

    async fn review_wait(&self, repo: &Repository, pull: &Value) -> Result<ReviewWait, Fault> {
        let number = pull["number"].to_string();
        let reviews = self.list_all(repo, &["pulls", &number, "reviews"]).await?;
        // The timeline comes whole if no page is asked for. A page of it can be empty and still not be the last.
        let timeline = self.get(repo, &["issues", &number, "timeline"]).await?;
        let own_login = self.login().await?;
        Ok(review_wait(pull, &reviews, items(&timeline), own_login))
    }
}
