//! `schedules list|fire`

use super::{Format, Session};
use crate::ops::ScheduleSummary;
use crate::text::join;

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
        let Session { config, store, terminal } = session;

        match self {
            Self::List { format } => {
                let summaries = ScheduleSummary::all(config, store).await?;
                match format.json {
                    true => summaries.iter().try_for_each(|summary| terminal.json(summary))?,
                    false => {
                        terminal.table(["SCHEDULE", "RULE", "LAST", "NEXT"], summaries.into_iter().map(row))
                    }
                }
            }
            Self::Fire { schedule } => terminal.say(session.operator().fire(&schedule).await?.message),
        }
        Ok(())
    }
}

fn row(ScheduleSummary { id, rule, last, next }: ScheduleSummary) -> [String; 4] {
    let last = last
        .map_or_else(|| "-".to_owned(), |last| format!("{} at {}", last.result, last.due.format("%F %T")));
    [id, rule, last, join(next.iter().map(|due| due.format("%a %F %T")), ", ")]
}
