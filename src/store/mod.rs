//! NATS JetStream: the only store and the only coordination.
//!
//! Every write is a compare-and-set, and every read asks the stream's leader. Once a method returns `Ok`, what
//! it wrote is on disk. `docs/architecture.md` has the streams and the protocol.

mod connect;
mod dead_letters;
mod inbox;
mod journal;
mod layout;
mod log;
mod outbox;
mod presence;
mod queue;
mod server;
mod state;

use std::sync::Arc;
use std::time::Duration;

pub use connect::{Connection, Role};
pub use inbox::Timer;
use log::Log;
pub use log::Stored;
pub use presence::Presence;
pub use queue::{Backlog, Delivery, Outcome, Scope};
pub use server::locate as locate_server;
use tokio::sync::watch;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store is not answering: {0}")]
    Unavailable(String),
    #[error("another writer got there first")]
    Conflict,
    #[error("{subject} has format version {version}, which is newer than this ratchetd; upgrade it")]
    NewerFormat { subject: String, version: u32 },
    #[error("the stored data is damaged: {0}")]
    Damaged(String),
}

impl Error {
    fn unavailable(error: impl std::fmt::Display) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Error> for crate::fault::Fault {
    fn from(error: Error) -> Self {
        Self::passing(error.to_string())
    }
}

impl From<crate::run::IllegalEntry> for Error {
    fn from(error: crate::run::IllegalEntry) -> Self {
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
    events: Log,
    signals: Log,
    timers: Log,
    journals: Vec<Log>,
    outbox: Log,
    dead_letters: Log,
    state: Log,
}

impl Store {
    pub fn is_connected(&self) -> bool {
        self.0.client.connection_state() == async_nats::connection::State::Connected
    }

    /// Asks JetStream itself, since a server can be connected and hung.
    pub async fn ping(&self) -> Result<(), Error> {
        self.0.events.stream.get_info().await.map(drop).map_err(Error::unavailable)
    }

    pub fn server_version(&self) -> String {
        self.0.client.server_info().version
    }
}
