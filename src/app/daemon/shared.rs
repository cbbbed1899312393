//! The part of a daemon's state that outlasts a reload.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use crate::admin::RunCache;
use crate::config::DaemonRole;
use crate::runtime::activity::Activity;
use crate::store::{Slots, Store};

/// What all generations of a daemon share.
pub struct Shared {
    pub id: String,
    pub role: DaemonRole,
    pub address: SocketAddr,
    pub admin_address: Option<SocketAddr>,
    pub store: Store,
    pub activity: Arc<Activity>,
    pub run_cache: Arc<RunCache>,
    pub slots_by_count: Mutex<HashMap<usize, Slots>>,
}

impl Shared {
    /// Returns the same slots for the same `count`, so that an earlier generation's steps in flight count against an
    /// unchanged `worker.concurrency`.
    pub fn worker_slots(&self, count: usize) -> Slots {
        self.slots_by_count
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(count)
            .or_insert_with(|| Slots::new(count))
            .clone()
    }
}
