//! The status of the whole system: its daemons, queues and incidents.
//!
//! The JSON fields are public: add to them, and never rename one.

use std::collections::BTreeSet;

use ratchetd_core::id::HarnessId;
use ratchetd_core::run::Incident;
use serde::Serialize;

use crate::config::Config;
use crate::store::{Backlog, Error, Presence, Scope, Store, is_served};

#[derive(Serialize)]
pub struct SystemStatus {
    /// Whether each agent has a daemon and is not paused, every daemon is ready, and no incident is open.
    #[serde(rename = "working")]
    pub is_working: bool,
    pub daemons: Vec<Presence>,
    pub nats_version: String,
    pub agents: Vec<AgentStatus>,
    /// The sum of the agents' queues.
    pub queue: Backlog,
    pub outbox: Backlog,
    /// How many questions wait for a person.
    pub approvals: usize,
    pub dead_letters: usize,
    pub incidents: Vec<Incident>,
    /// A line for each place outside the store that telemetry goes to.
    pub telemetry: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct AgentStatus {
    pub name: String,
    /// The harness that a daemon last started with.
    pub harness: Option<HarnessId>,
    /// Why the agent is paused, if it is.
    pub paused: Option<String>,
    pub shadow: bool,
    #[serde(flatten)]
    pub queue: Backlog,
}

impl AgentStatus {
    /// Describes the agents as the running `daemons` have them. Their files may have been edited since.
    pub async fn all(
        config: &Config,
        store: &Store,
        daemons: &[Presence],
    ) -> Result<Vec<Self>, Error> {
        let names: BTreeSet<_> = config
            .agents
            .keys()
            .chain(daemons.iter().flat_map(|daemon| &daemon.agents))
            .collect();
        let intakes: Vec<_> = daemons
            .iter()
            .filter(|daemon| daemon.role.runs_intake())
            .collect();
        let mut agents = Vec::new();
        for name in names {
            let shadow = match intakes.as_slice() {
                [] => config.agents.get(name).is_some_and(|agent| agent.is_shadow),
                running => running.iter().all(|daemon| daemon.shadowed.contains(name)),
            };
            let queue = store.inbox().queue(&Scope::Agent(name.clone()));
            agents.push(Self {
                queue: as_worked_on(queue.backlog().await?, name, daemons),
                paused: store.agents().health(name).await?.paused,
                harness: store.harnesses().current(name).await?,
                shadow,
                name: name.clone(),
            });
        }
        Ok(agents)
    }
}

/// Counts as in hand only the messages whose runs a daemon is working on.
///
/// The queue also counts those that a worker took and put back, because of a pause, a busy thread or a limit on
/// concurrency, and those of a daemon that died. All of these wait.
fn as_worked_on(mut backlog: Backlog, agent: &str, daemons: &[Presence]) -> Backlog {
    let steps = daemons.iter().flat_map(|daemon| &daemon.steps);
    let worked_on = steps.filter(|step| step.agent == agent).count() as u64;
    let put_back = backlog.unacknowledged.saturating_sub(worked_on);
    backlog.unacknowledged -= put_back;
    backlog.waiting += put_back;
    backlog
}

impl SystemStatus {
    /// The caller counts the `approvals`, since that reads every waiting run.
    pub async fn of(config: &Config, store: &Store, approvals: usize) -> Result<Self, Error> {
        let daemons = store.daemons().list().await?;
        // The queues are read in the order that work moves, or a run that ends between two reads would show in neither.
        let agents = AgentStatus::all(config, store, &daemons).await?;
        let outbox = store.outbox().queue().backlog().await?;
        let (dead_letters, (_, mut incidents)) =
            tokio::try_join!(store.dead_letters().list(), store.incidents().get())?;
        // The watchdog closes an incident at its next check, but whoever has just dealt with one looks at once.
        for agent in agents.iter().filter(|agent| agent.paused.is_none()) {
            incidents.open.remove(&format!("paused/{}", agent.name));
        }
        if dead_letters.is_empty() {
            incidents
                .open
                .retain(|key, _| key != "dlq" && !key.starts_with("dlq/"));
        }
        let telemetry: BTreeSet<_> = match daemons.as_slice() {
            [] => config.settings.telemetry.describe().into_iter().collect(),
            running => running
                .iter()
                .flat_map(|daemon| daemon.telemetry.clone())
                .collect(),
        };
        let mut queue = Backlog::default();
        for agent in &agents {
            queue.waiting += agent.queue.waiting;
            queue.unacknowledged += agent.queue.unacknowledged;
        }
        let is_active =
            |agent: &AgentStatus| agent.paused.is_none() && is_served(&agent.name, &daemons);
        Ok(Self {
            is_working: !daemons.is_empty()
                && agents.iter().all(is_active)
                && daemons.iter().all(|daemon| daemon.problems.is_empty())
                && incidents.open.is_empty(),
            daemons,
            nats_version: store.server_version(),
            agents,
            queue,
            outbox,
            approvals,
            dead_letters: dead_letters.len(),
            incidents: incidents.open.into_values().collect(),
            telemetry,
        })
    }
}
