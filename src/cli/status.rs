//! `status`

use serde::Serialize;

use super::{Format, Session};
use crate::config::Duty;
use crate::id::HarnessId;
use crate::run::Incident;
use crate::store::{Backlog, Presence, Scope};

#[derive(Serialize)]
struct Status<'a> {
    daemons: Vec<Presence>,
    nats_version: String,
    agents: Vec<AgentStatus<'a>>,
    outbox: Backlog,
    dead_letters: usize,
    incidents: Vec<Incident>,
}

#[derive(Serialize)]
struct AgentStatus<'a> {
    name: &'a str,
    /// The one that a daemon last started with.
    harness: Option<HarnessId>,
    /// Why, if it is.
    paused: Option<String>,
    #[serde(flatten)]
    queue: Backlog,
}

pub async fn status(Session { config, store, terminal }: &Session, format: Format) -> anyhow::Result<()> {
    let mut agents = Vec::new();
    for name in config.agents.keys() {
        let queue = store.inbox_queue(&Scope::Agent(name.clone())).backlog().await?;
        agents.push(AgentStatus {
            name,
            paused: store.health(name).await?.paused,
            harness: store.current_harness(name).await?,
            queue,
        });
    }
    let status = Status {
        daemons: store.daemons().await?,
        nats_version: store.server_version(),
        agents,
        outbox: store.outbox_queue().backlog().await?,
        dead_letters: store.dead_letters().await?.len(),
        incidents: store.incidents().await?.1.open.into_values().collect(),
    };
    if format.json {
        return Ok(terminal.json(&status)?);
    }

    if status.daemons.is_empty() {
        terminal.say("daemon        not running; start it with `ratchetd serve`");
    }
    for Presence { version, pid, listen, role, problems, .. } in &status.daemons {
        let state = if problems.is_empty() { "ready" } else { "NOT READY" };
        let role = match role {
            Duty::All => "",
            Duty::Intake => ", intake only",
            Duty::Worker => ", worker only",
        };
        terminal.say(format!("daemon        {state}: version {version}, process {pid}, on {listen}{role}"));
        problems.iter().for_each(|problem| terminal.say(format!("              {problem}")));
    }
    for Incident { since, text, .. } in &status.incidents {
        terminal.say(format!("ALERT         since {}: {text}", since.format("%F %T UTC")));
    }
    let kind = if config.settings.nats.url.is_some() { "shared" } else { "private" };
    terminal.say(format!("store         {kind} nats-server {}", status.nats_version));
    terminal.say(format!("replies       {} to deliver", status.outbox.waiting + status.outbox.in_hand));
    let hint = if status.dead_letters > 0 { "; see `ratchetd dlq list`" } else { "" };
    terminal.say(format!("dead letters  {}{hint}\n", status.dead_letters));
    let row = |agent: &AgentStatus<'_>| {
        let harness = agent.harness.as_ref().map_or_else(|| "-".to_owned(), ToString::to_string);
        [agent.name.to_owned(), agent.queue.waiting.to_string(), agent.queue.in_hand.to_string(), harness]
    };
    terminal.table(["AGENT", "WAITING", "IN HAND", "HARNESS"], status.agents.iter().map(row));
    for (name, cause) in status.agents.iter().filter_map(|agent| Some((agent.name, agent.paused.as_ref()?))) {
        terminal.say(format!(
            "\n{name} is PAUSED, because {cause}. Once that is cured: ratchetd agents resume {name}"
        ));
    }
    Ok(())
}
