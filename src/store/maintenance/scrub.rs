//! Finds messages that a stream counts but cannot read.
//!
//! A damaged byte in a message hides that message. A damaged length hides the rest of its block, and the server goes
//! on acknowledging writes to that block, none of which can be read.

use std::collections::BTreeMap;

use crate::store::nats::JsonStream;
use crate::store::{Error, Store};

/// This many fillers of the largest size are more than the largest block holds.
const MAX_FILLERS: u64 = 128;

#[derive(Clone, Copy)]
pub struct Scrubber<'a> {
    pub(in crate::store) store: &'a Store,
}

/// What a scrub found, by stream.
#[derive(Default)]
pub struct Scrub(BTreeMap<String, Unreadable>);

#[derive(Clone, Copy, Default)]
pub(super) struct Unreadable {
    pub messages: u64,
    /// The fillers that the scrub itself then wrote to a damaged block.
    pub fillers: u64,
}

impl Scrubber<'_> {
    /// Has the server read every message. Afterwards, new writes go to a block that can be read.
    pub async fn scrub(self) -> Result<Scrub, Error> {
        let mut found = BTreeMap::new();
        for stream in self.store.streams().iter() {
            let messages = count_unreadable(stream).await?;
            if messages > 0 {
                let fillers = fill_damaged_block(stream).await?;
                found.insert(stream.name.clone(), Unreadable { messages, fillers });
            }
        }
        Ok(Scrub(found))
    }

    /// Returns the streams whose last message cannot be read, each with that sequence. This is only a hint of damage,
    /// since the message may have been removed.
    pub async fn unreadable_ends(self) -> Result<BTreeMap<String, u64>, Error> {
        let mut ends = BTreeMap::new();
        for stream in self.store.streams().iter() {
            let state = stream.leader_state().await?;
            if state.messages > 0 && !stream.can_read(state.last_sequence).await? {
                ends.insert(stream.name.clone(), state.last_sequence);
            }
        }
        Ok(ends)
    }
}

impl Scrub {
    pub(super) fn unreadable_in(&self, stream: &str) -> Unreadable {
        self.0.get(stream).copied().unwrap_or_default()
    }
}

/// The count can be too low for a stream that changes meanwhile, but is never too high.
async fn count_unreadable(stream: &JsonStream) -> Result<u64, Error> {
    let last_at_start = stream.leader_state().await?.last_sequence;
    let scanned = stream.scan_sequences(">").await?;
    let mut readable = scanned.len() as u64;
    let mut last_read = scanned.last().copied().unwrap_or(0);
    // A scan can stop early, as when it reads a replica that lags.
    while last_read < last_at_start
        && let Some(message) = stream.next_raw(">", last_read).await?
    {
        readable += 1;
        last_read = message.sequence();
    }
    // Whatever is there now, and is no newer than the scan, was there when the scan passed.
    let state = stream.leader_state().await?;
    let written_since = state
        .last_sequence
        .saturating_sub(last_read.max(last_at_start));
    Ok(state.messages.saturating_sub(written_since + readable))
}

/// Writes fillers until one can be read back, which shows that the server has begun another block. Returns how many
/// could not be read.
async fn fill_damaged_block(stream: &JsonStream) -> Result<u64, Error> {
    for unreadable in 0..MAX_FILLERS {
        let bytes = if unreadable == 0 {
            0
        } else {
            stream.max_inline_bytes
        };
        let sequence = stream.write_padding(bytes).await?;
        if stream.can_read(sequence).await? {
            return Ok(unreadable);
        }
    }
    Err(Error::Damaged(format!(
        "nothing that is written to {} can be read",
        stream.name
    )))
}
