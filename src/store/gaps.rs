//! Keeps a stream that has lost its end from using the lost sequences again.
//!
//! Journals and consumers remember sequences, and would take a new message in an old place for one that they have
//! dealt with. So the places are filled, with messages on a subject that nothing else reads.

use async_nats::jetstream::stream::State;
use bytes::Bytes;
use ratchetd_core::run::Head;
use serde::{Deserialize, Serialize};

use super::{Error, Log, Store};

/// What each filler says.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Gap {
    /// How many sequences were filled together.
    size: u64,
}

impl Store {
    /// Fills the inbox and the signals up to the sequences that `head` names, which a witness may not have seen.
    pub async fn fill_gaps_behind(&self, head: &Head) -> Result<(), Error> {
        let in_inbox = head.covered.max(head.cursor).max(head.newest);
        self.0.events.fill_up_to(in_inbox).await?;
        self.0.signals.fill_up_to(head.signals).await
    }
}

impl Log {
    /// Brings the last sequence up to `used`, in a stream that has given out `reused` again. It writes one filler at
    /// least, from which the census learns of the gap.
    pub(super) async fn fill_gap(&self, reused: u64, used: u64) -> Result<(), Error> {
        self.accept_fillers().await?;
        let size = used - reused + 1;
        let (_, payload) = self.encode(&Gap { size }).await?;
        while self.write_filler(payload.clone()).await? < used {}
        Ok(())
    }

    /// A filler of about `bytes` that stands for no lost message. Returns its sequence.
    pub(super) async fn write_padding(&self, bytes: usize) -> Result<u64, Error> {
        self.accept_fillers().await?;
        let (_, payload) = self.encode(&Gap { size: 0 }).await?;
        // Spaces after the JSON do not change it.
        self.write_filler([&payload[..], &vec![b' '; bytes]].concat().into())
            .await
    }

    /// Adds their subject to the stream.
    async fn accept_fillers(&self) -> Result<(), Error> {
        let mut info = self.stream.get_info().await.map_err(Error::unavailable)?;
        if !info.config.subjects.contains(&self.gap_subject()) {
            info.config.subjects.push(self.gap_subject());
            let updated = self.jetstream.update_stream(&info.config).await;
            updated.map_err(Error::unavailable)?;
        }
        Ok(())
    }

    async fn write_filler(&self, payload: Bytes) -> Result<u64, Error> {
        let sent = self.jetstream.publish(self.gap_subject(), payload).await;
        let ack = sent.map_err(Error::unavailable)?.await;
        Ok(ack.map_err(Error::unavailable)?.sequence)
    }

    /// Does nothing unless the stream ends before `used`.
    pub(super) async fn fill_up_to(&self, used: u64) -> Result<(), Error> {
        if self.state().await?.last_sequence >= used {
            return Ok(());
        }
        // A new leader can answer from behind. Only a write shows where the stream really ends.
        let next = self.write_padding(0).await?;
        if next <= used {
            self.fill_gap(next, used).await?;
        }
        Ok(())
    }

    /// The sequence of the newest filler, and the size of the largest gap past the filler `known`.
    pub(super) async fn gap_since(&self, known: u64) -> Result<(u64, u64), Error> {
        let subject = self.gap_subject();
        if self.last_sequence(&subject).await? <= known {
            return Ok((known, 0));
        }
        let fillers = self.all::<Gap>(&subject, known).await?;
        let largest = fillers.iter().map(|it| it.value.size).max().unwrap_or(0);
        Ok((fillers.last().map_or(known, |it| it.sequence), largest))
    }

    pub(super) fn gap_subject(&self) -> String {
        format!("gap.{}", self.name)
    }

    /// As the leader has it. While a cluster has none, any replica answers, and may be behind.
    pub(super) async fn state(&self) -> Result<State, Error> {
        let info = self.stream.get_info().await.map_err(Error::unavailable)?;
        let is_leaderless = info
            .cluster
            .is_some_and(|it| !it.replicas.is_empty() && it.leader.is_none());
        if is_leaderless {
            return Err(Error::unavailable(format!("{} has no leader", self.name)));
        }
        Ok(info.state)
    }
}
