//! An index in memory of every stored run, for lists, filters and totals. It holds a few bytes for each run, and reads
//! the store only when it is told to catch up.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, ensure};
use ratchetd_core::conversation::add_costs;
use ratchetd_core::id::{HarnessId, RunId, TRIAL};
use ratchetd_core::run::{Outline, Status};
use serde::{Deserialize, Serialize};

use super::{Filter, Missing, WatchedRun};
use crate::store::{Error, Listing, Store, Stored};

#[derive(Default)]
pub struct Index {
    /// The key is the sequence of the run's request.
    runs: BTreeMap<u64, IndexedRun>,
    sequences: HashMap<RunId, u64>,
    /// The last sequence that was read from the inbox.
    requests_read: u64,
    /// The last sequence that was read from the outlines.
    outlines_read: u64,
}

struct IndexedRun {
    listing: Listing,
    outline: Option<Stored<Outline>>,
}

impl IndexedRun {
    fn ending(&self) -> Option<&Outline> {
        let outline = &self.outline.as_ref()?.value;
        outline.status.is_ending().then_some(outline)
    }

    fn is_trial(&self) -> bool {
        self.listing.thread.agent.ends_with(TRIAL)
    }

    fn matches_agent(&self, agent: Option<&str>) -> bool {
        match agent {
            Some(agent) => agent == self.listing.thread.agent,
            None => !self.is_trial(),
        }
    }

    /// Only its thread's journal tells the status of a run that has not ended.
    fn may_have_status(&self, status: Status) -> bool {
        match self.ending() {
            Some(ending) => ending.status == status,
            None => !status.is_ending(),
        }
    }
}

/// An ending that is new to the index.
pub struct Ended<'a> {
    pub sequence: u64,
    pub listing: &'a Listing,
    pub outline: &'a Outline,
    /// The run's previous outline. If the run was retried, this shows what it had used before.
    pub earlier: Option<&'a Outline>,
}

/// A run that may match a filter.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Candidate {
    /// The sequence of its request in the inbox.
    pub request: u64,
    /// The sequence of its latest outline.
    pub outline: Option<u64>,
}

/// The totals of the live runs, as opposed to trials, that used one harness.
#[derive(Clone, Copy, Default, Serialize)]
pub struct LiveTotals {
    pub runs: usize,
    pub passed: usize,
    pub attempts: usize,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
}

impl Index {
    pub async fn of(store: &Store) -> Result<Self, Error> {
        let mut index = Self::default();
        index.catch_up(store, |_| {}).await?;
        Ok(index)
    }

    /// Reads what has been stored since the last call, and calls `on_ended` for each ending among that.
    pub async fn catch_up(
        &mut self,
        store: &Store,
        mut on_ended: impl FnMut(Ended<'_>),
    ) -> Result<(), Error> {
        // The outlines are read first, so that the request of each is among the listings.
        let (outlines, outlines_read) = store.run_index().list(None, self.outlines_read).await?;
        let (listings, requests_read) = store.inbox().listings(self.requests_read).await?;
        self.outlines_read = outlines_read;
        self.requests_read = requests_read;
        for stored in listings {
            let listing = stored.value;
            // A request that the store lost, and that was found again, keeps its run's outline.
            let lost = self.sequences.insert(listing.run.clone(), stored.sequence);
            let outline = lost.and_then(|lost| self.runs.remove(&lost)?.outline);
            let run = IndexedRun { listing, outline };
            self.runs.insert(stored.sequence, run);
        }
        for stored in outlines {
            let outline = &stored.value;
            let request = self.sequences.get(&outline.run);
            let Some(known) = request.and_then(|request| self.runs.get_mut(request)) else {
                continue;
            };
            let earlier = known.outline.as_ref().map(|earlier| &earlier.value);
            if earlier.is_some_and(|earlier| !outline.replaces(earlier)) {
                continue;
            }
            if outline.status.is_ending() {
                on_ended(Ended {
                    sequence: stored.sequence,
                    listing: &known.listing,
                    outline,
                    earlier,
                });
            }
            known.outline = Some(stored);
        }
        Ok(())
    }

    /// Returns whether retention has removed over half of the indexed runs from the store.
    pub async fn is_mostly_stale(&self, store: &Store) -> Result<bool, Error> {
        Ok(self.runs.len() as u64 > 2 * store.inbox().message_count().await?)
    }

    /// Returns the runs that may match `filter`, newest first. It checks no words, and only the status of an ending.
    pub fn candidates(
        &self,
        filter: &Filter,
        before: Option<u64>,
    ) -> impl Iterator<Item = Candidate> {
        let thread = filter.thread_key();
        let is_wanted = move |run: &IndexedRun| {
            run.matches_agent(filter.agent.as_deref())
                && thread
                    .as_ref()
                    .is_none_or(|thread| *thread == run.listing.thread)
                && filter.covers(run.listing.at)
                && filter
                    .status
                    .is_none_or(|status| run.may_have_status(status))
        };
        self.runs
            .range(..before.unwrap_or(u64::MAX))
            .rev()
            .filter(move |(_, run)| is_wanted(run))
            .map(|(sequence, run)| Candidate {
                request: *sequence,
                outline: run.outline.as_ref().map(|outline| outline.sequence),
            })
    }

    /// Returns the sequence of the request of the run with this ID, or with this unique prefix.
    pub fn sequence_of(&self, id: &str) -> anyhow::Result<u64> {
        let prefix = id.trim().to_ascii_lowercase();
        ensure!(
            !prefix.is_empty(),
            "the run's ID is empty; `ratchetd runs list` shows the IDs"
        );
        if let Some(sequence) = RunId::parse(&prefix).and_then(|id| self.sequences.get(&id)) {
            return Ok(*sequence);
        }
        let found = super::find_by_prefix(&self.sequences, id, |(id, _)| id.to_string())?;
        found
            .map(|(_, sequence)| *sequence)
            .with_context(|| Missing::run(id))
    }

    fn live_runs(&self) -> impl Iterator<Item = &IndexedRun> {
        self.runs.values().filter(|run| !run.is_trial())
    }

    /// Returns every run that is not a trial, with its ending if it has ended.
    pub(super) fn live_endings(&self) -> impl Iterator<Item = (&Listing, Option<&Outline>)> {
        self.live_runs().map(|run| (&run.listing, run.ending()))
    }

    /// Returns the totals of the runs that passed or fell short, for each of `agent`'s harnesses.
    pub fn by_harness(&self, agent: &str) -> HashMap<&HarnessId, LiveTotals> {
        let mut by_harness = HashMap::<_, LiveTotals>::new();
        let endings = self
            .live_runs()
            .filter(|run| run.listing.thread.agent == agent)
            .filter_map(IndexedRun::ending);
        for outline in endings {
            let Some(harness) = &outline.harness else {
                continue;
            };
            let Some(has_passed) = outline.has_passed() else {
                continue;
            };
            let totals = by_harness.entry(harness).or_default();
            totals.runs += 1;
            totals.passed += usize::from(has_passed);
            totals.attempts += outline.attempts;
            totals.tokens = totals.tokens.saturating_add(outline.tokens);
            totals.cost_usd = add_costs(totals.cost_usd, outline.cost_usd);
        }
        by_harness
    }
}

impl WatchedRun {
    /// Finds a run by its ID, or by a unique prefix of that.
    pub async fn find(store: &Store, id: &str) -> anyhow::Result<Self> {
        let sequence = match RunId::parse(id) {
            Some(whole_id) => {
                let request = store.inbox().find(&whole_id).await?;
                request.with_context(|| Missing::run(id))?.sequence
            }
            None => Index::of(store).await?.sequence_of(id)?,
        };
        Self::at(store, sequence)
            .await?
            .with_context(|| Missing::swept(id))
    }
}
