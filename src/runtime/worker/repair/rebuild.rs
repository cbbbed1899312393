//! Writes again what the store has lost, where another stream still tells what it was.

use std::collections::BTreeSet;

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Diagnosis;
use ratchetd_core::id::{MessageKey, RunId, ThreadKey};
use ratchetd_core::message::DeliveryState;
use ratchetd_core::run::{DeadItem, DeadLetter, Effect, Record};

use super::Repair;
use crate::runtime::worker::thread::effects;
use crate::store::{Error, Stored};

impl Repair<'_> {
    /// Writes to the damaged streams everything that a thread's `records` call for.
    pub(super) async fn rebuild_from_journal(
        &self,
        thread: &ThreadKey,
        records: &[Stored<Record>],
    ) -> Result<(), Error> {
        let store = self.store;
        let mut written_at = Utc::now() - self.retention;
        for Stored { value: record, .. } in records {
            if let Some(entry) = record.entries.first() {
                written_at = entry.at;
            }
            if self.is_damaged("OUTBOX") {
                for message in &record.messages {
                    self.replace_lost_receipt(&message.key, written_at).await?;
                    store.outbox().enqueue(message).await?;
                }
            }
            if self.is_damaged("DLQ") {
                effects::update_dead_letters(store, record).await?;
            }
            if self.is_damaged("RUNS")
                && let Some(outline) = &record.outline
            {
                store.run_index().add(thread, outline).await?;
            }
            if self.is_damaged("STATE")
                && let Some(question) = &record.new_question
            {
                store.questions().add(question).await?;
            }
            for effect in &record.effects {
                if self.needs_repeating(effect) {
                    effects::apply(store, &thread.agent, effect).await?;
                }
            }
        }
        Ok(())
    }

    fn needs_repeating(&self, effect: &Effect) -> bool {
        match effect {
            Effect::SaveNotes { .. } | Effect::NoteSuccess { .. } | Effect::AwaitAnswer { .. } => {
                self.is_damaged("STATE")
            }
            Effect::ResumeRepeats { .. } => self.is_damaged("SIGNALS"),
            // Past retention, whatever replaced the write may have been swept away.
            Effect::Remember(write) => self.is_damaged("MEMORY") && self.is_retained(write.at),
            // These remember only the latest endings, and would count an old one as new.
            Effect::UpdateHealth(_) | Effect::Learn { .. } => false,
            // A pull request whose record is lost is forgotten, since somebody may have said to leave it alone.
            Effect::WatchPull(_) | Effect::NotePush { .. } => false,
        }
    }

    /// Submits again the requests of those `lost` runs that have a dead letter, which holds a copy of the request.
    pub(super) async fn resubmit_dead_requests(
        &self,
        records: &[Stored<Record>],
        lost: &BTreeSet<RunId>,
    ) -> Result<(), Error> {
        for record in records {
            if let Some(letter) = &record.value.dead_letter
                && lost.contains(&letter.run)
                && let DeadItem::Run { request, .. } = &letter.item
            {
                self.store.inbox().submit(request).await?;
            }
        }
        Ok(())
    }

    /// Restores the receipts of queued messages, and the dead letters of those that were given up.
    pub(super) async fn rebuild_outbox(&self) -> Result<(), Error> {
        let store = self.store;
        for (message, queued_at) in store.outbox().messages(None).await? {
            let receipt = store.outbox().receipt(&message.key).await?;
            match receipt.map(|receipt| receipt.value.state) {
                None if self.is_damaged("OUTBOX") => {
                    self.replace_lost_receipt(&message.key, queued_at).await?;
                }
                Some(DeliveryState::Dead) if self.is_damaged("DLQ") => {
                    let cause =
                        "the reply could not be delivered, and the store has lost the reason";
                    let diagnosis = Diagnosis {
                        cause: cause.to_owned(),
                        cure: "Retry it.".to_owned(),
                    };
                    let letter = DeadLetter::of_message(&message, diagnosis, queued_at);
                    store.dead_letters().add(&letter).await?;
                }
                Some(_) | None => {}
            }
            if let Some(earlier) = &message.after {
                self.give_up_if_lost(&message.thread.key(), earlier).await?;
            }
        }
        Ok(())
    }

    /// The message may have been posted, so the new receipt makes the sender look for it first.
    async fn replace_lost_receipt(&self, key: &MessageKey, at: Timestamp) -> Result<(), Error> {
        let state = DeliveryState::Failed {
            cause: "the store lost its receipt".to_owned(),
            may_have_arrived: true,
        };
        self.store
            .outbox()
            .replace_lost_receipt(key, state, at)
            .await
    }

    /// A message that is gone from both its journal and the outbox must not hold up those that follow it.
    pub(super) async fn give_up_if_lost(
        &self,
        thread: &ThreadKey,
        key: &MessageKey,
    ) -> Result<(), Error> {
        let outbox = self.store.outbox();
        if outbox.contains(thread, key).await? {
            return Ok(());
        }
        outbox
            .replace_lost_receipt(key, DeliveryState::Sent, Utc::now())
            .await
    }
}
