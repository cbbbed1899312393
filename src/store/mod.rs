//! NATS JetStream: the only store and the only coordination.
//!
//! Every write of data is a compare-and-set, and no read comes from a replica. Once a method returns `Ok`, what
//! it wrote is on disk. `docs/architecture.md` has the streams and the protocol.

mod accounts;
mod asking;
mod audit;
mod backup;
mod catalogue;
mod census;
mod connect;
mod dead_letters;
#[cfg(test)]
mod fuzz;
mod gaps;
mod health;
mod improvement;
mod inbox;
mod journal;
mod layout;
mod log;
mod marks;
mod memory;
mod objects;
mod outbox;
mod patience;
mod presence;
mod questions;
mod queue;
mod retention;
mod scrub;
mod seats;
mod server;
mod sessions;
mod slots;
mod state;
mod witness;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use audit::AuditOutcome;
pub use backup::Restored;
pub use catalogue::Listing;
pub use census::Damage;
pub use connect::{Connection, Role};
pub use improvement::Job;
pub use inbox::Timer;
pub use journal::UNKNOWN_AGENT;
use log::Log;
pub use log::Stored;
pub use patience::retry_until;
pub use presence::{Presence, Working, is_served};
pub use questions::Topic;
pub use queue::{Backlog, Delivery, Disposition, Scope};
pub use scrub::Scrub;
pub use server::locate as locate_server;
pub use slots::Slots;
use tokio::sync::watch;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store is not answering: {0}")]
    Unavailable(String),
    #[error("the disk of data_dir is full, so no new request is taken; free some space")]
    Full,
    #[error("another writer got there first")]
    Conflict,
    #[error(
        "{subject} has format version {version}, which is newer than this ratchetd; upgrade it"
    )]
    NewerFormat { subject: String, version: u32 },
    #[error("the stored data is damaged: {0}")]
    Damaged(String),
}

impl Error {
    fn unavailable(error: impl std::fmt::Display) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Error> for ratchetd_core::fault::Fault {
    fn from(error: Error) -> Self {
        Self::transient(error.to_string())
    }
}

impl From<ratchetd_core::run::IllegalEntry> for Error {
    fn from(error: ratchetd_core::run::IllegalEntry) -> Self {
        Self::Damaged(error.to_string())
    }
}

#[derive(Clone)]
pub struct Store(Arc<Streams>);

struct Streams {
    client: async_nats::Client,
    /// Changes each time that the connection comes back.
    reconnects: watch::Receiver<()>,
    lease: Duration,
    replicas: usize,
    /// Where a private server keeps its files.
    disk: Option<PathBuf>,
    /// Why the last probe could not be stored.
    refusal: Mutex<Option<String>>,
    /// When a queue last held what could not be read, and why.
    unreadable: Mutex<Option<(Instant, String)>>,
    events: Log,
    signals: Log,
    timers: Log,
    journals: Vec<Log>,
    outbox: Log,
    dead_letters: Log,
    state: Log,
    outlines: Log,
    audit: Log,
    memory: Log,
}

impl Store {
    fn logs(&self) -> impl Iterator<Item = &Log> {
        let Streams {
            journals,
            state,
            events,
            signals,
            timers,
            outbox,
            dead_letters,
            outlines,
            audit,
            memory,
            ..
        } = &*self.0;
        journals.iter().chain([
            state,
            events,
            signals,
            timers,
            outbox,
            dead_letters,
            outlines,
            audit,
            memory,
        ])
    }

    pub fn lease(&self) -> Duration {
        self.0.lease
    }

    pub fn server_version(&self) -> String {
        self.0.client.server_info().version
    }
}
