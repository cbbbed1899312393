//! The `schedules` commands, which list schedules and fire one by hand.

use ratchetd_core::text::join;

use super::format::Format;
use super::session::{Session, SessionCommand};
use crate::runtime::ops::ScheduleSummary;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each schedule's last result and the next three times that it is due
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Run a schedule now, as well as at its own times
    Fire {
        /// `<agent>/<name>`, or either part alone if only one schedule matches it
        schedule: String,
    },
}

impl SessionCommand for Command {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let terminal = &session.terminal;
        match self {
            Self::List { format } => {
                let summaries = ScheduleSummary::all(&session.config, &session.store).await?;
                let if_empty = "There are no schedules. An agent gets one with [[on.schedule]].";
                let heading = ["SCHEDULE", "RULE", "LAST", "NEXT"];
                format.print_list(terminal, &summaries, if_empty, heading, row)?;
            }
            Self::Fire { schedule } => {
                let done = session.operator().fire(&schedule, None).await?;
                terminal.print(done.message);
            }
        }
        Ok(())
    }
}

fn row(schedule: &ScheduleSummary) -> [String; 4] {
    let last = match &schedule.last {
        Some(last) => format!("{} at {}", last.result, last.due.format("%F %T")),
        None => "-".to_owned(),
    };
    let next = schedule.next.iter().map(|due| due.format("%a %F %T"));
    let next = match schedule.paused {
        Some(_) => format!("paused; due {}", join(next, ", ")),
        None => join(next, ", "),
    };
    [schedule.id.clone(), schedule.rule.clone(), last, next]
}
