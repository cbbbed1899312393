//! Every stored run in a few bytes of memory, for lists, filters and totals. It catches up when it is asked.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, ensure};
use chrono::NaiveDate;
use futures_util::{StreamExt, stream};
use ratchetd_core::conversation::add_costs;
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::{HarnessId, RunId, TRIAL};
use ratchetd_core::run::{Outline, Status};
use serde::Serialize;

use super::{Filter, Summary};
use crate::store::{Error, Listing, Store, Stored};

const LOADED_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Index {
    /// By the request's sequence.
    runs: BTreeMap<u64, Indexed>,
    sequences: HashMap<RunId, u64>,
    requests_read: u64,
    outlines_read: u64,
}

struct Indexed {
    listing: Listing,
    outline: Option<Outline>,
}

impl Indexed {
    fn ending(&self) -> Option<&Outline> {
        self.outline
            .as_ref()
            .filter(|outline| outline.status.is_ending())
    }
}

/// An ending that is new to the index.
pub struct Ended<'a> {
    pub sequence: u64,
    pub listing: &'a Listing,
    pub outline: &'a Outline,
    /// What a run that was retried had used before.
    pub earlier: Option<&'a Outline>,
}

#[derive(Serialize)]
pub struct Page {
    pub runs: Vec<Summary>,
    /// The `before` of the next page.
    pub next: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct DayTotals {
    day: NaiveDate,
    agent: String,
    runs: u64,
    statuses: BTreeMap<Status, u64>,
    attempts: usize,
    tokens: u64,
    cost_usd: Option<f64>,
}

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
        index.catch_up(store, |_| {}).await.map(|()| index)
    }

    pub async fn catch_up(
        &mut self,
        store: &Store,
        mut note: impl FnMut(Ended<'_>),
    ) -> Result<(), Error> {
        // In this order, each outline's request is among the listings.
        let (outlines, outlines_read) = store.run_index().list(None, self.outlines_read).await?;
        let (listings, requests_read) = store.inbox().listings(self.requests_read).await?;
        (self.outlines_read, self.requests_read) = (outlines_read, requests_read);
        for Stored {
            sequence,
            value: listing,
        } in listings
        {
            self.sequences.insert(listing.run.clone(), sequence);
            self.runs.insert(
                sequence,
                Indexed {
                    listing,
                    outline: None,
                },
            );
        }
        for Stored {
            sequence,
            value: outline,
        } in outlines
        {
            let Some(known) = self
                .sequences
                .get(&outline.run)
                .and_then(|at| self.runs.get_mut(at))
            else {
                continue;
            };
            if outline.status.is_ending() {
                note(Ended {
                    sequence,
                    listing: &known.listing,
                    outline: &outline,
                    earlier: known.outline.as_ref(),
                });
            }
            known.outline = Some(outline);
        }
        Ok(())
    }

    /// Whether over half of it has been swept from the store.
    pub async fn is_mostly_gone(&self, store: &Store) -> Result<bool, Error> {
        Ok(self.runs.len() as u64 > 2 * store.inbox().message_count().await?)
    }

    /// The requests that `filter` may want, newest first. Only its journal tells how an unended run stands.
    pub fn candidates(&self, filter: &Filter, before: Option<u64>) -> impl Iterator<Item = u64> {
        let thread = filter.thread_key();
        let is_wanted = move |run: &Indexed| {
            let Listing {
                thread: its_thread,
                at,
                ..
            } = &run.listing;
            filter
                .agent
                .as_ref()
                .map_or(!its_thread.agent.ends_with(TRIAL), |agent| {
                    *agent == its_thread.agent
                })
                && thread.as_ref().is_none_or(|thread| thread == its_thread)
                && filter.covers(*at)
                && filter.status.is_none_or(|status| {
                    run.ending()
                        .map_or(!status.is_ending(), |it| it.status == status)
                })
        };
        self.runs
            .range(..before.unwrap_or(u64::MAX))
            .rev()
            .filter(move |(_, run)| is_wanted(run))
            .map(|(at, _)| *at)
    }

    /// By its ID, or by as much of it as no other run shares.
    pub fn sequence_of(&self, id: &str) -> anyhow::Result<u64> {
        let start = id.trim().to_ascii_lowercase();
        ensure!(
            !start.is_empty(),
            "the run's ID is empty; `ratchetd runs list` shows the IDs"
        );
        if let Some(sequence) = RunId::parse(&start).and_then(|id| self.sequences.get(&id)) {
            return Ok(*sequence);
        }
        let found = super::by_start(&self.sequences, id, |(id, _)| id.to_string())?;
        found
            .map(|(_, sequence)| *sequence)
            .with_context(|| super::Missing::run(id))
    }

    fn live(&self) -> impl Iterator<Item = &Indexed> {
        self.runs
            .values()
            .filter(|run| !run.listing.thread.agent.ends_with(TRIAL))
    }

    /// Of the runs that passed or fell short, for each of `agent`'s harnesses.
    pub fn by_harness(&self, agent: &str) -> HashMap<&HarnessId, LiveTotals> {
        let mut all = HashMap::<_, LiveTotals>::new();
        for outline in self
            .live()
            .filter(|run| run.listing.thread.agent == agent)
            .filter_map(Indexed::ending)
        {
            let Some((harness, has_passed)) = outline.harness.as_ref().zip(outline.has_passed())
            else {
                continue;
            };
            let totals = all.entry(harness).or_default();
            (totals.runs, totals.passed) =
                (totals.runs + 1, totals.passed + usize::from(has_passed));
            (totals.attempts, totals.tokens) = (
                totals.attempts + outline.attempts,
                totals.tokens.saturating_add(outline.tokens),
            );
            totals.cost_usd = add_costs(totals.cost_usd, outline.cost_usd);
        }
        all
    }

    /// Of the runs that ended on each day, for each agent.
    pub fn days(&self, since: Timestamp) -> Vec<DayTotals> {
        let mut days = BTreeMap::<_, DayTotals>::new();
        for run in self.live() {
            let Some(outline) = run.ending().filter(|outline| outline.at >= since) else {
                continue;
            };
            let (day, agent) = (outline.at.date_naive(), &run.listing.thread.agent);
            let totals = days.entry((day, agent)).or_insert_with(|| DayTotals {
                day,
                agent: agent.clone(),
                ..Default::default()
            });
            totals.runs += 1;
            *totals.statuses.entry(outline.status).or_default() += 1;
            totals.attempts += outline.attempts;
            totals.tokens = totals.tokens.saturating_add(outline.tokens);
            totals.cost_usd = add_costs(totals.cost_usd, outline.cost_usd);
        }
        days.into_values().collect()
    }
}

/// Loads `candidates` until `limit` of them suit `filter`.
pub async fn page(
    store: &Store,
    candidates: Vec<u64>,
    filter: &Filter,
    limit: usize,
) -> Result<Page, Error> {
    let last = candidates.last().copied();
    let mut loaded = stream::iter(candidates)
        .map(|at| filter.load(store, at))
        .buffered(LOADED_AT_ONCE);
    let mut page = Page {
        runs: Vec::new(),
        next: None,
    };
    while page.runs.len() < limit
        && let Some(watched) = loaded.next().await
    {
        if let Some(watched) = watched? {
            page.runs.push(Summary::of(&watched.run));
            page.next =
                Some(watched.request).filter(|at| page.runs.len() == limit && Some(*at) != last);
        }
    }
    Ok(page)
}
