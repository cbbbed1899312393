//! Checks that each of the agents' repositories can be read, and pushed to where they need that.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use chrono::TimeDelta;
use ratchetd_core::event::{RepoName, RepoPattern, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Repo;
use reqwest::Method;

use super::client::Client;
use crate::config::{Agent, Config};
use crate::integrations::doctor::{Doctor, clock_drift, with_cure};
use crate::ports::Repositories;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Read,
    Push,
}

/// What GitHub's response about a repository shows.
struct Inspection {
    /// This is `None` if GitHub does not say.
    may_push: Option<bool>,
    clock_drift: Option<TimeDelta>,
}

pub(super) async fn examine(config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
    let client = match Client::new(config.settings.github.as_ref()?) {
        Ok(client) => client,
        Err(error) => {
            doctor.report("github", Err(error));
            return None;
        }
    };
    let mut max_drift = None;
    for (name, need) in needed_repos(&client, config, doctor).await {
        let finding = match inspect(&client, &name).await {
            Ok(inspection) => {
                max_drift = max_drift.max(inspection.clock_drift);
                describe_access(inspection.may_push, need)
            }
            Err(fault) => Err(with_cure(fault)),
        };
        doctor.report(&format!("github {name}"), finding);
    }
    max_drift
}

/// Lists each repository once, with the most that any agent needs of it. Reports each pattern that yields none.
async fn needed_repos(
    client: &Client,
    config: &Config,
    doctor: &mut dyn Doctor,
) -> BTreeMap<RepoName, Need> {
    let mut repos = BTreeMap::new();
    for agent in config.agents.values() {
        for (pattern, need) in needed_patterns(agent) {
            match expand(client, &pattern).await {
                Ok(names) => {
                    for name in names {
                        let greatest = repos.entry(name).or_insert(need);
                        *greatest = need.max(*greatest);
                    }
                }
                Err(error) => doctor.report(&format!("github {pattern}"), Err(error)),
            }
        }
    }
    repos
}

fn needed_patterns(agent: &Agent) -> Vec<(RepoPattern, Need)> {
    let need = if agent.changes_files() {
        Need::Push
    } else {
        Need::Read
    };
    let mut patterns: Vec<_> = agent.github_repos().map(|repos| (repos, need)).collect();
    let checked_out = agent
        .workspace_config
        .read_repos
        .iter()
        .filter_map(Repo::on_forge);
    for repo in checked_out.chain(&agent.sources.github_repos) {
        patterns.push((RepoPattern::from(repo), Need::Read));
    }
    patterns
}

async fn expand(client: &Client, pattern: &RepoPattern) -> anyhow::Result<Vec<RepoName>> {
    let names = client.repositories(pattern).await.map_err(with_cure)?;
    ensure!(!names.is_empty(), "the token can read no such repository");
    Ok(names)
}

async fn inspect(client: &Client, name: &RepoName) -> Result<Inspection, Fault> {
    let repo = Repository::named(name);
    let url = client.url(&repo, &[]);
    let response = client.call(Method::GET, &repo, url, None).await?;
    let clock_drift = clock_drift(response.http.date());
    let repository = response.into_json()?;
    // For an App, these permissions are false whatever it was granted.
    let may_push = if client.credentials.is_app() {
        None
    } else {
        repository["permissions"]["push"].as_bool()
    };
    Ok(Inspection {
        may_push,
        clock_drift,
    })
}

fn describe_access(may_push: Option<bool>, need: Need) -> anyhow::Result<String> {
    match may_push {
        Some(true) => Ok("it can be read and pushed to".to_owned()),
        Some(false) if need == Need::Push => {
            bail!("it can only be read; give the token's account write access")
        }
        Some(false) | None => Ok("it can be read".to_owned()),
    }
}
