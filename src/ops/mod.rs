//! What people do to runs: list, show, cancel and retry them.

mod actions;
pub mod approvals;
pub mod export;
mod filter;
pub mod grades;
pub mod index;
mod schedules;
pub mod spend;
mod status;
pub mod steps;
mod summary;
pub mod trace;

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::time::Duration;

pub use actions::{Done, Operator};
use anyhow::{Context, bail};
pub use filter::{Filter, parse_time};
use futures_util::TryStreamExt;
use index::Index;
pub use schedules::{ScheduleSummary, Scheduled};
pub use status::{AgentStatus, Overall};
pub use summary::{Detail, LetterSummary, Summary};

use crate::event::{Signal, SignalKind};
use crate::id::RunId;
use crate::message::{Outgoing, Purpose};
use crate::redact::Redactor;
use crate::run::{DeadLetter, Run, Status};
use crate::store::{Error, Store, Stored};

const POLL: Duration = Duration::from_millis(50);
const CACHED_JOURNALS: usize = 256;

/// What was asked for is not there.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(pub String);

impl Missing {
    fn run(id: &str) -> Self {
        Self(format!("there is no run {id:?}; `ratchetd runs list` shows the IDs"))
    }

    pub fn swept(id: &str) -> Self {
        Self(format!("run {id} is older than retention.runs, and has been removed"))
    }
}

/// A run that is followed as its journal grows.
pub struct Watched {
    pub run: Run,
    /// The request's sequence in the inbox.
    request: u64,
    read_up_to: u64,
    /// The thread's requests up to here have been removed.
    swept: u64,
    /// How many entries `follow` has shown.
    shown: usize,
    pub messages: Vec<Outgoing>,
}

impl Watched {
    /// By its ID, or by as much of it as no other run shares.
    pub async fn find(store: &Store, id: &str) -> anyhow::Result<Self> {
        let sequence = match RunId::parse(id) {
            Some(whole) => store.find_request(&whole).await?.with_context(|| Missing::run(id))?.sequence,
            None => Index::of(store).await?.sequence_of(id)?,
        };
        Self::at(store, sequence).await?.with_context(|| Missing::swept(id))
    }

    /// The run of the request at `sequence`, unless it has been swept away.
    pub async fn at(store: &Store, sequence: u64) -> Result<Option<Self>, Error> {
        let Some(request) = store.request_at(sequence).await? else { return Ok(None) };
        let run = Run::new(request);
        let mut watched =
            Self { run, request: sequence, read_up_to: 0, swept: 0, shown: 0, messages: Vec::new() };
        watched.refresh(store).await?;
        Ok((watched.swept < sequence).then_some(watched))
    }

    async fn refresh(&mut self, store: &Store) -> Result<(), Error> {
        let id = self.run.id.clone();
        for Stored { sequence, value } in
            store.records(&self.run.request.thread.key(), self.read_up_to).await?
        {
            value
                .entries
                .into_iter()
                .filter(|entry| entry.run == id)
                .try_for_each(|entry| self.run.apply(entry))?;
            let answers =
                value.messages.into_iter().filter(|message| matches!(message.purpose, Purpose::Answer(_)));
            self.messages.extend(answers.filter(|message| message.run == id));
            (self.read_up_to, self.swept) = (sequence, value.head.swept);
        }
        Ok(())
    }

    pub async fn until(&mut self, store: &Store, is_reached: impl Fn(&Run) -> bool) -> Result<(), Error> {
        while !is_reached(&self.run) {
            tokio::time::sleep(POLL).await;
            self.refresh(store).await?;
        }
        Ok(())
    }

    /// Shows each line of the trace as it is recorded, until the run has ended.
    pub async fn follow(
        &mut self,
        store: &Store,
        redactor: &Redactor,
        mut show: impl FnMut(String),
    ) -> Result<(), Error> {
        loop {
            let recorded = self.run.entries.len();
            self.run.entries[self.shown..]
                .iter()
                .flat_map(|entry| trace::lines(&self.run, entry, redactor))
                .for_each(&mut show);
            self.shown = recorded;
            if self.run.ending.is_some() {
                return Ok(());
            }
            self.until(store, |run| run.entries.len() > recorded).await?;
        }
    }

    /// Refuses one that would do nothing.
    fn signal(&self, kind: SignalKind, by: &str) -> anyhow::Result<Signal> {
        let Run { id, generation, ending, .. } = &self.run;
        match (&kind, self.run.status()) {
            (SignalKind::Cancel, status) if ending.is_some() => {
                bail!("run {id} has already ended, as {status}")
            }
            (SignalKind::Retry, status) if status != Status::Dead || self.run.request.is_trial() => {
                bail!("run {id} is {status}, and only a dead run can be retried")
            }
            _ => {}
        }
        Ok(Signal {
            run: id.clone(),
            request: self.request,
            generation: *generation,
            kind,
            by: by.to_owned(),
        })
    }
}

/// The newest runs, newest first.
pub async fn list(store: &Store, limit: usize) -> Result<Vec<Summary>, Error> {
    let mut summaries = Vec::new();
    let collect = async |run: Run| {
        summaries.extend((limit > 0 && !run.request.is_trial()).then(|| Summary::of(&run)));
        Ok(if summaries.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    };
    each_run(store, collect).await.map(|()| summaries)
}

/// Newest first.
pub async fn each_run(
    store: &Store,
    mut visit: impl AsyncFnMut(Run) -> Result<ControlFlow<()>, Error>,
) -> Result<(), Error> {
    let mut requests = std::pin::pin!(store.requests_newest_first().await?);
    let mut journals = HashMap::new();
    while let Some(Stored { sequence, value: request }) = requests.try_next().await? {
        if journals.len() > CACHED_JOURNALS {
            journals.clear();
        }
        let records = match journals.entry(request.thread.key()) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(unknown) => {
                let records = store.records(unknown.key(), 0).await?;
                unknown.insert(records)
            }
        };
        if records.last().is_none_or(|last| last.value.head.swept < sequence) {
            let run = Run::fold(request, records.iter().flat_map(|record| &record.value.entries))?;
            if visit(run).await?.is_break() {
                break;
            }
        }
    }
    Ok(())
}

/// The one whose ID is `typed`, or starts with it if no other's does.
pub fn by_start<T>(
    items: impl IntoIterator<Item = T>,
    typed: &str,
    id: impl Fn(&T) -> String,
) -> anyhow::Result<Option<T>> {
    let start = typed.trim().to_ascii_lowercase();
    let named = items.into_iter().map(|item| (id(&item), item));
    let mut found: BTreeMap<_, _> =
        named.filter(|(id, _)| !start.is_empty() && id.to_ascii_lowercase().starts_with(&start)).collect();
    if let Some(exact) = found.remove(&start) {
        return Ok(Some(exact));
    } else if let [first, second, ..] = Vec::from_iter(found.keys())[..] {
        bail!("{typed:?} starts several IDs, such as {first} and {second}; type more of it");
    }
    Ok(found.into_values().next())
}

/// By its own ID or its run's, or by as much of either as no other letter shares.
pub async fn find_dead_letter(store: &Store, id: &str) -> anyhow::Result<DeadLetter> {
    by_start(store.dead_letters().await?, id, |letter| letter.id.clone())?.with_context(|| {
        Missing(format!("there is no dead letter {id:?}; `ratchetd dlq list` shows the IDs"))
    })
}
