//! Removes many messages with one request.
//!
//! A single delete costs the server a synced write. A purge of a stream's start costs it none, and is about fifty
//! times cheaper for each message. It has two flaws in nats-server 2.10 to 2.12, which the callers work around:
//!
//! - It is not durable. After a crash, the purged part of the first block is back. So a [`Floor`] is stored first, and
//!   the purge is repeated from that.
//! - Without a filter, it may rewrite the block in which it ends, in place, and a crash then loses the rest of that
//!   block. With a filter it rewrites nothing, but reads the whole stream while writers wait. So a small stream gets
//!   a filter, and the purge of a large one stops [`REWRITE_MARGIN`] short of anything that is needed.

use std::sync::atomic::Ordering;

use ratchetd_core::event::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::scan::Listed;
use super::stream::JsonStream;
use crate::store::Error;

/// This filter matches every subject that we use.
const EVERY_SUBJECT: &str = "*.>";
/// The server reads a stream of this size in about a tenth of a second.
const MAX_FILTERED_BYTES: u64 = 128 << 20;
/// A block holds 8 MiB, and is rewritten only if less than half of it is left.
const REWRITE_MARGIN: usize = 5 << 20;

/// Everything before one message has been purged.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Floor {
    pub sequence: u64,
    /// The time of that message, which tells it from one that has the same sequence in a stream that was made again.
    pub stored_at: Timestamp,
}

impl JsonStream {
    /// Returns how many of `expired`, which are the stream's first messages, one purge can safely remove. The last
    /// is never among them, because a purge that empties a stream also takes what is written meanwhile.
    pub async fn count_purgeable(&self, expired: &[Listed]) -> Result<usize, Error> {
        let stream_bytes = self.leader_state().await?.bytes;
        let sizes = expired.iter().map(|message| message.bytes);
        Ok(count_purgeable(stream_bytes, sizes))
    }

    /// Removes whatever is before `floor`. The caller counts the removal, and has removed the objects.
    pub async fn purge_to(&self, floor: Floor) -> Result<(), Error> {
        let state = self.leader_state().await?;
        let first_stored_at: Timestamp = std::time::SystemTime::from(state.first_timestamp).into();
        let is_needed = state.messages > 0 && state.first_sequence < floor.sequence;
        let is_same_stream =
            floor.sequence <= state.last_sequence && first_stored_at <= floor.stored_at;
        if !is_needed || !is_same_stream {
            return Ok(());
        }
        let filter = (state.bytes <= MAX_FILTERED_BYTES).then_some(EVERY_SUBJECT);
        self.purge(filter, floor.sequence).await
    }

    /// Removes the messages on `subjects` that are before sequence `below`, wherever they are in the stream. The
    /// server reads the whole stream, and makes a synced write for each.
    pub async fn purge_subjects(&self, subjects: &str, below: u64) -> Result<(), Error> {
        self.purge(Some(subjects), below).await
    }

    /// Tells the census of messages that a purge is about to remove.
    pub fn count_as_removed(&self, messages: usize) {
        self.removed.fetch_add(messages as u64, Ordering::Relaxed);
    }

    async fn purge(&self, filter: Option<&str>, below: u64) -> Result<(), Error> {
        // The server takes these sequences to mean that there is no limit.
        if below <= 1 {
            return Ok(());
        }
        let method = format!("STREAM.PURGE.{}", self.name);
        let request = json!({ "filter": filter.unwrap_or_default(), "seq": below });
        let answer = self.jetstream.request(method, &request).await;
        let answer: Value = answer.map_err(Error::unavailable)?;
        match answer.get("error") {
            Some(error) => Err(Error::unavailable(&error["description"])),
            None => Ok(()),
        }
    }
}

fn count_purgeable(
    stream_bytes: u64,
    mut sizes: impl DoubleEndedIterator<Item = usize> + ExactSizeIterator,
) -> usize {
    // The stream may grow a little before the purge, which must not then find it large.
    if stream_bytes <= MAX_FILTERED_BYTES * 3 / 4 {
        return sizes.len().saturating_sub(1);
    }
    let mut margin = 0;
    let first_to_stay = sizes.rposition(|bytes| {
        margin += bytes;
        margin >= REWRITE_MARGIN
    });
    first_to_stay.unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_purge_of_a_large_stream_leaves_a_margin() {
        let mebibytes = |count| std::iter::repeat_n(1 << 20, count);
        assert_eq!(count_purgeable(20 << 20, mebibytes(12)), 11);
        assert_eq!(count_purgeable(1 << 30, mebibytes(12)), 7);
        assert_eq!(count_purgeable(1 << 30, mebibytes(4)), 0);
        assert_eq!(count_purgeable(0, mebibytes(0)), 0);
    }
}
