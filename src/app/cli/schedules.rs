//! `schedules list|fire`

use ratchetd_core::text::join;

use super::{Format, Session};
use crate::runtime::ops::ScheduleSummary;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each schedule's last result and its next three instants
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Run a schedule now, as well as at its own times
    Fire {
        /// As `<agent>/<name>`, or either alone if that is clear
        schedule: String,
    },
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
                let summaries = ScheduleSummary::all(config, store).await?;
                let none = "There are no schedules. An agent gets one with [[on.schedule]].";
                format.list(
                    terminal,
                    &summaries,
                    none,
                    ["SCHEDULE", "RULE", "LAST", "NEXT"],
                    row,
                )?;
            }
            Self::Fire { schedule } => {
                terminal.say(session.operator().fire(&schedule, None).await?.message)
            }
        }
        Ok(())
    }
}

fn row(
    ScheduleSummary {
        id,
        rule,
        last,
        next,
    }: &ScheduleSummary,
) -> [String; 4] {
    let last = last.as_ref().map_or_else(
        || "-".to_owned(),
        |last| format!("{} at {}", last.result, last.due.format("%F %T")),
    );
    [
        id.clone(),
        rule.clone(),
        last,
        join(next.iter().map(|due| due.format("%a %F %T")), ", "),
    ]
}
