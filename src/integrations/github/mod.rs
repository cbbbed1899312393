//! GitHub: webhooks coming in, and the REST API going out.

mod auth;
mod checks;
mod checks_tool;
mod client;
mod command;
mod comments;
mod credentials;
mod doctor;
mod edits;
mod events;
mod failures;
#[cfg(test)]
mod fuzz;
mod graphql;
mod intake;
mod listing;
mod manifest;
mod missed;
mod paging;
mod pulls;
mod pushes;
mod ratings;
mod repositories;
mod search_tool;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use client::Client;
pub use command::task;
pub use comments::is_marked;
use events::Comment;
pub use events::{Event, verify};
use failures::Failure;
use intake::GithubIntake;
use listing::Interest;
use ratchetd_core::event::Service;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::BaseUrl;
use ratchetd_core::text::join;
use ratchetd_core::trial::Rating;

use super::{Doctor, Integration, Manifest, PostedAnswer, Purpose};
use crate::config::{Agent, Config, ForgeTrigger, Settings, Triggers};
use crate::ports::{Forge, Services, not_configured};
use crate::runtime::intake::{IntakeContext, Listener};

pub struct Github;

#[async_trait]
impl Integration for Github {
    fn connect(
        &self,
        settings: &Settings,
        purpose: Purpose<'_>,
        services: &mut Services,
    ) -> anyhow::Result<()> {
        let Some(settings) = &settings.github else {
            return Ok(());
        };
        let is_needed = match purpose {
            Purpose::Daemon => true,
            Purpose::Run(agents) => agents
                .iter()
                .any(|agent| has_repo_here(agent) || !agent.sources.github_repos.is_empty()),
            Purpose::Trials(agents) => agents
                .iter()
                .any(|agent| has_repo_here(agent) || agent.improve.repo.is_some()),
        };
        let client = match (Client::new(settings), purpose) {
            (client, _) if is_needed => Arc::new(client?),
            // A case can bring its own repository.
            (Ok(client), Purpose::Trials(_)) => Arc::new(client),
            _ => return Ok(()),
        };
        services.forges.push(client.clone());
        services.clients.insert(client);
        Ok(())
    }

    fn listener(&self, context: &IntakeContext) -> anyhow::Result<Option<Arc<dyn Listener>>> {
        match &context.config.settings.github {
            Some(settings) if settings.webhook_secret.is_some() || settings.poll.is_some() => {
                Ok(Some(Arc::new(GithubIntake::new(context, settings.poll)?)))
            }
            _ => Ok(None),
        }
    }

    fn describe_triggers(&self, triggers: &Triggers) -> Vec<String> {
        triggers.github.iter().map(describe).collect()
    }

    fn places(&self, triggers: &Triggers) -> BTreeSet<String> {
        intake::places(triggers)
    }

    async fn examine(&self, config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
        doctor::examine(config, doctor).await
    }

    fn manifest(&self, config: &Config, url: &BaseUrl) -> Option<Manifest> {
        config.settings.github.is_some().then(|| Manifest {
            file_name: "github-app-manifest.json",
            content: manifest::manifest(config, url),
            instructions: "Make a token, or a GitHub App, with the permissions and the events that it lists.",
        })
    }

    async fn ratings(&self, answer: &PostedAnswer<'_>) -> Result<Vec<Rating>, Fault> {
        Ok(ratings::of(answer).await?.into_iter().collect())
    }
}

impl Forge for Client {
    fn service(&self) -> Service {
        Service::GITHUB
    }
}

fn client(services: &Services) -> Result<&Arc<Client>, Fault> {
    services
        .clients
        .get()
        .ok_or_else(|| not_configured("github"))
}

fn has_repo_here(agent: &Agent) -> bool {
    let mut repos = agent.workspace_config.repos();
    !agent.workspace_config.repo_choices.is_empty()
        || repos.any(|(_, repo)| repo.on_forge().is_some())
}

fn describe(trigger: &ForgeTrigger) -> String {
    let mut events = vec![trigger.command.as_str()];
    if trigger.on_push.is_some() {
        events.push("pushes");
    }
    if trigger.on_issue.is_some() {
        events.push("issues");
    }
    if trigger.on_failed_check.is_some() {
        events.push("failed checks");
    }
    format!("{} in {}", events.join(", "), join(&trigger.repos, " and "))
}
