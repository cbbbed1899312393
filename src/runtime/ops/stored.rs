//! Goes through the stored runs, with no index.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::ops::ControlFlow;

use futures_util::TryStreamExt;
use ratchetd_core::run::Run;

use super::Summary;
use crate::store::{Error, Store, Stored};

const CACHED_JOURNALS: usize = 256;

/// The newest runs, newest first.
pub async fn list(store: &Store, limit: usize) -> Result<Vec<Summary>, Error> {
    let mut summaries = Vec::new();
    let collect = async |run: Run| {
        summaries.extend((limit > 0 && !run.request.is_trial()).then(|| Summary::of(&run)));
        Ok(if summaries.len() < limit {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        })
    };
    each_run(store, collect).await.map(|()| summaries)
}

/// Newest first.
pub async fn each_run(
    store: &Store,
    mut visit: impl AsyncFnMut(Run) -> Result<ControlFlow<()>, Error>,
) -> Result<(), Error> {
    let mut requests = std::pin::pin!(store.inbox().newest_first().await?);
    let mut journals = HashMap::new();
    while let Some(Stored {
        sequence,
        value: request,
    }) = requests.try_next().await?
    {
        if journals.len() > CACHED_JOURNALS {
            journals.clear();
        }
        let records = match journals.entry(request.thread.key()) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(unknown) => {
                let records = store.journal().records(unknown.key(), 0).await?;
                unknown.insert(records)
            }
        };
        if records
            .last()
            .is_none_or(|last| last.value.head.swept < sequence)
        {
            let run = Run::fold(
                request,
                records.iter().flat_map(|record| &record.value.entries),
            )?;
            if visit(run).await?.is_break() {
                break;
            }
        }
    }
    Ok(())
}
