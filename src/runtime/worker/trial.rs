//! Runs a case. It has a journal like any run, and no queue: whoever asks for it does the work, in no live run's slot.

use chrono::Utc;
use ratchetd_core::event::Request;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Harness;
use ratchetd_core::run::Run;

use super::{Thread, Worker};
use crate::store::Error;

/// Nobody waits on a trial through an outage.
pub const RETRIES_IN_TRIALS: u32 = 3;

impl Worker {
    pub fn for_trials(self) -> Self {
        Self {
            max_retries: self.max_retries.min(RETRIES_IN_TRIALS),
            ..self
        }
    }

    /// From wherever an earlier call left it. With whether any work was left to do.
    pub async fn try_case(&self, request: &Request) -> Result<(Run, bool), Error> {
        self.store.submit(request).await?;
        let mut has_worked = false;
        loop {
            let mut thread = Thread::open(&self.store, request.thread.key()).await?;
            if thread.sequence() > 0 && thread.head.current.is_none() {
                return Ok((self.store.load_run(request.clone(), 0).await?, has_worked));
            } else if let Some(due) = thread.head.wake_at {
                tokio::time::sleep((due - Utc::now()).to_std().unwrap_or_default()).await;
            }
            thread.head.seize();
            match Box::pin(self.hold(&mut thread, 0)).await {
                // A cancel was stored meanwhile.
                Ok(_) | Err(Error::Conflict) => has_worked = true,
                Err(error) => return Err(error),
            }
        }
    }

    /// The commit that `request` would see now. `None` if it has no repository.
    pub async fn head_for(
        &self,
        request: Request,
        harness: &Harness,
    ) -> Result<Option<String>, Fault> {
        self.base_commit(&Run::new(request), &harness.workplace)
            .await
    }
}
