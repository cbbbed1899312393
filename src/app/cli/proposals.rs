//! The `proposals` commands, which show and decide proposed changes to agents.

use ratchetd_core::text::name_of;
use ratchetd_core::trial::{Proposal, State};

use super::format::Format;
use super::session::{Session, SessionCommand};
use crate::app::terminal::Terminal;
use crate::improve::{describe, review};
use crate::runtime::worker::AgentVersions;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List proposals, oldest first
    List {
        #[arg(long)]
        agent: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Show the finding, the evidence, the diff and the trial
    Show {
        /// Its ID, or the start of it
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Accept a proposal. Every daemon uses it from the next run on
    Accept { id: String },
    /// Reject a proposal. The model that writes the next one is told, and sees the note
    Reject {
        id: String,
        #[arg(long, short, default_value = "", hide_default_value = true)]
        note: String,
    },
}

impl SessionCommand for Command {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let store = &session.store;
        let terminal = &session.terminal;
        let agent_versions = AgentVersions::read(&session.config, store).await?;
        match self {
            Self::List { agent, format } => {
                let mut proposals = review::list(&agent_versions, store).await?;
                if let Some(agent) = agent {
                    proposals.retain(|proposal| proposal.agent == agent);
                }
                let if_empty = "There are no proposals. `ratchetd improve <agent>` looks for one.";
                let heading = ["ID", "AGENT", "STATE", "FINDING", "TRIAL"];
                format.print_list(terminal, &proposals, if_empty, heading, row)?;
            }
            Self::Show { id, format } => {
                let proposal = review::find(&agent_versions, store, &id).await?;
                if format.json {
                    terminal.print_json(&proposal)?;
                } else {
                    print(terminal, &proposal);
                }
            }
            Self::Accept { id } => {
                let done = review::accept(&session.operator(), &id).await?;
                terminal.print(done.message);
            }
            Self::Reject { id, note } => {
                let done = review::reject(&session.operator(), &id, note).await?;
                terminal.print(done.message);
            }
        }
        Ok(())
    }
}

fn state(proposal: &Proposal) -> String {
    name_of(&proposal.state).replace('_', " ")
}

fn row(proposal: &Proposal) -> [String; 5] {
    [
        proposal.id.clone(),
        proposal.agent.clone(),
        state(proposal),
        proposal.finding.name(),
        proposal.trial.summary(),
    ]
}

pub fn print(terminal: &Terminal, proposal: &Proposal) {
    let Proposal { id, agent, .. } = proposal;
    terminal.print_answer(&format!(
        "Proposal {id}, for {agent}, is {}.\n\n{}",
        state(proposal),
        describe(proposal)
    ));
    if let Some(url) = &proposal.pull_request {
        terminal.print(format!("\nPull request: {url}"));
    }
    if proposal.state == State::Open {
        terminal.print(format!("\nTo use it: ratchetd proposals accept {id}"));
    }
}
