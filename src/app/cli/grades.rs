//! The `grades` command, which shows how often each criterion passes.

use ratchetd_core::text::name_of;

use super::format::{Format, or_dash};
use super::session::{Session, SessionCommand};
use crate::runtime::ops::grades::{self, Tally};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl SessionCommand for Arguments {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let tallies = grades::gather(&session.store, self.agent.as_deref()).await?;
        let if_empty = "Nothing has been graded.";
        let heading = ["AGENT", "CRITERION", "CATEGORY", "PASSED", "PEOPLE AGREED"];
        self.format
            .print_list(&session.terminal, &tallies, if_empty, heading, row)
    }
}

fn row(tally: &Tally) -> [String; 5] {
    [
        tally.agent.clone(),
        tally.criterion.clone(),
        or_dash(tally.category.map(|category| name_of(&category))),
        or_dash(share(tally.passed, tally.graded)),
        or_dash(share(tally.people_agreed, tally.seen_by_people)),
    ]
}

fn share(part: u64, whole: u64) -> Option<String> {
    let percent = (100 * part).checked_div(whole)?;
    Some(format!("{part} of {whole} ({percent}%)"))
}
