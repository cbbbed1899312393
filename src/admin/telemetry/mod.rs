//! Exports each ended run, from a queue of its own, so that no export can hold a run up.
//!
//! A trace that must be sent again goes back to that queue, which is in the store. So it takes no memory while it
//! waits, and a restart does not lose it. An export that is given up is counted and logged.

mod otlp;
mod receiver;
mod spans;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use chrono::{TimeDelta, Utc};

use ratchetd_core::fault::Fault;
use ratchetd_core::id::ThreadKey;
use ratchetd_core::id::digest;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Outline, Run};
use serde_json::{Value, json};

use self::receiver::Receiver;
use crate::config::Config;
use crate::os::jsonl::Rotated;
use crate::os::shutdown::Shutdown;
use crate::runtime::activity::Activity;
use crate::runtime::ops::{Summary, steps};
use crate::store::{Delivery, Disposition, Error, Slots, Store};

const MAX_CONCURRENT_EXPORTS: usize = 8;
/// A trace is not tried again once its run has been over for this long.
const RETRY_PERIOD: TimeDelta = TimeDelta::hours(1);

const MAX_FILE_BYTES: u64 = 10_000_000;

pub struct Exporter {
    store: Store,
    redactor: Redactor,
    activity: Arc<Activity>,
    receiver: Option<Receiver>,
    include_content: bool,
    outcomes_file: Option<Rotated>,
}

impl Exporter {
    /// Does nothing unless an export is configured.
    pub async fn start(
        config: &Config,
        store: &Store,
        activity: &Arc<Activity>,
        shutdown: &Shutdown,
    ) -> anyhow::Result<()> {
        let settings = &config.settings.telemetry;
        if settings.describe().is_empty() {
            return Ok(());
        }
        let exporter = Self {
            store: store.clone(),
            redactor: config.redactor(),
            activity: activity.clone(),
            receiver: Receiver::new(&config.settings)?,
            include_content: settings.include_content,
            outcomes_file: settings.outcomes_file.clone().map(|path| Rotated {
                path,
                largest_file: MAX_FILE_BYTES,
            }),
        };
        // This creates the queue, before any run can end.
        store.run_index().export_queue().backlog().await?;
        store.run_index().export_queue().serve(
            Arc::new(exporter),
            Self::handle,
            Slots::new(MAX_CONCURRENT_EXPORTS),
            shutdown,
        );
        Ok(())
    }

    async fn handle(self: Arc<Self>, delivery: Arc<Delivery>) -> Result<Disposition, Error> {
        let outline: Outline = delivery.read().await?;
        if !outline.status.is_ending() {
            return Ok(Disposition::Done);
        }
        let Some(run) = self.run_as_it_ended(&delivery.thread, &outline).await? else {
            return Ok(Disposition::Done);
        };
        // A trace that waits for a retry leaves a receipt, so that no daemon writes its outcome a second time.
        let receipt = digest(&[
            "outcome",
            &format!("{}/{}", outline.run, outline.generation),
        ]);
        let written: Option<bool> = self.store.saved_values().get(&receipt).await?;
        if written.is_none()
            && let Err(error) = self.write_outcome(&run, &outline).await
        {
            self.note_failure("file", &format!("{error:#}"));
        }
        match self.export_trace(&run, &outline, delivery.count).await {
            Some(wait) => {
                if written.is_none() {
                    self.store.saved_values().set(&receipt, &true).await?;
                }
                Ok(Disposition::Later(wait))
            }
            None => Ok(Disposition::Done),
        }
    }

    /// Returns how long to wait before the next try, or `None` if the trace was sent or is given up.
    async fn export_trace(&self, run: &Run, outline: &Outline, tries: u32) -> Option<Duration> {
        let receiver = self.receiver.as_ref()?;
        if let Some(pause) = receiver.remaining_pause() {
            // The waiting traces are spread out, so that they do not all arrive as the pause ends.
            return Some(pause.mul_f64(1.0 + fastrand::f64() / 4.0));
        }
        let fault = self.send_trace(receiver, run).await.err()?;
        let Some(wait) = retry_delay(&fault, tries, Utc::now() - outline.at) else {
            self.note_failure("otlp", &fault.to_string());
            return None;
        };
        tracing::warn!(error = %fault, ?wait, "a trace will be exported again");
        Some(wait)
    }

    /// Returns the run as it was at the ending that `outline` records. It may have been retried since.
    async fn run_as_it_ended(
        &self,
        thread: &ThreadKey,
        outline: &Outline,
    ) -> Result<Option<Run>, Error> {
        let Some(request) = self.store.inbox().get(thread, &outline.run).await? else {
            return Ok(None);
        };
        let latest = self.store.journal().load_run(request.value, 0).await?;
        let mut run = Run::new(latest.request);
        for entry in latest.entries {
            run.apply(entry)?;
            if run.ending.is_some() && run.generation == outline.generation {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    fn note_failure(&self, sink: &'static str, error: &str) {
        self.activity.count("export failures", sink);
        tracing::warn!(sink, error, "an export failed");
    }

    async fn write_outcome(&self, run: &Run, outline: &Outline) -> anyhow::Result<()> {
        let Some(file) = self.outcomes_file.clone() else {
            return Ok(());
        };
        let mut line = json!(Summary::of(run));
        line["ended_at"] = json!(outline.at);
        if !self.include_content {
            line["request"] = Value::Null;
        }
        self.redactor.redact_json(&mut line);
        let write = move || {
            file.append(&line)
                .with_context(|| format!("cannot write {}", file.path.display()))
        };
        tokio::task::spawn_blocking(write).await?
    }

    async fn send_trace(&self, receiver: &Receiver, run: &Run) -> Result<(), Fault> {
        let steps = steps::of(&self.store, run, &self.redactor).await?;
        let spans = spans::of(run, &steps, self.include_content, &self.redactor);
        receiver
            .export(&otlp::ExportTraceServiceRequest::of(spans))
            .await
    }
}

/// `age` is the time since the run ended. It decides when to give up, since the store can forget the number of `tries`.
fn retry_delay(fault: &Fault, tries: u32, age: TimeDelta) -> Option<Duration> {
    if age >= RETRY_PERIOD {
        return None;
    }
    let retries = tries.saturating_sub(1);
    fault.retry_in(retries, u32::MAX, fastrand::f64()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_slow_down_and_end_an_hour_after_the_run() {
        let delay = |tries, minutes| {
            retry_delay(
                &Fault::transient("down"),
                tries,
                TimeDelta::minutes(minutes),
            )
        };
        assert_eq!(delay(1, 0).unwrap().as_secs(), 1);
        assert!((300..=375).contains(&delay(20, 59).unwrap().as_secs()));
        assert_eq!(delay(1, 60), None);
    }
}
