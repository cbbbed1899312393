//! What people do to runs: list, show, cancel and retry them.

mod schedules;
pub mod spend;
mod summary;
pub mod trace;

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
pub use schedules::{ScheduleSummary, Scheduled};
pub use summary::{Detail, LetterSummary, Summary};

use crate::event::{Signal, SignalKind};
use crate::id::RunId;
use crate::message::Outgoing;
use crate::redact::Redactor;
use crate::run::{Casualty, DeadLetter, Run, Status};
use crate::store::{Error, Store, Stored};

const POLL: Duration = Duration::from_millis(50);
const CACHED_JOURNALS: usize = 256;

/// A run that is followed as its journal grows.
pub struct Watched {
    pub run: Run,
    /// The request's sequence in the inbox.
    request: u64,
    read_up_to: u64,
    /// How many entries `follow` has shown.
    shown: usize,
    pub messages: Vec<Outgoing>,
}

impl Watched {
    pub async fn find(store: &Store, id: &str) -> anyhow::Result<Self> {
        let missing = || format!("there is no run {id:?}; `ratchetd runs list` shows the IDs");
        let stored = store.find_request(&RunId::parse(id).with_context(missing)?).await?;
        let Stored { sequence, value } = stored.with_context(missing)?;
        let last = store.last_record(&value.thread.key()).await?;
        ensure!(
            last.is_none_or(|last| last.value.head.swept < sequence),
            "run {id} is older than retention.runs, and has been removed"
        );
        let mut watched =
            Self { run: Run::new(value), request: sequence, read_up_to: 0, shown: 0, messages: Vec::new() };
        watched.refresh(store).await?;
        Ok(watched)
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
            self.messages.extend(value.message.filter(|message| message.run == id));
            self.read_up_to = sequence;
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
            (self.shown..recorded)
                .flat_map(|index| trace::lines(&self.run, index, redactor))
                .for_each(&mut show);
            self.shown = recorded;
            if self.run.ending.is_some() {
                return Ok(());
            }
            self.until(store, |run| run.entries.len() > recorded).await?;
        }
    }

    /// Stores the signal. A worker applies it.
    pub async fn signal(&self, store: &Store, kind: SignalKind, by: String) -> anyhow::Result<()> {
        let Run { id, generation, ending, request, .. } = &self.run;
        match (kind, self.run.status()) {
            (SignalKind::Cancel, status) if ending.is_some() => {
                bail!("run {id} has already ended, as {status}")
            }
            (SignalKind::Retry, status) if status != Status::Dead => {
                bail!("run {id} is {status}, and only a dead run can be retried")
            }
            (SignalKind::Cancel | SignalKind::Retry, _) => {}
        }
        let signal = Signal { run: id.clone(), request: self.request, generation: *generation, kind, by };
        Ok(store.signal(&request.thread.key(), &signal).await?)
    }
}

/// The newest runs, newest first.
pub async fn list(store: &Store, limit: usize) -> Result<Vec<Summary>, Error> {
    let mut summaries = Vec::new();
    let collect = async |run: Run| {
        summaries.extend((limit > 0).then(|| Summary::of(&run)));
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

/// By its own ID, or by its run's.
pub async fn find_dead_letter(store: &Store, id: &str) -> anyhow::Result<DeadLetter> {
    let mut letters = store.dead_letters().await?.into_iter();
    let found =
        letters.find(|letter| letter.id == id.trim() || Some(&letter.run) == RunId::parse(id).as_ref());
    found.with_context(|| format!("there is no dead letter {id:?}; `ratchetd dlq list` shows the IDs"))
}

/// Queues a reply that could not be delivered again, under a key of its own. False if the letter is a run's.
pub async fn resend(store: &Store, letter: &DeadLetter) -> Result<bool, Error> {
    let Casualty::Message(message) = &letter.casualty else { return Ok(false) };
    store.enqueue(&Outgoing { key: message.key.again(), after: None, ..message.clone() }).await?;
    store.clear_dead_letter(&letter.id).await.map(|()| true)
}
