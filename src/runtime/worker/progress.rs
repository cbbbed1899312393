//! The one message that a long run keeps up to date.

use std::time::Duration;

use ratchetd_core::harness::Harness;
use ratchetd_core::id::{MessageKey, digest};
use ratchetd_core::message::{Destination, Purpose};
use ratchetd_core::run::Run;
use tokio::time::Instant;

use super::{Thread, wording};
use crate::store::Error;

const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

pub struct ProgressMessage {
    /// `None` if there is nowhere to show it.
    due: Option<Instant>,
    interval: Duration,
    is_gated: bool,
}

/// A conversation, and not a channel that only waits for a result.
fn place(run: &Run) -> Option<Destination> {
    let is_thread = |to: &Destination| {
        matches!(
            to,
            Destination::Chat {
                thread_ts: Some(_),
                ..
            } | Destination::Forge(_)
        )
    };
    Destination::of(&run.request.origin).filter(|to| is_thread(to) && !run.request.is_dry)
}

impl ProgressMessage {
    /// Only time at work counts, so a run that merely waited shows none.
    pub fn new(run: &Run, harness: &Harness) -> Self {
        let due = Instant::now() + harness.progress_after.saturating_sub(run.time_used());
        Self {
            due: place(run).map(|_| due),
            interval: harness.progress_after.min(LONGEST_INTERVAL),
            is_gated: harness.approvals.publish,
        }
    }

    pub async fn until_due(&self) {
        match self.due {
            Some(due) => tokio::time::sleep_until(due).await,
            None => std::future::pending().await,
        }
    }

    pub async fn show(&mut self, thread: &mut Thread<'_>, run: &Run) -> Result<(), Error> {
        self.due = Some(Instant::now() + self.interval);
        if run.is_admitted() && thread.show_progress(run, wording::progress(run, self.is_gated)) {
            thread.commit().await
        } else {
            Ok(())
        }
    }
}

impl Thread<'_> {
    /// Whether `run` has a publishing gate. One whose harness is lost may have had one.
    pub(super) async fn is_gated(&self, run: &Run) -> Result<bool, Error> {
        let Some(id) = &run.harness else {
            return Ok(false);
        };
        match self.store.harness(id).await {
            Err(Error::Damaged(_)) => Ok(true),
            harness => Ok(harness?.approvals.publish),
        }
    }

    /// False if it says that already.
    pub(super) fn show_progress(&mut self, run: &Run, text: String) -> bool {
        let ((written, shown), hash) = (
            self.head.progress.clone().unwrap_or_default(),
            digest(&[&text]),
        );
        let Some(to) = place(run).filter(|_| shown != hash) else {
            return false;
        };
        let first = MessageKey::new(&run.id, run.generation).and("progress");
        let (key, purpose) = match written {
            0 => (first, Purpose::Note),
            _ => (
                first.and(written),
                Purpose::Edit {
                    of: first,
                    footer: String::new(),
                },
            ),
        };
        self.head.progress = Some((written + 1, hash));
        self.say(run, key, to, text, purpose);
        true
    }
}
