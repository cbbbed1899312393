//! Connects Gitea's webhooks and lists to the intake that all forges share.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use reqwest::header::HeaderMap;
use secrecy::SecretString;

use super::client::Client;
use super::events::{self, Webhook};
use super::paging::MAX_PAGES;
use super::pulls::is_fork;
use super::{GITEA, listing};
use crate::integrations::forge::ForgeKind;
use crate::integrations::forge::intake::{
    Delivery, EventSource, ForgeIntake, Listing, PullHead, Scope,
};
use crate::integrations::signature::Verified;
use crate::ports::not_configured;
use crate::runtime::intake::{IntakeContext, Listener, Unverified};

pub fn listener(context: &IntakeContext) -> anyhow::Result<Arc<dyn Listener>> {
    let settings = context.config.settings.gitea.as_ref();
    let settings = settings.ok_or_else(|| not_configured(GITEA.service.id))?;
    let client = Client::from_services(&context.services)?.clone();
    let secret = settings.webhook_secret.as_ref();
    let intake = ForgeIntake::new(context, client, secret, settings.poll)?;
    Ok(Arc::new(intake))
}

#[async_trait]
impl EventSource for Client {
    fn kind(&self) -> ForgeKind {
        GITEA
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
        let webhook = Webhook::read(headers, body)?;
        if let Some(job) = webhook.job() {
            // A writer may read a job's log, but has no other way to learn the job's ID.
            self.note_job(job);
        }
        webhook.parse()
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
        Ok(listing::read_repo(self, repo).await?.id)
    }

    async fn pull_heads(
        &self,
        repo: &Repository,
        since: Timestamp,
    ) -> Result<Vec<PullHead>, Fault> {
        let pulls = self
            .changed_since(repo, "pulls", "open", since, MAX_PAGES)
            .await?;
        let mut heads = Vec::new();
        for pull in &pulls.items {
            if !is_fork(pull)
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
        listing::list_events(self, scope).await
    }

    fn hides_quick_edits(&self) -> bool {
        true
    }
}
