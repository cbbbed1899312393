//! The values in STATE whose types the store itself defines. Their serialized names are part of the stored format.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use ratchetd_core::conversation::Usage;
use ratchetd_core::event::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::nats::Floor;

/// The lease on an `eval` or an `improve`, which only one process may run at a time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Job {
    /// The IDs of the job's trials derive from this. It stays until the job is finished, so that a process which
    /// resumes the job finds them.
    pub salt: Option<String>,
    pub held_until: Timestamp,
    pub began_at: Timestamp,
}

/// What one agent's proposer and labeller used of one model, in one day.
#[derive(Clone, Serialize, Deserialize)]
pub struct ModelUsage {
    pub agent: String,
    pub day: NaiveDate,
    pub model: String,
    pub usage: Usage,
}

/// One run's share of its agent's `limits.concurrency`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Permit {
    #[serde(rename = "thread")]
    pub thread_hash: String,
    /// The sequence of the inbox message that holds the permit.
    #[serde(rename = "message")]
    pub holder: u64,
    pub since: Timestamp,
}

/// A browser that is signed in to the dashboard.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// Only the cookie's hash is stored, so a backup cannot be used to sign in.
    pub hash: String,
    pub expires_at: Timestamp,
    /// The name of the token that it was started with. The main token has none.
    #[serde(default)]
    pub token_name: Option<String>,
    /// A few digits that change with that token's name and value.
    #[serde(default)]
    pub token_tag: String,
    /// The ID of the daemon that started it.
    #[serde(default)]
    pub daemon: String,
}

/// The time between a backup and its restore. What happened then may be missing from the store, though the outside
/// services still show it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Restored {
    pub taken_at: Timestamp,
    pub at: Timestamp,
}

impl Restored {
    /// Returns the time from which a source must be searched, if it was last read up to `read_to`.
    pub fn read_from(restored: Option<Self>, read_to: Timestamp) -> Timestamp {
        match restored {
            Some(restored) if read_to < restored.at => read_to.min(restored.taken_at),
            _ => read_to,
        }
    }
}

/// What the last census counted, which the next one compares against.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CensusRecord {
    pub streams: BTreeMap<String, StreamCount>,
    /// The removals that are under way, by a random ID, each with the time at which its lease ends.
    pub removals: BTreeMap<u64, Timestamp>,
    /// Damage stays here until it has been repaired, so that a crash does not lose it.
    pub damage: Option<Damage>,
    pub repaired_at: Option<Timestamp>,
    /// How far each stream has been purged.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub floors: BTreeMap<String, Floor>,
}

/// The daemon whose job it is to sweep. Another takes over if this is not renewed.
#[derive(Clone, Serialize, Deserialize)]
pub struct SweepLease {
    pub daemon: String,
    pub until: Timestamp,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct StreamCount {
    pub last_sequence: u64,
    /// How many messages the stream held that only a counted removal takes away, less those removed since.
    pub kept_messages: i64,
    /// The sequence of the newest filler.
    #[serde(rename = "gap")]
    pub last_filler: u64,
    /// How many messages the stream is known to count but cannot read.
    pub unreadable: u64,
}

/// A loss of messages that a census found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    pub found_at: Timestamp,
    /// The least number of messages that each stream has lost.
    pub losses: BTreeMap<String, u64>,
}

impl Damage {
    pub fn touches(&self, stream: &str) -> bool {
        self.losses.contains_key(stream)
    }
}
