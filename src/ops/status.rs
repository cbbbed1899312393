//! Whether it is working. These fields are public: add to them, and never rename one.

use serde::Serialize;

use crate::config::Config;
use crate::id::HarnessId;
use crate::run::Incident;
use crate::store::{Backlog, Error, Presence, Scope, Store};

#[derive(Serialize)]
pub struct Overall {
    /// Each agent has a daemon, every daemon is ready, and no incident is open.
    pub is_working: bool,
    pub daemons: Vec<Presence>,
    pub nats_version: String,
    pub agents: Vec<AgentStatus>,
    pub outbox: Backlog,
    pub dead_letters: usize,
    pub incidents: Vec<Incident>,
    /// What is sent or written beyond the store.
    pub telemetry: Vec<String>,
}

#[derive(Serialize)]
pub struct AgentStatus {
    pub name: String,
    /// The one that a daemon last started with.
    pub harness: Option<HarnessId>,
    /// Why, if it is.
    pub paused: Option<String>,
    pub shadow: bool,
    #[serde(flatten)]
    pub queue: Backlog,
}

impl AgentStatus {
    pub async fn all(config: &Config, store: &Store) -> Result<Vec<Self>, Error> {
        let mut agents = Vec::new();
        for (name, agent) in &config.agents {
            agents.push(Self {
                queue: store.inbox_queue(&Scope::Agent(name.clone())).backlog().await?,
                paused: store.health(name).await?.paused,
                harness: store.current_harness(name).await?,
                shadow: agent.is_shadow,
                name: name.clone(),
            });
        }
        Ok(agents)
    }
}

impl Overall {
    pub async fn of(config: &Config, store: &Store) -> Result<Self, Error> {
        let (agents, daemons, outbox, letters, (_, incidents)) = tokio::try_join!(
            AgentStatus::all(config, store),
            store.daemons(),
            async { store.outbox_queue().backlog().await },
            store.dead_letters(),
            store.incidents(),
        )?;
        let is_at_work = |agent: &AgentStatus| {
            agent.paused.is_none() && daemons.iter().any(|daemon| daemon.agents.contains(&agent.name))
        };
        Ok(Self {
            is_working: agents.iter().all(is_at_work)
                && daemons.iter().all(|daemon| daemon.problems.is_empty())
                && incidents.open.is_empty(),
            daemons,
            nats_version: store.server_version(),
            agents,
            outbox,
            dead_letters: letters.len(),
            incidents: incidents.open.into_values().collect(),
            telemetry: config.settings.telemetry.describe(),
        })
    }
}
