//! Finds messages that a stream counts and cannot give back.
//!
//! A damaged byte in a message hides that message. A damaged length hides the rest of its block, and the server goes
//! on acknowledging writes to that block, none of which can be read.

use std::collections::BTreeMap;

use super::{Error, Log, Store};

/// More than the largest block holds, in fillers of the largest size.
const MOST_FILLERS: u64 = 128;

#[derive(Default)]
pub struct Scrub(BTreeMap<String, Unreadable>);

#[derive(Clone, Copy, Default)]
pub(super) struct Unreadable {
    pub messages: u64,
    /// Those that the scrub itself wrote to a damaged block.
    pub fillers: u64,
}

impl Scrub {
    pub(super) fn of(&self, stream: &str) -> Unreadable {
        self.0.get(stream).copied().unwrap_or_default()
    }
}

impl Store {
    /// Has the server read every message. Afterwards, what is written can be read.
    pub async fn scrub(&self) -> Result<Scrub, Error> {
        let mut found = BTreeMap::new();
        for log in self.logs() {
            let messages = log.count_unreadable().await?;
            if messages > 0 {
                let fillers = log.leave_damaged_block().await?;
                found.insert(log.name.clone(), Unreadable { messages, fillers });
            }
        }
        Ok(Scrub(found))
    }

    /// The streams whose last message cannot be read, each with its sequence. It may only have been removed.
    pub async fn unreadable_ends(&self) -> Result<BTreeMap<String, u64>, Error> {
        let mut ends = BTreeMap::new();
        for log in self.logs() {
            let state = log.state().await?;
            if state.messages > 0 && !log.can_read(state.last_sequence).await? {
                ends.insert(log.name.clone(), state.last_sequence);
            }
        }
        Ok(ends)
    }
}

impl Log {
    /// It can be too low for a stream that changes meanwhile, and is never too high.
    async fn count_unreadable(&self) -> Result<u64, Error> {
        let last = self.state().await?.last_sequence;
        let (scanned, _) = self.scan(">", 0, false, |_, _, _| Ok(())).await?;
        let mut read = scanned.len() as u64;
        let mut end = scanned.last().map_or(0, |last| last.sequence);
        // A scan can stop early, as when it reads a replica that lags.
        while end < last
            && let Some(message) = self.sealed_next(">", end).await?
        {
            (read, end) = (read + 1, message.sequence());
        }
        // Whatever is there now, and is no newer than the scan, was there when the scan passed.
        let state = self.state().await?;
        let written_since = state.last_sequence.saturating_sub(end.max(last));
        Ok(state.messages.saturating_sub(written_since + read))
    }

    /// Writes until a message can be read back, as it can once the server has begun another block. Returns how many
    /// could not.
    async fn leave_damaged_block(&self) -> Result<u64, Error> {
        for wasted in 0..MOST_FILLERS {
            let bytes = if wasted == 0 { 0 } else { self.largest_inline };
            if self.can_read(self.write_padding(bytes).await?).await? {
                return Ok(wasted);
            }
        }
        Err(Error::Damaged(format!(
            "nothing that is written to {} can be read",
            self.name
        )))
    }
}
