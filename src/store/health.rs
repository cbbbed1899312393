//! Whether the store can be relied on now.

use std::sync::PoisonError;
use std::time::{Duration, Instant};

use super::{Error, Store};

const PATIENCE: Duration = Duration::from_secs(2);
/// New requests are refused below this much free space, so that the runs already taken can finish.
const RESERVE_BYTES: u64 = 64 << 20;

impl Store {
    pub fn is_connected(&self) -> bool {
        self.0.client.connection_state() == async_nats::connection::State::Connected
    }

    /// Asks JetStream itself, since a server can be connected and hung.
    pub async fn ping(&self) -> Result<(), Error> {
        briefly(async {
            self.0
                .events
                .stream
                .get_info()
                .await
                .map(drop)
                .map_err(Error::unavailable)
        })
        .await
    }

    /// Writes something, since a store that is full still answers.
    pub async fn probe(&self) -> Result<(), Error> {
        let written = briefly(self.0.state.overwrite("state.probe", &())).await;
        *self
            .0
            .refusal
            .lock()
            .unwrap_or_else(PoisonError::into_inner) =
            written.as_ref().err().map(ToString::to_string);
        self.require_room().and(written)
    }

    /// Why a request could not be stored now, as far as is known without writing.
    pub async fn problem(&self) -> Option<String> {
        if let Err(full) = self.require_room() {
            return Some(full.to_string());
        }
        if !self.is_connected() || self.ping().await.is_err() {
            return Some("the store is not answering".to_owned());
        }
        self.0
            .refusal
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub(super) fn note_unreadable(&self, error: &Error) {
        if let Error::Damaged(_) | Error::NewerFormat { .. } = error {
            let note = (
                Instant::now(),
                format!("a queued message cannot be handled: {error}"),
            );
            *self
                .0
                .unreadable
                .lock()
                .unwrap_or_else(PoisonError::into_inner) = Some(note);
        }
    }

    /// Such a message is tried again every few seconds, so a note that is not renewed is over.
    pub fn unreadable(&self) -> Option<String> {
        let note = self
            .0
            .unreadable
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        note.filter(|(at, _)| at.elapsed() < Duration::from_secs(300))
            .map(|(_, why)| why)
    }

    pub(super) fn require_room(&self) -> Result<(), Error> {
        match self.0.disk.as_ref().map(rustix::fs::statvfs) {
            Some(Ok(disk)) if disk.f_bavail.saturating_mul(disk.f_frsize) < RESERVE_BYTES => {
                Err(Error::Full)
            }
            _ => Ok(()),
        }
    }

    /// How much is used of the nearest limit that the account or a stream has been given.
    pub async fn share_used(&self) -> Result<f64, Error> {
        let share = |used: u64, limit: i64| {
            if limit > 0 {
                used as f64 / limit as f64
            } else {
                0.0
            }
        };
        let account = self
            .0
            .state
            .jetstream
            .query_account()
            .await
            .map_err(Error::unavailable)?;
        let mut nearest = share(account.storage, account.limits.max_storage.unwrap_or(0));
        for log in self.logs() {
            let info = log.stream.get_info().await.map_err(Error::unavailable)?;
            nearest = nearest.max(share(info.state.bytes, info.config.max_bytes));
        }
        Ok(nearest)
    }
}

async fn briefly(work: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
    tokio::time::timeout(PATIENCE, work)
        .await
        .map_err(Error::unavailable)?
}
