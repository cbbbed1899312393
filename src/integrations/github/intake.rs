//! Connects GitHub's webhooks, lists and log of deliveries to the intake that all forges share.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use reqwest::header::HeaderMap;
use secrecy::SecretString;

use super::client::Client;
use super::{GITHUB, events, listing};
use crate::config;
use crate::integrations::forge::ForgeKind;
use crate::integrations::forge::intake::{
    Delivery, EventSource, ForgeIntake, Listing, PullHead, RepoSearch, Scope,
};
use crate::integrations::signature::{Verified, header};
use crate::runtime::intake::{IntakeContext, Listener, Unverified};

const MAX_PULL_PAGES: u32 = 10;

pub fn listener(
    context: &IntakeContext,
    settings: &config::Github,
) -> anyhow::Result<Arc<dyn Listener>> {
    let client = Client::from_services(&context.services)?.clone();
    let secret = settings.webhook_secret.as_ref();
    let intake = ForgeIntake::new(context, client, secret, settings.poll)?;
    Ok(Arc::new(intake))
}

#[async_trait]
impl EventSource for Client {
    fn kind(&self) -> ForgeKind {
        GITHUB
    }

    fn verify(
        &self,
        secret: &SecretString,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Verified, Unverified> {
        events::verify(secret, headers, body)
    }

    fn parse(&self, headers: &HeaderMap, body: &Verified) -> Result<Delivery, String> {
        let name = header(headers, "X-GitHub-Event").map_err(|missing| missing.to_string())?;
        events::parse_webhook(name, body).map(Delivery::Event)
    }

    async fn look_up_own_login(&self) -> Result<(), Fault> {
        self.login().await?;
        Ok(())
    }

    fn is_own_login_looked_up(&self) -> bool {
        self.has_looked_up_login()
    }

    fn own_login(&self) -> Option<&str> {
        self.known_login()
    }

    async fn repo_id(&self, repo: &Repository) -> Result<u64, Fault> {
        let repository = self.get(repo, &[]).await?;
        Ok(repository["id"].as_u64().unwrap_or_default())
    }

    async fn pull_heads(
        &self,
        repo: &Repository,
        since: Timestamp,
    ) -> Result<Vec<PullHead>, Fault> {
        let pulls = self
            .changed_since(repo, "pulls", "open", since, MAX_PULL_PAGES)
            .await?;
        let mut heads = Vec::new();
        for pull in &pulls.items {
            let is_fork = pull["head"]["repo"]["id"] != pull["base"]["repo"]["id"];
            if !is_fork
                && let Some(number) = pull["number"].as_u64()
                && let Some(commit) = pull["head"]["sha"].as_str()
            {
                let commit = commit.to_owned();
                heads.push(PullHead { number, commit });
            }
        }
        Ok(heads)
    }

    async fn list_events(&self, scope: &Scope<'_>) -> Result<Listing, Fault> {
        listing::events_since(self, scope.repo, scope.from, scope.interest).await
    }

    async fn replay_failed_deliveries(
        &self,
        search: &RepoSearch<'_>,
        read_to: &mut Timestamp,
    ) -> Result<bool, Fault> {
        let Some(log) = self.delivery_log(&search.repo).await? else {
            return Ok(false);
        };
        let window = search.window;
        let deliveries = match log.failed_since(window.from, window.restored_at).await {
            Err(Fault::Permanent { .. }) => return Ok(false),
            result => result?,
        };
        for delivery in deliveries {
            let event = log.event(&delivery).await?;
            // An App has one log for all its repositories, and each has a bookmark of its own.
            if event.repo().is_some_and(|repo| repo.is(&search.repo.name)) {
                search.dispatch_missed(&event, delivery.at).await?;
            }
            *read_to = delivery.at;
        }
        Ok(true)
    }
}
