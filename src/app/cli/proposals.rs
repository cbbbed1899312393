//! `proposals list|show|accept|reject`

use ratchetd_core::text::name_of;
use ratchetd_core::trial::{Proposal, State};

use super::{Format, Session};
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
    /// Have every daemon use it from the next run on
    Accept { id: String },
    /// Refuse it. The next proposer is told, with the note
    Reject {
        id: String,
        #[arg(long, short, default_value = "", hide_default_value = true)]
        note: String,
    },
}

impl Command {
    pub async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let Session {
            config,
            store,
            terminal,
        } = session;
        let edition = AgentVersions::read(config, store).await?;
        match self {
            Self::List { agent, format } => {
                let mut proposals = review::list(&edition, store).await?;
                proposals
                    .retain(|proposal| agent.as_ref().is_none_or(|agent| *agent == proposal.agent));
                let none = "There are no proposals. `ratchetd improve <agent>` looks for one.";
                format.list(
                    terminal,
                    &proposals,
                    none,
                    ["ID", "AGENT", "STATE", "FINDING", "TRIAL"],
                    row,
                )?;
            }
            Self::Show {
                id,
                format: Format { json: true },
            } => terminal.json(&review::find(&edition, store, &id).await?)?,
            Self::Show { id, .. } => show(terminal, &review::find(&edition, store, &id).await?),
            Self::Accept { id } => {
                terminal.say(review::accept(&session.operator(), &id).await?.message)
            }
            Self::Reject { id, note } => terminal.say(
                review::reject(&session.operator(), &id, note)
                    .await?
                    .message,
            ),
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

pub fn show(terminal: &Terminal, proposal: &Proposal) {
    let Proposal {
        id,
        agent,
        pull_request,
        ..
    } = proposal;
    terminal.answer(&format!(
        "Proposal {id}, for {agent}, is {}.\n\n{}",
        state(proposal),
        describe(proposal)
    ));
    pull_request
        .iter()
        .for_each(|url| terminal.say(format!("\nPull request: {url}")));
    if proposal.state == State::Open {
        terminal.say(format!("\nTo use it: ratchetd proposals accept {id}"));
    }
}
