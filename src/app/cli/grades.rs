//! `grades`

use ratchetd_core::text::name_of;

use super::{Format, Session};
use crate::runtime::ops::grades::{self, Tally};

pub async fn grades(
    Session {
        store, terminal, ..
    }: &Session,
    agent: Option<&str>,
    format: Format,
) -> anyhow::Result<()> {
    let heading = ["AGENT", "CRITERION", "CATEGORY", "PASSED", "PEOPLE AGREED"];
    format.list(
        terminal,
        &grades::gather(store, agent).await?,
        "Nothing has been graded.",
        heading,
        row,
    )
}

fn row(tally: &Tally) -> [String; 5] {
    let share = |part: u64, whole: u64| {
        (100 * part)
            .checked_div(whole)
            .map_or("-".to_owned(), |percent| {
                format!("{part} of {whole} ({percent}%)")
            })
    };
    let category = tally
        .category
        .map_or("-".to_owned(), |category| name_of(&category));
    [
        tally.agent.clone(),
        tally.criterion.clone(),
        category,
        share(tally.passed, tally.graded),
        share(tally.people_agreed, tally.seen_by_people),
    ]
}
