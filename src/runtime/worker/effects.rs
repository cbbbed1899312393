//! Does what a stored record calls for. This is the only way in which a run changes anything outside its journal,
//! apart from its commands, its pushes and the count of what it has spent.
//!
//! Whoever opens the thread next does it all again, in case the writer died first. So every step is safe to repeat.

use futures_util::future::try_join_all;
use ratchetd_core::id::{RunId, ThreadKey};
use ratchetd_core::run::{Effect, Fact, Record, Repeat};

use super::Thread;
use crate::store::{Error, Store, Timer};

/// Returns once all that the thread's last record calls for has been done.
pub async fn finish_effects(store: &Store, thread: ThreadKey) -> Result<(), Error> {
    Thread::open(store, thread).await.map(drop)
}

/// An ending's outline is filed last, so it is the receipt for all the rest.
pub(super) async fn is_followed_through(
    store: &Store,
    thread: &ThreadKey,
    record: &Record,
) -> Result<bool, Error> {
    match record
        .outline
        .as_ref()
        .filter(|_| !record.effects.is_empty())
    {
        Some(outline) => store.has_outline(thread, outline).await,
        None => Ok(false),
    }
}

pub(super) async fn follow_through(
    store: &Store,
    thread: &ThreadKey,
    record: &Record,
) -> Result<(), Error> {
    // These come before the reply, so that whoever reacts to it finds them done.
    for effect in &record.effects {
        apply(store, &thread.agent, effect).await?;
    }
    update_letters(store, record).await?;
    update_questions(store, record).await?;
    try_join_all(record.messages.iter().map(|message| store.enqueue(message))).await?;
    if let Some(outline) = &record.outline {
        store.file_outline(thread, outline).await?;
    }
    Ok(())
}

pub(super) async fn update_letters(store: &Store, record: &Record) -> Result<(), Error> {
    if let Some(letter) = &record.dead_letter {
        store.bury(letter).await?;
    }
    if let Some(id) = &record.cleared_letter {
        store.clear_dead_letter(id).await?;
    }
    Ok(())
}

async fn update_questions(store: &Store, record: &Record) -> Result<(), Error> {
    if let Some(asking) = &record.asking {
        store.list_question(asking).await?;
    }
    for entry in &record.entries {
        if let Fact::Answered { answer } = &entry.fact {
            store.unlist_question(&answer.question).await?;
        }
    }
    Ok(())
}

/// Sees to it that a worker comes back to a thread that still has work. `sequence` is the record's.
pub(super) async fn schedule_wake(
    store: &Store,
    thread: &ThreadKey,
    sequence: u64,
    record: &Record,
) -> Result<(), Error> {
    // A restored journal uses its last sequences again, so a sequence alone does not name a record.
    let name = format!("{sequence}-{}", record.writer);
    if let Some(due) = record.head.wake_at {
        let record = name.clone();
        store.set_timer(thread, &Timer { due, record }).await?;
    }
    if record.head.needs_wake() {
        store.wake(thread, &name).await?;
    }
    Ok(())
}

pub(super) async fn apply(store: &Store, agent: &str, effect: &Effect) -> Result<(), Error> {
    match effect {
        Effect::SaveNotes { owner, notes } => store.save_notes(agent, owner, notes).await,
        Effect::Remember(write) => store.remember_unless_replaced(write).await,
        Effect::UpdateHealth(sample) => {
            let (before, after) = store.update_health(agent, |it| it.after(sample)).await?;
            if let (None, Some(cause)) = (before.paused, after.paused) {
                tracing::error!(
                    agent,
                    cause,
                    "the agent is paused, after five permanent failures in a row"
                );
            }
            Ok(())
        }
        Effect::NoteSuccess { schedule, due } => store.note_success(agent, schedule, *due).await,
        Effect::Learn { run, errors } => store.learn(agent, run, errors).await,
        // Each of these two writes before it looks for the other's write, so at least one sees the other.
        Effect::AwaitAnswer { first, repeat } => {
            store.add_repeat(first, repeat).await?;
            if has_given_up(store, first).await? {
                store.signal(&repeat.thread, &repeat.resume).await?;
            }
            Ok(())
        }
        Effect::ResumeRepeats { of } => {
            for Repeat { thread, resume } in store.repeats(of).await? {
                store.signal(&thread, &resume).await?;
            }
            Ok(())
        }
    }
}

async fn has_given_up(store: &Store, run: &RunId) -> Result<bool, Error> {
    let Some(request) = store.find_request(run).await? else {
        return Ok(false);
    };
    let run = store.load_run(request.value, 0).await?;
    Ok(run.ending.is_some() && !run.has_answered())
}
