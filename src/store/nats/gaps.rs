//! Keeps a stream that has lost its end from using the lost sequences again.
//!
//! Journals and consumers remember sequences, and would mistake a new message with an old sequence for one that they
//! have dealt with. So the lost sequences are used up by fillers: messages on a subject that nothing else reads.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::stream::JsonStream;
use crate::store::Error;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Filler {
    /// How many sequences were filled together.
    #[serde(rename = "size")]
    gap_size: u64,
}

impl JsonStream {
    /// Brings the stream's last sequence up to `highest_used`, if it is below that.
    pub async fn fill_up_to(&self, highest_used: u64) -> Result<(), Error> {
        if self.leader_state().await?.last_sequence >= highest_used {
            return Ok(());
        }
        // A new leader's answer can be stale. Only a write shows where the stream really ends.
        let next = self.write_padding(0).await?;
        if next <= highest_used {
            self.fill_gap(next, highest_used).await?;
        }
        Ok(())
    }

    /// Brings the last sequence up to `highest_used`, in a stream that has just given out `reused` a second time. It
    /// writes at least one filler, from which the census learns of the gap.
    pub(super) async fn fill_gap(&self, reused: u64, highest_used: u64) -> Result<(), Error> {
        self.add_filler_subject().await?;
        let gap_size = highest_used - reused + 1;
        let (_, payload) = self.encode(&Filler { gap_size }).await?;
        while self.write_filler(payload.clone()).await? < highest_used {}
        Ok(())
    }

    /// Writes a filler of about `bytes` that stands for no lost message, and returns its sequence.
    pub async fn write_padding(&self, bytes: usize) -> Result<u64, Error> {
        self.add_filler_subject().await?;
        let (_, json) = self.encode(&Filler { gap_size: 0 }).await?;
        // Spaces after the JSON do not change its value.
        let padded = [&json[..], &vec![b' '; bytes]].concat();
        self.write_filler(padded.into()).await
    }

    /// Returns the sequence of the newest filler, and the size of the largest gap filled after sequence `known`.
    pub async fn gaps_since(&self, known: u64) -> Result<(u64, u64), Error> {
        let subject = self.filler_subject();
        if self.last_sequence(&subject).await? <= known {
            return Ok((known, 0));
        }
        let fillers = self.all::<Filler>(&subject, known).await?;
        let newest = fillers.last().map_or(known, |filler| filler.sequence);
        let largest_gap = fillers.iter().map(|filler| filler.value.gap_size).max();
        Ok((newest, largest_gap.unwrap_or(0)))
    }

    pub fn filler_subject(&self) -> String {
        format!("gap.{}", self.name)
    }

    async fn add_filler_subject(&self) -> Result<(), Error> {
        let mut config = self.info().await?.config;
        if !config.subjects.contains(&self.filler_subject()) {
            config.subjects.push(self.filler_subject());
            let updated = self.jetstream.update_stream(&config).await;
            updated.map_err(Error::unavailable)?;
        }
        Ok(())
    }

    async fn write_filler(&self, payload: Bytes) -> Result<u64, Error> {
        let sent = self.jetstream.publish(self.filler_subject(), payload).await;
        let ack = sent.map_err(Error::unavailable)?.await;
        Ok(ack.map_err(Error::unavailable)?.sequence)
    }
}
