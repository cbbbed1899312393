//! Reads the stored runs one by one, with no index.

use std::collections::HashMap;
use std::ops::ControlFlow;

use futures_util::TryStreamExt;
use ratchetd_core::run::Run;

use super::Summary;
use crate::store::{Error, Store};

const MAX_CACHED_JOURNALS: usize = 256;

/// Returns up to `limit` runs that are not trials, newest first.
pub async fn list(store: &Store, limit: usize) -> Result<Vec<Summary>, Error> {
    let mut summaries = Vec::new();
    let collect = async |run: Run| {
        if summaries.len() < limit && !run.request.is_trial() {
            summaries.push(Summary::of(&run));
        }
        if summaries.len() == limit {
            return Ok(ControlFlow::Break(()));
        }
        Ok(ControlFlow::Continue(()))
    };
    for_each_run(store, collect).await?;
    Ok(summaries)
}

/// Calls `visit` with each run, newest first, until it breaks.
pub async fn for_each_run(
    store: &Store,
    mut visit: impl AsyncFnMut(Run) -> Result<ControlFlow<()>, Error>,
) -> Result<(), Error> {
    let mut requests = std::pin::pin!(store.inbox().newest_first().await?);
    let mut journals = HashMap::new();
    while let Some(request) = requests.try_next().await? {
        if journals.len() > MAX_CACHED_JOURNALS {
            journals.clear();
        }
        let thread = request.value.thread.key();
        if !journals.contains_key(&thread) {
            let records = store.journal().records(&thread, 0).await?;
            journals.insert(thread.clone(), records);
        }
        let records = &journals[&thread];
        let is_swept = records
            .last()
            .is_some_and(|last| request.sequence <= last.value.head.swept);
        if is_swept {
            continue;
        }
        let entries = records.iter().flat_map(|record| &record.value.entries);
        let run = Run::fold(request.value, entries)?;
        if visit(run).await?.is_break() {
            break;
        }
    }
    Ok(())
}
