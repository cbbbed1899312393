//! Follows the endings of an agent's live runs, and makes cases of them.

use std::collections::VecDeque;

use ratchetd_core::run::{Outline, Status};

use crate::config::{AddCases, Agent};
use crate::improve::cases;
use crate::runtime::ops::WatchedRun;
use crate::store::{Error, Store, Stored};

const MAX_REMEMBERED: usize = 5_000;

/// An agent's latest endings that say something about its quality.
#[derive(Default)]
pub struct RecentEndings {
    outlines: VecDeque<Stored<Outline>>,
    /// The sequence up to which the index of runs has been read.
    read_to: u64,
}

impl RecentEndings {
    pub async fn catch_up(&mut self, store: &Store, agent: &str) -> Result<(), Error> {
        let (mut new, read_to) = store.run_index().list(Some(agent), self.read_to).await?;
        new.retain(|outline| outline.value.has_passed().is_some());
        self.outlines.extend(new);
        let excess = self.outlines.len().saturating_sub(MAX_REMEMBERED);
        self.outlines.drain(..excess);
        self.read_to = read_to;
        Ok(())
    }

    pub fn oldest_first(&self) -> impl DoubleEndedIterator<Item = &Outline> {
        self.outlines.iter().map(|stored| &stored.value)
    }

    /// Adds the newest runs that the agent's `add_cases` asks for, until there are as many cases as a trial can use.
    pub async fn add_cases(&mut self, store: &Store, agent: &Agent) -> anyhow::Result<()> {
        let Agent { name, improve, .. } = agent;
        if improve.add_cases == AddCases::None {
            return Ok(());
        }
        self.catch_up(store, name).await?;
        let cursor = store.cases().cursor(name).await?;
        let max_stored = usize::from(improve.max_cases) * 3 / 2;
        let wanted: Vec<_> = self
            .outlines
            .iter()
            .rev()
            .filter(|outline| outline.sequence > cursor)
            .filter(|outline| improve.add_cases == AddCases::All || is_failure(&outline.value))
            .take(max_stored)
            .collect();
        let Some(newest) = wanted.first() else {
            return Ok(());
        };
        let room = max_stored.saturating_sub(store.cases().list(name).await?.len());
        for outline in wanted.iter().take(room) {
            match add_case(store, &outline.value).await {
                Ok(()) => {}
                Err(error) if error.is::<Error>() => return Err(error),
                // This run cannot be a case.
                Err(error) => tracing::info!("{error:#}"),
            }
        }
        store.cases().advance_cursor(name, newest.sequence).await?;
        Ok(())
    }
}

async fn add_case(store: &Store, outline: &Outline) -> anyhow::Result<()> {
    let found = WatchedRun::find(store, outline.run.as_str()).await?;
    cases::add(store, &found.run).await?;
    Ok(())
}

/// Whether the run did not pass at its first attempt.
pub fn is_failure(outline: &Outline) -> bool {
    outline.status != Status::Passed || outline.attempts > 1
}
