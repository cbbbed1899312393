//! Decides whether a process needs a forge, and adds the forge's client to the services if so.

use std::sync::Arc;

use ratchetd_core::event::{RepoName, Service};

use crate::config::Agent;
use crate::integrations::Purpose;
use crate::ports::{Forge, Services};

/// `new_client` reads the forge's secrets, so a process that has no use for the forge does not call it.
pub fn connect<Client: Forge + 'static>(
    forge: Service,
    purpose: Purpose<'_>,
    services: &mut Services,
    new_client: impl FnOnce() -> anyhow::Result<Client>,
) -> anyhow::Result<()> {
    let client = match purpose {
        Purpose::Daemon => new_client()?,
        Purpose::Run(agents) if agents.iter().any(|agent| run_needs(agent, forge)) => new_client()?,
        Purpose::Run(_) => return Ok(()),
        Purpose::Trials(agents) if agents.iter().any(|agent| trials_need(agent, forge)) => {
            new_client()?
        }
        // A case can bring its own repository, so a client is still useful if its secret can be read.
        Purpose::Trials(_) => match new_client() {
            Ok(client) => client,
            Err(_) => return Ok(()),
        },
    };
    let client = Arc::new(client);
    services.forges.push(client.clone());
    services.clients.insert(client);
    Ok(())
}

fn run_needs(agent: &Agent, forge: Service) -> bool {
    has_repo_on(agent, forge) || any_is_on(&agent.sources.forge_repos(), forge)
}

fn trials_need(agent: &Agent, forge: Service) -> bool {
    has_repo_on(agent, forge) || any_is_on(&agent.improve.repo, forge)
}

fn has_repo_on(agent: &Agent, forge: Service) -> bool {
    let workspace = &agent.workspace_config;
    let named = workspace.repos().filter_map(|(_, repo)| repo.on_forge());
    let mut choices = workspace.repo_choices.iter();
    any_is_on(named, forge) || choices.any(|pattern| pattern.forge() == forge)
}

fn any_is_on<'a>(repos: impl IntoIterator<Item = &'a RepoName>, forge: Service) -> bool {
    repos.into_iter().any(|repo| repo.forge() == forge)
}
