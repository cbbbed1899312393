//! Writes again what the store has lost, where another stream still tells what it was.

use std::collections::BTreeSet;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Diagnosis;
use ratchetd_core::id::{MessageKey, RunId, ThreadKey};
use ratchetd_core::message::DeliveryState;
use ratchetd_core::run::{DeadItem, DeadLetter, Effect, Record};

use super::effects;
use super::repair::Repair;
use crate::store::{Error, Store, Stored};

/// The message may have been posted, so the sender looks for it first.
fn in_doubt() -> DeliveryState {
    DeliveryState::Failed {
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
        let store = self.store;
        let mut time = Utc::now() - self.retention;
        for Stored { value: record, .. } in records {
            time = record.entries.first().map_or(time, |entry| entry.at);
            if self.touches("OUTBOX") {
                for message in &record.messages {
                    store
                        .outbox()
                        .replace_lost_receipt(&message.key, in_doubt(), time)
                        .await?;
                    store.outbox().enqueue(message).await?;
                }
            }
            if self.touches("DLQ") {
                effects::update_letters(store, record).await?;
            }
            if let Some(outline) = record.outline.as_ref().filter(|_| self.touches("RUNS")) {
                store.run_index().add(thread, outline).await?;
            }
            if let Some(asking) = record
                .new_question
                .as_ref()
                .filter(|_| self.touches("STATE"))
            {
                store.questions().add(asking).await?;
            }
            for effect in &record.effects {
                if self.needs_repeating(effect) {
                    effects::apply(store, &thread.agent, effect).await?;
                }
            }
        }
        Ok(())
    }

    /// A dead letter holds its run's request, so that need not be found elsewhere.
    pub(super) async fn resubmit_dead_requests(
        &self,
        records: &[Stored<Record>],
        lost: &BTreeSet<RunId>,
    ) -> Result<(), Error> {
        let letters = records
            .iter()
            .filter_map(|it| it.value.dead_letter.as_ref());
        for letter in letters.filter(|letter| lost.contains(&letter.run)) {
            if let DeadItem::Run { request, .. } = &letter.item {
                self.store.inbox().submit(request).await?;
            }
        }
        Ok(())
    }

    fn needs_repeating(&self, effect: &Effect) -> bool {
        match effect {
            Effect::SaveNotes { .. } | Effect::NoteSuccess { .. } | Effect::AwaitAnswer { .. } => {
                self.touches("STATE")
            }
            Effect::ResumeRepeats { .. } => self.touches("SIGNALS"),
            // Past retention, whatever replaced the write may have been swept away.
            Effect::Remember(write) => self.touches("MEMORY") && self.is_retained(write.at),
            // These remember only the latest endings, and would count an old one as new.
            Effect::UpdateHealth(_) | Effect::Learn { .. } => false,
        }
    }

    pub(super) fn is_retained(&self, time: Timestamp) -> bool {
        time + self.retention > Utc::now()
    }

    /// The receipts of queued messages, and the letters of those that were given up.
    pub(super) async fn rebuild_outbox(&self) -> Result<(), Error> {
        let store = self.store;
        for (message, queued_at) in store.outbox().messages(None).await? {
            let receipt = store.outbox().receipt(&message.key).await?;
            match receipt.map(|receipt| receipt.value.state) {
                None if self.touches("OUTBOX") => {
                    store
                        .outbox()
                        .replace_lost_receipt(&message.key, in_doubt(), queued_at)
                        .await?
                }
                Some(DeliveryState::Dead) if self.touches("DLQ") => {
                    let diagnosis = Diagnosis {
                        cause:
                            "the reply could not be delivered, and the store has lost the reason"
                                .to_owned(),
                        cure: "Retry it.".to_owned(),
                    };
                    store
                        .dead_letters()
                        .add(&DeadLetter::of_message(&message, diagnosis, queued_at))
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
    if store.outbox().contains(thread, key).await? {
        return Ok(());
    }
    store
        .outbox()
        .replace_lost_receipt(key, DeliveryState::Sent, Utc::now())
        .await
}
