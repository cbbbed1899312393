//! Limits how many messages a process works on at once.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Nested limits, narrowest first. A slot is one permit from each, and waiters are served in turn.
#[derive(Clone)]
pub struct Slots(Vec<Arc<Semaphore>>);

pub(super) type Slot = Vec<OwnedSemaphorePermit>;

impl Slots {
    pub fn new(count: usize) -> Self {
        Self(vec![Arc::new(Semaphore::new(count))])
    }

    /// Returns the same slots, for a user that may hold at most `count` of them at once.
    pub fn share(&self, count: usize) -> Self {
        Self([Self::new(count).0, self.0.clone()].concat())
    }

    pub(super) fn free(&self) -> usize {
        self.0
            .iter()
            .map(|limit| limit.available_permits())
            .min()
            .unwrap_or(0)
    }

    pub(super) async fn wait_until_free(&self) {
        drop(self.take().await);
    }

    pub(super) fn try_take(&self) -> Option<Slot> {
        self.0
            .iter()
            .map(|limit| limit.clone().try_acquire_owned().ok())
            .collect()
    }

    pub(super) async fn take(&self) -> Slot {
        let mut slot = Slot::new();
        for limit in &self.0 {
            slot.extend(limit.clone().acquire_owned().await);
        }
        slot
    }
}
