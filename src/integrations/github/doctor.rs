//! Checks that each of the agents' repositories can be read, and pushed to where they need that.

use std::collections::BTreeMap;

use anyhow::{anyhow, ensure};
use chrono::TimeDelta;
use ratchetd_core::event::{RepoPattern, Repository};
use ratchetd_core::harness::Repo;

use super::Client;
use crate::config::Config;
use crate::integrations::doctor::{Doctor, clock_drift, with_cure};
use crate::ports::Repositories;

pub(super) async fn examine(config: &Config, doctor: &mut dyn Doctor) -> Option<TimeDelta> {
    let client = Client::new(config.settings.github.as_ref()?);
    let client = client
        .map_err(|error| doctor.report("github", Err(error)))
        .ok()?;
    let (mut repos, mut worst) = (BTreeMap::<_, bool>::new(), None);
    for agent in config.agents.values() {
        let read = agent
            .workspace_config
            .read_repos
            .iter()
            .filter_map(Repo::on_forge)
            .chain(&agent.sources.github_repos)
            .map(|repo| (RepoPattern::from(repo), false));
        for (pattern, pushes) in agent
            .github_repos()
            .map(|repo| (repo, agent.changes_files()))
            .chain(read)
        {
            match client.repositories(&pattern).await.map_err(with_cure) {
                Ok(names) if names.is_empty() => {
                    let why = anyhow!("the token can read no such repository");
                    doctor.report(&format!("github {pattern}"), Err(why));
                }
                Ok(names) => {
                    for name in names {
                        *repos.entry(name).or_default() |= pushes;
                    }
                }
                Err(error) => doctor.report(&format!("github {pattern}"), Err(error)),
            }
        }
    }
    for (name, pushes) in repos {
        let inspected = client.inspect(&Repository::named(&name)).await;
        let finding = inspected.map_err(with_cure).and_then(|(may_push, time)| {
            worst = worst.max(clock_drift(time));
            ensure!(
                !pushes || may_push != Some(false),
                "it can only be read; give the token's account write access"
            );
            Ok(if may_push == Some(true) {
                "it can be read and pushed to"
            } else {
                "it can be read"
            }
            .to_owned())
        });
        doctor.report(&format!("github {name}"), finding);
    }
    worst
}
