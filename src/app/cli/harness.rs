//! `harness log|diff|rollback|save`

use ratchetd_core::text::join;
use ratchetd_core::trial::stats::Estimate;

use super::{Format, Session};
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
    /// Show what differs between two versions, as `eval --help` names them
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
    /// Write the agent's promotions into its folder. Where a person has edited the same lines, theirs stay
    Save { agent: String },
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
            Self::Log { agent, format } => {
                let log =
                    versions::log(store, &Index::of(store).await?, &config.agent(&agent)?.name)
                        .await?;
                let heading = [
                    "HARNESS",
                    "SINCE (UTC)",
                    "CAUSE",
                    "RUNS",
                    "PASS RATE",
                    "COST A RUN",
                ];
                format.list(
                    terminal,
                    &log,
                    &format!("No daemon has run {agent} yet."),
                    heading,
                    row,
                )?;
                edition
                    .displaced
                    .iter()
                    .for_each(|warning| terminal.warn(warning));
            }
            Self::Diff { agent, from, to } => {
                let resolve = async |version: &str| {
                    versions::resolve(&edition, store, &agent, version, false).await
                };
                terminal.patch(&versions::diff(
                    &resolve(&from).await?,
                    &resolve(&to).await?,
                ));
            }
            Self::Rollback { agent, proposal } => terminal.say(
                review::roll_back_agent(&session.operator(), &agent, proposal.as_deref())
                    .await?
                    .message,
            ),
            Self::Save { agent } => match versions::save(&session.operator(), &agent)
                .await?
                .as_slice()
            {
                [] => terminal.say(format!("The folder has all that {agent} runs with.")),
                files => terminal.say(format!(
                    "Wrote {}. Commit it, and then: ratchetd reload",
                    join(files, ", ")
                )),
            },
        }
        Ok(())
    }
}

fn row(Logged { version, live }: &Logged) -> [String; 6] {
    let cause = [
        Some(version.cause.clone()),
        version.proposal.as_ref().map(|id| format!("of {id:.8}")),
        version.by.as_ref().map(|by| format!("by {by}")),
    ];
    let runs = live.runs.max(1);
    let cost = live
        .cost_usd
        .map_or(format!("{} tokens", live.tokens / runs as u64), |usd| {
            format!("${:.4}", usd / runs as f64)
        });
    let [rate, cost] = [Estimate::rate(live.passed, live.runs).in_percent(), cost]
        .map(|it| if live.runs > 0 { it } else { "-".to_owned() });
    [
        version.harness.to_string(),
        version.at.format("%F %R").to_string(),
        join(cause.into_iter().flatten(), " "),
        live.runs.to_string(),
        rate,
        cost,
    ]
}
