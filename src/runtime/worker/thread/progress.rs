//! The one message that a long run keeps up to date.

use std::time::Duration;

use ratchetd_core::event::Destination;
use ratchetd_core::harness::Harness;
use ratchetd_core::id::{MessageKey, digest};
use ratchetd_core::message::Purpose;
use ratchetd_core::run::Run;
use tokio::time::Instant;

use super::Thread;
use crate::runtime::worker::wording;
use crate::store::Error;

const MAX_INTERVAL: Duration = Duration::from_secs(60);

pub struct ProgressMessage {
    /// When it is next updated. This is `None` if there is nowhere to show it.
    due: Option<Instant>,
    interval: Duration,
    is_gated: bool,
}

fn place(run: &Run) -> Option<Destination> {
    if run.request.is_dry {
        return None;
    }
    run.request
        .origin
        .destination()
        .filter(Destination::is_thread)
}

impl ProgressMessage {
    /// Only time at work counts, so a run that merely waited shows none.
    pub fn new(run: &Run, harness: &Harness) -> Self {
        let due = Instant::now() + harness.progress_after.saturating_sub(run.time_used());
        Self {
            due: place(run).map(|_| due),
            interval: harness.progress_after.min(MAX_INTERVAL),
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
    /// Whether `run` has a publishing gate. If its harness is lost, assume that it has.
    pub async fn is_gated(&self, run: &Run) -> Result<bool, Error> {
        let Some(id) = &run.harness else {
            return Ok(false);
        };
        match self.store.harnesses().get(id).await {
            Err(Error::Damaged(_)) => Ok(true),
            harness => Ok(harness?.approvals.publish),
        }
    }

    /// Posts or edits the progress message. Returns false if there is nothing to send.
    pub(super) fn show_progress(&mut self, run: &Run, text: String) -> bool {
        let Some(to) = place(run) else {
            return false;
        };
        let (written, shown) = self.head.progress.clone().unwrap_or_default();
        let hash = digest(&[&text]);
        if hash == shown {
            return false;
        }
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
