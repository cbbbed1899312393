//! Removes what belongs to no thread: values in STATE, memory, cleared dead letters and the audit log.

use ratchetd_core::event::Timestamp;
use ratchetd_core::id::RunId;
use ratchetd_core::run::DeadLetter;

use super::Sweep;
use super::listing::{Listing, MIN_PURGE, remove_each};
use crate::store::Error;
use crate::store::nats::{JsonStream, Payloads};
use crate::store::state::{Retention, keys};

/// Writers wait while the server removes this many values, with a synced write for each.
const MAX_VALUES_IN_A_PURGE: usize = 128;
/// Reading this much of a stream costs the server about as much as a purge saves on one value.
const BYTES_READ_FOR_A_VALUE: u64 = 128 << 10;

impl Sweep<'_> {
    pub(super) async fn remove_values(&self) -> Result<(), Error> {
        let streams = self.store.streams();
        self.store.memory().sweep(self.runs_cutoff).await?;
        self.store.own_pulls().sweep(self.runs_cutoff).await?;
        self.remove_cleared_letters().await?;
        for pattern in keys::patterns(Retention::Expiring) {
            self.remove_older(&streams.state, pattern, self.runs_cutoff)
                .await?;
        }
        let others = [
            &streams.state,
            &streams.dead_letters,
            &streams.memory,
            &streams.audit,
        ];
        for stream in others {
            self.remove_older(stream, &stream.filler_subject(), self.keys_cutoff)
                .await?;
        }

        let mut audit = Listing::default();
        audit.extend(&streams.audit, self.runs_cutoff).await?;
        audit.mark_garbage(|message| !message.subject.starts_with("gap."));
        self.remove(&streams.audit, &mut audit, None).await
    }

    /// Removes the messages on `subjects` that were stored before `cutoff`, from among others that stay.
    async fn remove_older(
        &self,
        stream: &JsonStream,
        subjects: &str,
        cutoff: Timestamp,
    ) -> Result<(), Error> {
        let old = stream.list_before(subjects, 0, cutoff, Payloads::Skip, |_, _| {});
        let old = old.await?;
        for batch in old.chunks(MAX_VALUES_IN_A_PURGE) {
            let can_purge = batch.len() >= MIN_PURGE
                && self.may_purge(stream)
                && !batch.iter().any(|message| message.has_object);
            let worth_reading = batch.len() as u64 * BYTES_READ_FOR_A_VALUE;
            if can_purge
                && let Some(last) = batch.last()
                && stream.leader_state().await?.bytes <= worth_reading
            {
                stream.count_as_removed(batch.len());
                stream.purge_subjects(subjects, last.sequence + 1).await?;
            } else {
                remove_each(stream, batch).await?;
            }
        }
        Ok(())
    }

    /// Removes the nulls that mark dead letters as cleared, once their requests are gone.
    async fn remove_cleared_letters(&self) -> Result<(), Error> {
        let stream = &self.store.streams().dead_letters;
        let mut old = stream.reader("dlq.*").stored_before(self.keys_cutoff);
        while let Some(message) = old.next().await? {
            let letter: Option<DeadLetter> = stream.decode(&message).await?;
            // A letter's ID starts with its run's ID.
            let run = message
                .subject()
                .split(['.', '-'])
                .nth(1)
                .and_then(RunId::parse);
            if letter.is_none()
                && let Some(run) = run
                && self.store.inbox().find(&run).await?.is_none()
            {
                stream
                    .remove_through(message.subject(), message.sequence())
                    .await?;
            }
        }
        Ok(())
    }
}
