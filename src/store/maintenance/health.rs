//! Whether the store can be relied on now.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::store::state::{Key, keys};
use crate::store::{Error, Store};

const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
/// New requests are refused below this much free space, so that the runs already accepted can finish.
const MIN_FREE_BYTES: u64 = 64 << 20;
/// An unreadable message is tried again every few seconds, so a report that is this old no longer holds.
const UNREADABLE_REPORT_TTL: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct StoreHealth<'a> {
    pub(in crate::store) store: &'a Store,
}

/// What this process knows about the store's health between checks.
pub struct HealthState {
    /// Where the private server keeps its files, if there is one.
    data_dir: Option<PathBuf>,
    /// Why the last probe could not be stored.
    probe_failure: Mutex<Option<String>>,
    /// When a queue last delivered a message that could not be read, and why.
    unreadable: Mutex<Option<(Instant, String)>>,
}

impl HealthState {
    pub fn new(data_dir: Option<PathBuf>) -> Self {
        Self {
            data_dir,
            probe_failure: Mutex::default(),
            unreadable: Mutex::default(),
        }
    }
}

impl<'a> StoreHealth<'a> {
    /// Says why a request could not be stored now, as far as is known without writing.
    pub async fn problem(self) -> Option<String> {
        if let Err(full) = self.require_free_space() {
            return Some(full.to_string());
        }
        if !self.is_connected() || self.ping().await.is_err() {
            return Some("the store is not answering".to_owned());
        }
        lock(&self.known().probe_failure).clone()
    }

    /// Makes a test write, since a store that is full still answers a ping.
    pub async fn probe(self) -> Result<(), Error> {
        let subject = keys::Probe {}.subject();
        let written = with_timeout(self.store.streams().state.overwrite(&subject, &())).await;
        *lock(&self.known().probe_failure) = written.as_ref().err().map(Error::to_string);
        self.require_free_space()?;
        written
    }

    /// Says why a queued message could not be read, if that has happened recently.
    pub fn unreadable_message(self) -> Option<String> {
        let (reported_at, reason) = lock(&self.known().unreadable).clone()?;
        (reported_at.elapsed() < UNREADABLE_REPORT_TTL).then_some(reason)
    }

    /// Returns the used fraction of whichever storage limit is nearest: the account's or a stream's.
    pub async fn fraction_used(self) -> Result<f64, Error> {
        let streams = self.store.streams();
        let account = streams
            .jetstream
            .query_account()
            .await
            .map_err(Error::unavailable)?;
        let mut highest = fraction(account.storage, account.limits.max_storage.unwrap_or(0));
        for stream in streams.iter() {
            let info = stream.info().await?;
            highest = highest.max(fraction(info.state.bytes, info.config.max_bytes));
        }
        Ok(highest)
    }

    pub(in crate::store) fn is_connected(self) -> bool {
        self.store.client().connection_state() == async_nats::connection::State::Connected
    }

    /// Asks JetStream itself, since a server can be connected and hung.
    pub(in crate::store) async fn ping(self) -> Result<(), Error> {
        with_timeout(self.store.streams().events.info()).await?;
        Ok(())
    }

    /// Takes note of a queue handler's error, if it means that the message cannot be read.
    pub(in crate::store) fn report_handler_error(self, error: &Error) {
        if let Error::Damaged(_) | Error::NewerFormat { .. } = error {
            let reason = format!("a queued message cannot be handled: {error}");
            *lock(&self.known().unreadable) = Some((Instant::now(), reason));
        }
    }

    pub(in crate::store) fn require_free_space(self) -> Result<(), Error> {
        if let Some(data_dir) = &self.known().data_dir
            && let Ok(disk) = rustix::fs::statvfs(data_dir)
            && disk.f_bavail.saturating_mul(disk.f_frsize) < MIN_FREE_BYTES
        {
            return Err(Error::Full);
        }
        Ok(())
    }

    fn known(self) -> &'a HealthState {
        &self.store.0.health
    }
}

/// A `limit` that is not positive means that there is none.
fn fraction(used: u64, limit: i64) -> f64 {
    if limit > 0 {
        used as f64 / limit as f64
    } else {
        0.0
    }
}

async fn with_timeout<T>(check: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(CHECK_TIMEOUT, check)
        .await
        .map_err(Error::unavailable)?
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
