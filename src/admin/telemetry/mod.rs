//! Exports each ended run, from a queue of its own, so that no export can hold a run up. A failed one is counted and
//! logged, and not tried again.

mod otlp;
mod spans;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use prost::Message;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Outline, Run};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName};
use serde_json::json;
use url::Url;

use crate::config::Config;
use crate::net;
use crate::os::jsonl::Rotated;
use crate::os::shutdown::Shutdown;
use crate::runtime::activity::Activity;
use crate::runtime::ops::{Summary, steps};
use crate::store::{Delivery, Disposition, Error, Slots, Store};

const AT_ONCE: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FILE_BYTES: u64 = 10_000_000;

pub struct Exporter {
    store: Store,
    redactor: Redactor,
    activity: Arc<Activity>,
    receiver: Option<(reqwest::Client, Url, HeaderMap)>,
    include_content: bool,
    outcomes: Option<Rotated>,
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
        let receiver = settings.otlp_url.as_ref().map(|base| {
            let url = if base.url().path().ends_with("/v1/traces") {
                base.url().clone()
            } else {
                base.join(["v1", "traces"])
            };
            anyhow::Ok((net::client(&url)?, url, headers))
        });
        let exporter = Self {
            store: store.clone(),
            redactor: config.redactor(),
            activity: activity.clone(),
            receiver: receiver.transpose()?,
            include_content: settings.include_content,
            outcomes: settings.outcomes_file.clone().map(|path| Rotated {
                path,
                largest_file: MAX_FILE_BYTES,
            }),
        };
        // This makes the queue, before any run can end.
        store.run_index().export_queue().backlog().await?;
        store.run_index().export_queue().serve(
            Arc::new(exporter),
            Self::handle,
            Slots::new(AT_ONCE),
            shutdown,
        );
        Ok(())
    }

    async fn handle(self: Arc<Self>, delivery: Arc<Delivery>) -> Result<Disposition, Error> {
        let outline: Outline = delivery.read().await?;
        if outline.status.is_ending()
            && let Some(request) = self
                .store
                .inbox()
                .get(&delivery.thread, &outline.run)
                .await?
        {
            // As it stood then, though it may have been retried since.
            let now = self.store.journal().load_run(request.value, 0).await?;
            let mut run = Run::new(now.request);
            for entry in now.entries {
                run.apply(entry)?;
                if run.ending.is_some() && run.generation == outline.generation {
                    self.report("file", self.write(&run, &outline).await);
                    self.report("otlp", self.send(&run).await);
                    break;
                }
            }
        }
        Ok(Disposition::Done)
    }

    fn report(&self, sink: &'static str, result: anyhow::Result<()>) {
        if let Err(error) = result {
            self.activity.count("export failures", sink);
            tracing::warn!(sink, error = format!("{error:#}"), "an export failed");
        }
    }

    async fn write(&self, run: &Run, outline: &Outline) -> anyhow::Result<()> {
        let Some(file) = self.outcomes.clone() else {
            return Ok(());
        };
        let mut line = json!(Summary::of(run));
        line["ended_at"] = json!(outline.at);
        if !self.include_content {
            line["request"].take();
        }
        self.redactor.redact_json(&mut line);
        let write = move || {
            file.append(&line)
                .with_context(|| format!("cannot write {}", file.path.display()))
        };
        tokio::task::spawn_blocking(write).await?
    }

    async fn send(&self, run: &Run) -> anyhow::Result<()> {
        let Some((http, url, headers)) = &self.receiver else {
            return Ok(());
        };
        let steps = steps::of(&self.store, run, &self.redactor).await?;
        let body = otlp::Export::of(spans::of(
            run,
            &steps,
            self.include_content.then_some(&self.redactor),
        ))
        .encode_to_vec();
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
