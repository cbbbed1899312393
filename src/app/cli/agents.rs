//! `agents list|pause|resume`

use super::{Format, Session};
use crate::app::terminal::Terminal;
use crate::runtime::ops::AgentStatus;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each agent's state and queue
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Hold an agent's new requests back. None is lost
    Pause { agent: String },
    /// Lift a pause, whether a person or five permanent failures in a row put it there
    Resume { agent: String },
}

impl Command {
    pub async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let Session {
            config,
            store,
            terminal,
        } = session;
        match self {
            Self::List { format } => {
                match (
                    format.json,
                    AgentStatus::all(config, store, &store.daemons().list().await?).await?,
                ) {
                    (true, agents) => agents.iter().try_for_each(|agent| terminal.json(agent))?,
                    (false, agents) => table(terminal, &agents),
                }
            }
            Self::Pause { agent } => terminal.say(session.operator().pause(&agent).await?.message),
            Self::Resume { agent } => {
                terminal.say(session.operator().resume(&agent).await?.message)
            }
        }
        Ok(())
    }
}

pub fn table(terminal: &Terminal, agents: &[AgentStatus]) {
    let row = |AgentStatus {
                   name,
                   harness,
                   paused,
                   shadow,
                   queue,
               }: &AgentStatus| {
        let state = if paused.is_some() {
            "paused"
        } else if *shadow {
            "shadow"
        } else {
            "live"
        };
        let harness = harness
            .as_ref()
            .map_or_else(|| "-".to_owned(), ToString::to_string);
        [
            name.clone(),
            state.to_owned(),
            queue.waiting.to_string(),
            queue.unacknowledged.to_string(),
            harness,
        ]
    };
    terminal.table(
        ["AGENT", "STATE", "WAITING", "IN HAND", "HARNESS"],
        agents.iter().map(row),
    );
    for (name, cause) in agents
        .iter()
        .filter_map(|agent| Some((&agent.name, agent.paused.as_ref()?)))
    {
        terminal.say(format!(
            "\n{name} is PAUSED, because {cause}. To lift that: ratchetd agents resume {name}"
        ));
    }
}
