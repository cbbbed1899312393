//! Goes through the stored runs, newest first, with no index.

use std::collections::HashMap;
use std::ops::ControlFlow;

use futures_util::TryStreamExt;
use ratchetd_core::event::Request;
use ratchetd_core::id::{RunId, ThreadKey};
use ratchetd_core::run::{Outline, Record, Run};

use super::Summary;
use super::row::{Lookup, Row};
use crate::store::{Error, Store, Stored};

const MAX_CACHED_THREADS: usize = 256;

/// Returns up to `limit` runs that are not trials.
pub async fn list(store: &Store, limit: usize) -> Result<Vec<Summary>, Error> {
    let mut requests = std::pin::pin!(store.inbox().newest_first().await?);
    let mut threads = Threads::default();
    let mut summaries = Vec::new();
    while summaries.len() < limit
        && let Some(request) = requests.try_next().await?
    {
        if request.value.is_trial() {
            continue;
        }
        let outline = threads.outline(store, &request.value).await?;
        match Row::look_up(store, &request, outline, false).await? {
            Lookup::Found(row) => summaries.push(row.summary),
            Lookup::Removed => {}
            Lookup::NeedsJournal => {
                let run = threads.run(store, request).await?;
                summaries.extend(run.as_ref().map(Summary::of));
            }
        }
    }
    Ok(summaries)
}

/// Calls `visit` with each run until it breaks. This reads every journal.
pub async fn for_each_run(
    store: &Store,
    mut visit: impl AsyncFnMut(Run) -> Result<ControlFlow<()>, Error>,
) -> Result<(), Error> {
    let mut requests = std::pin::pin!(store.inbox().newest_first().await?);
    let mut threads = Threads::default();
    while let Some(request) = requests.try_next().await? {
        if let Some(run) = threads.run(store, request).await?
            && visit(run).await?.is_break()
        {
            break;
        }
    }
    Ok(())
}

/// Returns the agent and the present outline, with details but no text, of each run that `is_wanted`. That is given
/// the run's agent, and its outline if it has ended.
///
/// The journal is read only for a run that has not ended, or whose outline is an earlier release's and has no details.
pub(super) async fn detailed_outlines(
    store: &Store,
    is_wanted: impl Fn(&str, Option<&Outline>) -> bool,
) -> Result<Vec<(String, Outline)>, Error> {
    let (stored, _) = store.run_index().scan(None, 0, without_text).await?;
    let (listings, _) = store.inbox().listings(0).await?;
    let mut latest = latest_by_run(stored.into_iter().map(|stored| stored.value));
    let mut threads = Threads::default();
    let mut outlines = Vec::new();
    for Stored { sequence, value } in listings.into_iter().rev() {
        let agent = value.thread.agent;
        let outline = latest.remove(&value.run);
        let ending = outline.filter(|outline| outline.status.is_ending());
        if !is_wanted(&agent, ending.as_ref()) {
            continue;
        }
        if let Some(ending) = ending.filter(|ending| ending.details.is_some()) {
            outlines.push((agent, ending));
        } else if let Some(value) = store.inbox().at(sequence).await?
            && let Some(run) = threads.run(store, Stored { sequence, value }).await?
        {
            outlines.push((agent, without_text(Outline::of(&run))));
        }
    }
    Ok(outlines)
}

fn without_text(mut outline: Outline) -> Outline {
    if let Some(details) = &mut outline.details {
        details.text = None;
    }
    outline
}

fn latest_by_run(outlines: impl IntoIterator<Item = Outline>) -> HashMap<RunId, Outline> {
    let mut latest = HashMap::<RunId, Outline>::new();
    for outline in outlines {
        let known = latest.get(&outline.run);
        if known.is_none_or(|known| outline.replaces(known)) {
            latest.insert(outline.run.clone(), outline);
        }
    }
    latest
}

/// What was read lately of some threads, so that one with many runs is not read again for each.
#[derive(Default)]
struct Threads {
    outlines: HashMap<ThreadKey, HashMap<RunId, Outline>>,
    journals: HashMap<ThreadKey, Vec<Stored<Record>>>,
}

impl Threads {
    /// Takes the latest outline of the run of `request`.
    async fn outline(
        &mut self,
        store: &Store,
        request: &Request,
    ) -> Result<Option<Outline>, Error> {
        let thread = request.thread.key();
        if !self.outlines.contains_key(&thread) {
            if self.outlines.len() >= MAX_CACHED_THREADS {
                self.outlines.clear();
            }
            let outlines = store.run_index().of_thread(&thread).await?;
            self.outlines
                .insert(thread.clone(), latest_by_run(outlines));
        }
        let outlines = self.outlines.get_mut(&thread);
        Ok(outlines.and_then(|outlines| outlines.remove(&request.run_id())))
    }

    /// Rebuilds the run of `request` from its journal, unless retention has removed it.
    async fn run(&mut self, store: &Store, request: Stored<Request>) -> Result<Option<Run>, Error> {
        let thread = request.value.thread.key();
        if !self.journals.contains_key(&thread) {
            if self.journals.len() >= MAX_CACHED_THREADS {
                self.journals.clear();
            }
            let records = store.journal().records(&thread, 0).await?;
            self.journals.insert(thread.clone(), records);
        }
        let records = &self.journals[&thread];
        let is_swept = records
            .last()
            .is_some_and(|last| request.sequence <= last.value.head.swept);
        if is_swept {
            return Ok(None);
        }
        let entries = records.iter().flat_map(|record| &record.value.entries);
        Ok(Some(Run::fold(request.value, entries)?))
    }
}
