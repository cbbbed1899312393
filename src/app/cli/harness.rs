//! The `harness` commands, which show an agent's versions, and undo or save its promotions.

use ratchetd_core::text::join;
use ratchetd_core::trial::stats::Estimate;

use super::format::Format;
use super::session::{Session, SessionCommand};
use crate::improve::review;
use crate::improve::versions::{self, Logged};
use crate::runtime::ops::index::Index;
use crate::runtime::worker::AgentVersions;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the versions that an agent has run with, oldest first, and how each did
    Log {
        agent: String,
        #[command(flatten)]
        format: Format,
    },
    /// Show what differs between two versions. `eval --help` says how to name a version
    Diff {
        agent: String,
        #[arg(default_value = "previous")]
        from: String,
        #[arg(default_value = versions::CURRENT)]
        to: String,
    },
    /// Undo a promotion, on every daemon, from the next run on
    Rollback {
        agent: String,
        /// Its proposal's ID, or the start of it [default: the agent's newest promotion]
        proposal: Option<String>,
    },
    /// Write the agent's promotions into its folder. Where a person has edited the same lines, the person's edit is kept
    Save { agent: String },
}

impl SessionCommand for Command {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let store = &session.store;
        let terminal = &session.terminal;
        let agent_versions = AgentVersions::read(&session.config, store).await?;
        match self {
            Self::Log { agent, format } => {
                print_log(session, &agent, format).await?;
                for warning in &agent_versions.displaced {
                    terminal.warn(warning);
                }
            }
            Self::Diff { agent, from, to } => {
                let from = versions::resolve(&agent_versions, store, &agent, &from, false).await?;
                let to = versions::resolve(&agent_versions, store, &agent, &to, false).await?;
                terminal.print_verbatim(&versions::diff(&from, &to));
            }
            Self::Rollback { agent, proposal } => {
                let operator = session.operator();
                let done = review::roll_back_agent(&operator, &agent, proposal.as_deref()).await?;
                terminal.print(done.message);
            }
            Self::Save { agent } => save(session, &agent).await?,
        }
        Ok(())
    }
}

async fn print_log(session: &Session, agent: &str, format: Format) -> anyhow::Result<()> {
    let index = Index::of(&session.store).await?;
    let log = versions::log(&session.store, &index, &session.config.agent(agent)?.name).await?;
    let if_empty = format!("No daemon has run {agent} yet.");
    let heading = [
        "HARNESS",
        "SINCE (UTC)",
        "CAUSE",
        "RUNS",
        "PASS RATE",
        "COST PER RUN",
    ];
    format.print_list(&session.terminal, &log, &if_empty, heading, row)
}

async fn save(session: &Session, agent: &str) -> anyhow::Result<()> {
    let files = versions::save(&session.operator(), agent).await?;
    let message = if files.is_empty() {
        format!("The folder already has everything that {agent} runs with.")
    } else {
        let files = join(&files, ", ");
        format!("Wrote {files}. Commit it, and then: ratchetd reload")
    };
    session.terminal.print(message);
    Ok(())
}

fn row(Logged { version, live }: &Logged) -> [String; 6] {
    let mut cause = version.cause.clone();
    if let Some(proposal) = &version.proposal {
        cause += &format!(" of {proposal:.8}");
    }
    if let Some(by) = &version.by {
        cause += &format!(" by {by}");
    }
    let pass_rate = match live.runs {
        0 => "-".to_owned(),
        runs => Estimate::rate(live.passed, runs).in_percent(),
    };
    let cost_per_run = match live.cost_usd {
        _ if live.runs == 0 => "-".to_owned(),
        Some(usd) => format!("${:.4}", usd / live.runs as f64),
        None => format!("{} tokens", live.tokens / live.runs as u64),
    };
    [
        version.harness.to_string(),
        version.at.format("%F %R").to_string(),
        cause,
        live.runs.to_string(),
        pass_rate,
        cost_per_run,
    ]
}
