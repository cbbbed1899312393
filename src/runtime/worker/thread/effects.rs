//! Does what a stored record calls for. This is the only way in which a run changes anything outside its journal,
//! apart from its commands, its pushes and the count of what it has spent.
//!
//! The next worker to open the thread does it all again, in case the writer died first. So every step is safe to
//! repeat.

use futures_util::future::try_join_all;
use ratchetd_core::id::{RunId, ThreadKey};
use ratchetd_core::run::{Effect, Fact, OwnPull, Record, Repeat};

use crate::store::{Error, Store, Timer};

/// An ending's outline is filed last, so it is the receipt for all the rest.
pub(super) async fn is_carried_out(
    store: &Store,
    thread: &ThreadKey,
    record: &Record,
) -> Result<bool, Error> {
    match &record.outline {
        Some(outline) if !record.effects.is_empty() => {
            store.run_index().contains(thread, outline).await
        }
        _ => Ok(false),
    }
}

/// Applies a stored record's effects, and sends its messages.
pub(super) async fn carry_out(
    store: &Store,
    thread: &ThreadKey,
    record: &Record,
) -> Result<(), Error> {
    // These come before the reply, so that anyone who reacts to it finds them done.
    for effect in &record.effects {
        apply(store, &thread.agent, effect).await?;
    }
    update_dead_letters(store, record).await?;
    update_questions(store, record).await?;
    try_join_all(
        record
            .messages
            .iter()
            .map(|message| store.outbox().enqueue(message)),
    )
    .await?;
    if let Some(outline) = &record.outline {
        store.run_index().add(thread, outline).await?;
    }
    Ok(())
}

pub async fn update_dead_letters(store: &Store, record: &Record) -> Result<(), Error> {
    if let Some(letter) = &record.dead_letter {
        store.dead_letters().add(letter).await?;
    }
    if let Some(id) = &record.cleared_letter {
        store.dead_letters().clear(id).await?;
    }
    Ok(())
}

async fn update_questions(store: &Store, record: &Record) -> Result<(), Error> {
    if let Some(question) = &record.new_question {
        store.questions().add(question).await?;
    }
    for entry in &record.entries {
        if let Fact::Answered { answer } = &entry.fact {
            store.questions().remove(&answer.question).await?;
        }
    }
    Ok(())
}

/// Makes sure that a worker comes back to a thread that still has work. `sequence` is that of `record`.
pub(super) async fn schedule_wake(
    store: &Store,
    thread: &ThreadKey,
    sequence: u64,
    record: &Record,
) -> Result<(), Error> {
    // A restored journal uses its last sequences again, so a sequence alone does not name a record.
    let name = format!("{sequence}-{}", record.writer);
    if let Some(due) = record.head.wake_at {
        let timer = Timer {
            due,
            record: name.clone(),
        };
        store.timers().set(thread, &timer).await?;
    }
    if record.head.needs_wake() {
        store.inbox().wake(thread, &name).await?;
    }
    Ok(())
}

pub async fn apply(store: &Store, agent: &str, effect: &Effect) -> Result<(), Error> {
    match effect {
        Effect::SaveNotes { owner, notes } => store.memory().save_notes(agent, owner, notes).await,
        Effect::Remember(write) => store.memory().remember_unless_replaced(write).await,
        Effect::UpdateHealth(sample) => {
            let (before, after) = store
                .agents()
                .update_health(agent, |health| health.after(sample))
                .await?;
            if before.paused.is_none()
                && let Some(cause) = after.paused
            {
                tracing::error!(
                    agent,
                    cause,
                    "the agent is paused, after five permanent failures in a row"
                );
            }
            Ok(())
        }
        Effect::NoteSuccess { schedule, due } => {
            store
                .schedules()
                .record_success(agent, schedule, *due)
                .await
        }
        Effect::WatchPull(pull) => store.own_pulls().add(pull).await,
        Effect::NotePush {
            repo,
            number,
            head,
            at,
        } => {
            let note = |pull: &mut OwnPull| {
                if pull.changed_at <= *at {
                    pull.note_head(head, *at);
                }
            };
            store.own_pulls().update(repo, *number, note).await?;
            Ok(())
        }
        Effect::Learn { run, errors } => store.agents().learn(agent, run, errors).await,
        // Each of these two writes before it looks for the other's write, so at least one sees the other.
        Effect::AwaitAnswer { first, repeat } => {
            store.duplicates().add(first, repeat).await?;
            if has_given_up(store, first).await? {
                store.signals().send(&repeat.thread, &repeat.resume).await?;
            }
            Ok(())
        }
        Effect::ResumeRepeats { of } => {
            for Repeat { thread, resume } in store.duplicates().of_run(of).await? {
                store.signals().send(&thread, &resume).await?;
            }
            Ok(())
        }
    }
}

/// Whether the run has ended without an answer.
async fn has_given_up(store: &Store, run: &RunId) -> Result<bool, Error> {
    let Some(request) = store.inbox().find(run).await? else {
        return Ok(false);
    };
    let run = store.journal().load_run(request.value, 0).await?;
    Ok(run.ending.is_some() && !run.has_answered())
}
