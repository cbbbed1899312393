//! Exports each ended run, from a queue of its own, so that no export can hold a run up. A failed export is counted and
//! logged, and not tried again.

mod otlp;
mod spans;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use prost::Message;
use ratchetd_core::id::ThreadKey;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Outline, Run};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName};
use serde_json::{Value, json};
use url::Url;

use crate::config::Config;
use crate::net;
use crate::os::jsonl::Rotated;
use crate::os::shutdown::Shutdown;
use crate::runtime::activity::Activity;
use crate::runtime::ops::{Summary, steps};
use crate::store::{Delivery, Disposition, Error, Slots, Store};

const MAX_CONCURRENT_EXPORTS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FILE_BYTES: u64 = 10_000_000;

pub struct Exporter {
    store: Store,
    redactor: Redactor,
    activity: Arc<Activity>,
    receiver: Option<Receiver>,
    include_content: bool,
    outcomes_file: Option<Rotated>,
}

/// The OTLP endpoint that traces are posted to.
struct Receiver {
    http: reqwest::Client,
    url: Url,
    headers: HeaderMap,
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
        let mut headers = HeaderMap::new();
        for (name, value) in &settings.otlp_headers {
            let name = HeaderName::try_from(name).with_context(|| {
                format!("telemetry.otlp_headers: {name:?} cannot name a header")
            })?;
            headers.insert(name, net::secret_header("", &value.read()?)?);
        }
        let receiver = match &settings.otlp_url {
            Some(base) => {
                let url = if base.url().path().ends_with("/v1/traces") {
                    base.url().clone()
                } else {
                    base.join(["v1", "traces"])
                };
                let http = net::client(&url)?;
                Some(Receiver { http, url, headers })
            }
            None => None,
        };
        let exporter = Self {
            store: store.clone(),
            redactor: config.redactor(),
            activity: activity.clone(),
            receiver,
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
        if outline.status.is_ending()
            && let Some(run) = self.run_as_it_ended(&delivery.thread, &outline).await?
        {
            self.note_failure("file", self.write_outcome(&run, &outline).await);
            self.note_failure("otlp", self.send_trace(&run).await);
        }
        Ok(Disposition::Done)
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

    fn note_failure(&self, sink: &'static str, result: anyhow::Result<()>) {
        if let Err(error) = result {
            self.activity.count("export failures", sink);
            tracing::warn!(sink, error = format!("{error:#}"), "an export failed");
        }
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

    async fn send_trace(&self, run: &Run) -> anyhow::Result<()> {
        let Some(Receiver { http, url, headers }) = &self.receiver else {
            return Ok(());
        };
        let steps = steps::of(&self.store, run, &self.redactor).await?;
        let spans = spans::of(run, &steps, self.include_content, &self.redactor);
        let body = otlp::ExportTraceServiceRequest::of(spans).encode_to_vec();
        let request = http
            .post(url.clone())
            .headers(headers.clone())
            .header(CONTENT_TYPE, "application/x-protobuf");
        let response = net::send("the OTLP receiver", request.body(body).timeout(TIMEOUT)).await?;
        anyhow::ensure!(
            response.status.is_success(),
            "the OTLP receiver answered {}",
            response.status
        );
        Ok(())
    }
}
