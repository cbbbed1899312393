//! The `agents` commands, which list, pause and resume agents.

use super::format::{Format, or_dash};
use super::session::{Session, SessionCommand};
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
    /// Resume an agent that was paused, by a person or after five permanent failures in a row
    Resume { agent: String },
}

impl SessionCommand for Command {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let terminal = &session.terminal;
        match self {
            Self::List { format } => {
                let daemons = session.store.daemons().list().await?;
                let agents = AgentStatus::all(&session.config, &session.store, &daemons).await?;
                if format.json {
                    terminal.print_json_lines(&agents)?;
                } else {
                    print_table(terminal, &agents);
                }
            }
            Self::Pause { agent } => {
                terminal.print(session.operator().pause(&agent).await?.message)
            }
            Self::Resume { agent } => {
                terminal.print(session.operator().resume(&agent).await?.message)
            }
        }
        Ok(())
    }
}

pub fn print_table(terminal: &Terminal, agents: &[AgentStatus]) {
    let heading = ["AGENT", "STATE", "WAITING", "IN PROGRESS", "HARNESS"];
    terminal.print_table(heading, agents.iter().map(row));
    for agent in agents {
        if let Some(cause) = &agent.paused {
            let name = &agent.name;
            terminal.print(format!(
                "\n{name} is PAUSED, because {cause}. To lift that: ratchetd agents resume {name}"
            ));
        }
    }
}

fn row(agent: &AgentStatus) -> [String; 5] {
    let state = if agent.paused.is_some() {
        "paused"
    } else if agent.shadow {
        "shadow"
    } else {
        "live"
    };
    [
        agent.name.clone(),
        state.to_owned(),
        agent.queue.waiting.to_string(),
        agent.queue.unacknowledged.to_string(),
        or_dash(agent.harness.as_ref()),
    ]
}
