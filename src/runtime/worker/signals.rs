//! Applies signals: by the thread's holder if it has one, and otherwise straight from the signal queue.

use std::sync::Arc;

use chrono::Utc;
use ratchetd_core::event::{Signal, SignalKind};
use ratchetd_core::id::{RunId, ThreadKey};
use ratchetd_core::run::{Run, RunRef, Status, Stop};

use super::{Thread, Worker};
use crate::store::{Delivery, Disposition, Error, Store, Stored};

/// Keeps at a signal until the journal shows it applied, so a lost nudge only delays it.
pub(super) async fn handle(
    worker: Arc<Worker>,
    delivery: Arc<Delivery>,
) -> Result<Disposition, Error> {
    if delivery.is_order() {
        return worker.obey(&delivery).await;
    }
    let store = &worker.store;
    let mut thread = Thread::open(store, delivery.thread.clone()).await?;
    if thread.head.signals >= delivery.sequence {
        return Ok(Disposition::Done);
    }
    // A holder that does not listen has died or has handed back. If not, its next append fails, as after any takeover.
    if thread.head.holder.is_some() && store.nudge(&thread.key).await? {
        return Ok(delivery.not_yet());
    }
    match apply(&mut thread, None).await {
        Err(Error::Conflict) => Ok(delivery.not_yet()),
        applied => applied.map(|_| Disposition::Done),
    }
}

/// For a command that found no daemon to apply its signal.
pub async fn apply_as_sole_worker(store: &Store, thread: ThreadKey) -> Result<(), Error> {
    if store.nudge(&thread).await? {
        return Ok(());
    }
    apply(&mut Thread::open(store, thread).await?, None)
        .await
        .map(drop)
}

/// Applies the signals that wait. One that cancels `live`, the run in the caller's hands, is returned for the
/// caller to end it with.
pub(super) async fn apply(
    thread: &mut Thread<'_>,
    live: Option<(&RunId, u32)>,
) -> Result<Option<Stop>, Error> {
    while let Some(Stored {
        sequence,
        value: signal,
    }) = thread
        .store
        .next_signal(&thread.key, thread.head.signals)
        .await?
    {
        thread.head.signals = sequence;
        match (live.filter(|(id, _)| **id == signal.run), &signal.kind) {
            (_, SignalKind::Answer(answer)) => {
                thread.head.take_answer(answer, Utc::now());
                thread.commit().await?;
            }
            (Some((_, generation)), SignalKind::Cancel | SignalKind::Withdraw)
                if signal.generation == generation =>
            {
                thread.is_hushed = signal.kind == SignalKind::Withdraw;
                return Ok(Some(Stop::Cancelled { by: signal.by }));
            }
            (Some(_), _) => thread.commit().await?,
            (None, _) => Box::pin(apply_to_stored_run(thread, signal)).await?,
        }
    }
    Ok(None)
}

async fn apply_to_stored_run(thread: &mut Thread<'_>, signal: Signal) -> Result<(), Error> {
    if signal.request <= thread.head.swept
        || thread.store.request_at(signal.request).await?.is_none()
    {
        return thread.commit().await;
    }
    let at = RunRef {
        id: signal.run,
        request: signal.request,
        after: 0,
    };
    let mut run: Run = thread.load(&at).await?;
    let stop = run.ending.as_ref().map(|ending| &ending.stop);
    let is_repeat = matches!(stop, Some(Stop::Repeat { .. }));
    match signal.kind {
        _ if signal.generation != run.generation => thread.commit().await,
        // Another run has read it already, so it is too late to say that it was cancelled.
        _ if thread.head.is_merged(&at) => thread.commit().await,
        SignalKind::Cancel | SignalKind::Withdraw if run.ending.is_none() => {
            thread.is_hushed = signal.kind == SignalKind::Withdraw;
            thread.head.reopened.retain(|reopened| reopened.id != at.id);
            if at.request > thread.head.cursor {
                thread.head.withdrawn.push(at.request);
            }
            thread
                .end(&mut run, Stop::Cancelled { by: signal.by })
                .await
        }
        SignalKind::Retry if run.status() == Status::Dead || is_repeat => {
            thread.reopen(&mut run, at, signal.by).await
        }
        SignalKind::Cancel | SignalKind::Withdraw | SignalKind::Retry | SignalKind::Answer(_) => {
            thread.commit().await
        }
    }
}
