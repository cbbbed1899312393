//! Applies signals: by the thread's holder if it has one, and otherwise straight from the signal queue.

use std::sync::Arc;

use chrono::Utc;
use ratchetd_core::event::{Signal, SignalKind};
use ratchetd_core::id::ThreadKey;
use ratchetd_core::run::{Run, RunRef, SignalEffect, Stop};

use super::Worker;
use super::thread::Thread;
use crate::store::{Delivery, Disposition, Error, Store};

/// Has a signal redelivered until the journal shows it applied, so a lost nudge only delays it.
pub(super) async fn handle(
    worker: Arc<Worker>,
    delivery: Arc<Delivery>,
) -> Result<Disposition, Error> {
    if delivery.is_command() {
        return worker.handle_command(&delivery).await;
    }
    let store = &worker.store;
    let mut thread = Thread::open(store, delivery.thread.clone()).await?;
    if thread.head.signals >= delivery.sequence {
        return Ok(Disposition::Done);
    }
    // A holder that does not listen has died or has handed the run back. If it is still alive, its next append fails,
    // as after any takeover.
    if thread.head.holder.is_some() && store.signals().nudge(&thread.key).await? {
        return Ok(delivery.not_yet());
    }
    match apply(&mut thread, None).await {
        Err(Error::Conflict) => Ok(delivery.not_yet()),
        Err(error) => Err(error),
        Ok(_) => Ok(Disposition::Done),
    }
}

/// Applies a thread's signals for a command that found no daemon to do it.
pub async fn apply_as_sole_worker(store: &Store, thread: ThreadKey) -> Result<(), Error> {
    if store.signals().nudge(&thread).await? {
        return Ok(());
    }
    let mut thread = Thread::open(store, thread).await?;
    apply(&mut thread, None).await?;
    Ok(())
}

/// Applies the signals that wait. If one cancels `live`, the run in the caller's hands, this returns the stop that
/// the caller must end it with.
pub(super) async fn apply(
    thread: &mut Thread<'_>,
    live: Option<&Run>,
) -> Result<Option<Stop>, Error> {
    let store = thread.store;
    while let Some(stored) = store
        .signals()
        .next(&thread.key, thread.head.signals)
        .await?
    {
        thread.head.signals = stored.sequence;
        let signal = stored.value;
        match (&signal.kind, live) {
            (SignalKind::Answer(answer), _) => {
                thread.head.take_answer(answer, Utc::now());
                thread.commit().await?;
            }
            (_, Some(run)) if signal.cancels(run) => return Ok(Some(cancel(thread, signal))),
            (_, Some(run)) if signal.run == run.id => thread.commit().await?,
            _ => Box::pin(apply_to_stored_run(thread, signal)).await?,
        }
    }
    Ok(None)
}

/// A signal that does nothing is committed too, so that the journal shows it applied.
async fn apply_to_stored_run(thread: &mut Thread<'_>, signal: Signal) -> Result<(), Error> {
    let is_gone = signal.request <= thread.head.swept
        || thread.store.inbox().at(signal.request).await?.is_none();
    if is_gone {
        return thread.commit().await;
    }
    let at = RunRef {
        id: signal.run.clone(),
        request: signal.request,
        after: 0,
    };
    let mut run = thread.load(&at).await?;
    match thread.head.effect_of(&signal, &run, &at) {
        SignalEffect::Ignore => thread.commit().await,
        SignalEffect::Cancel => {
            thread.head.dequeue(&at);
            let stop = cancel(thread, signal);
            thread.end(&mut run, stop).await
        }
        SignalEffect::Reopen => thread.reopen(&mut run, at, signal.by).await,
    }
}

/// Returns the stop for a cancel. If the request was withdrawn, the thread is not told of the ending.
fn cancel(thread: &mut Thread<'_>, signal: Signal) -> Stop {
    thread.is_next_ending_silent = signal.kind == SignalKind::Withdraw;
    Stop::Cancelled { by: signal.by }
}
