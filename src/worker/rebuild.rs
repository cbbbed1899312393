//! Writes again what the store has lost, where another stream still tells what it was.

use chrono::Utc;

use super::effects;
use super::repair::Repair;
use crate::event::Timestamp;
use crate::fault::Diagnosis;
use crate::id::{MessageKey, ThreadKey};
use crate::message::Progress;
use crate::run::{Casualty, DeadLetter, Effect, Memory, Record};
use crate::store::{Error, Store, Stored};

/// The message may have been posted, so the sender looks for it first.
fn in_doubt() -> Progress {
    Progress::Failed {
        cause: "the store lost its receipt".to_owned(),
        may_have_arrived: true,
    }
}

impl Repair<'_> {
    /// Everything that a thread's `records` call for in a damaged stream.
    pub(super) async fn rebuild(
        &self,
        thread: &ThreadKey,
        records: &[Stored<Record>],
    ) -> Result<(), Error> {
        let (store, damage) = (self.store, self.damage);
        let mut time = Utc::now() - self.retention;
        for Stored { value: record, .. } in records {
            time = record.entries.first().map_or(time, |entry| entry.at);
            if damage.touches("OUTBOX") {
                for message in &record.messages {
                    store
                        .replace_lost_receipt(&message.key, in_doubt(), time)
                        .await?;
                    store.enqueue(message).await?;
                }
            }
            if damage.touches("DLQ") {
                effects::update_letters(store, record).await?;
            }
            if let Some(outline) = record.outline.as_ref().filter(|_| damage.touches("RUNS")) {
                store.file_outline(thread, outline).await?;
            }
            if let Some(asking) = record.asking.as_ref().filter(|_| damage.touches("STATE")) {
                store.list_question(asking).await?;
            }
            if let Some(Casualty::Run { request, .. }) =
                record.dead_letter.as_ref().map(|it| &it.casualty)
                && damage.touches("EVENTS")
            {
                store.submit(request).await?;
            }
            for effect in &record.effects {
                if self.needs_repeating(effect).await? {
                    effects::apply(store, &thread.agent, effect).await?;
                }
            }
        }
        Ok(())
    }

    async fn needs_repeating(&self, effect: &Effect) -> Result<bool, Error> {
        Ok(match effect {
            Effect::SaveNotes { .. } | Effect::NoteSuccess { .. } | Effect::AwaitAnswer { .. } => {
                self.damage.touches("STATE")
            }
            Effect::ResumeRepeats { .. } => self.damage.touches("SIGNALS"),
            Effect::Remember(write) => {
                self.damage.touches("MEMORY") && self.is_latest(write).await?
            }
            // Both only guess at the future, and would count an old ending as a new one.
            Effect::UpdateHealth(_) | Effect::Learn { .. } => false,
        })
    }

    /// Past retention, whatever replaced the write may have been swept away.
    async fn is_latest(&self, write: &Memory) -> Result<bool, Error> {
        let others = self
            .store
            .memories(Some((&write.agent, &write.scope)))
            .await?;
        let is_later = |other: &Memory| other.is_of_entry(write) && other.at >= write.at;
        Ok(self.is_retained(write.at) && !others.iter().any(is_later))
    }

    pub(super) fn is_retained(&self, time: Timestamp) -> bool {
        time + self.retention > Utc::now()
    }

    /// The receipts of queued messages, and the letters of those that were given up.
    pub(super) async fn rebuild_outbox(&self) -> Result<(), Error> {
        let store = self.store;
        for (message, queued_at) in store.messages().await? {
            let receipt = store.receipt(&message.key).await?;
            match receipt.map(|receipt| receipt.value.state) {
                None if self.damage.touches("OUTBOX") => {
                    store
                        .replace_lost_receipt(&message.key, in_doubt(), queued_at)
                        .await?
                }
                Some(Progress::Dead) if self.damage.touches("DLQ") => {
                    let diagnosis = Diagnosis {
                        cause:
                            "the reply could not be delivered, and the store has lost the reason"
                                .to_owned(),
                        cure: "Retry it.".to_owned(),
                    };
                    store
                        .bury(&DeadLetter::of_message(&message, diagnosis, queued_at))
                        .await?;
                }
                _ => {}
            }
            if let Some(earlier) = &message.after {
                give_up_if_lost(store, &message.thread.key(), earlier).await?;
            }
        }
        Ok(())
    }
}

/// A message that is gone from both its journal and the outbox must not hold up those that follow it.
pub(super) async fn give_up_if_lost(
    store: &Store,
    thread: &ThreadKey,
    key: &MessageKey,
) -> Result<(), Error> {
    if store.is_queued(thread, key).await? {
        return Ok(());
    }
    store
        .replace_lost_receipt(key, Progress::Sent, Utc::now())
        .await
}
