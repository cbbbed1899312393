//! `/metrics`, in Prometheus's text format. Every label is an agent's name, which needs no escape, or a fixed word.

use std::fmt::Display;

use axum::http::header;
use axum::response::IntoResponse;
use ratchetd_core::run::Status;

use super::Admin;
use super::catalogue::{SECONDS, Totals};
use crate::runtime::ops::AgentStatus;
use crate::store::Error;

#[derive(Default)]
struct Page(String);

impl Page {
    /// Each sample is what follows the name, such as its labels, and its value.
    fn add<T: Display>(
        &mut self,
        name: &str,
        kind: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, T)>,
    ) {
        self.0 += &format!("# HELP ratchetd_{name} {help}\n# TYPE ratchetd_{name} {kind}\n");
        self.0.extend(
            samples
                .into_iter()
                .map(|(labels, value)| format!("ratchetd_{name}{labels} {value}\n")),
        );
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.add(name, "gauge", help, [(String::new(), value)]);
    }
}

pub async fn page(admin: &Admin) -> impl IntoResponse + use<> {
    let mut page = Page::default();
    let is_up =
        admin.store.health().problem().await.is_none() && of_store(admin, &mut page).await.is_ok();
    page.gauge(
        "store_up",
        "Whether the store answers this daemon and takes writes.",
        u8::from(is_up),
    );
    page.gauge(
        "steps_in_flight",
        "Steps that this daemon is performing.",
        admin.activity.steps().len(),
    );
    let counted = |name, label: &'static str, values: &[&'static str]| {
        let sample = |value: &&'static str| {
            (
                format!("{{{label}=\"{value}\"}}"),
                admin.activity.counted(name, value),
            )
        };
        values.iter().map(sample).collect::<Vec<_>>()
    };
    page.add(
        "events_refused_total",
        "counter",
        "Webhooks that got no 2xx.",
        counted("refused", "source", &["slack", "github", "webhook"]),
    );
    page.add(
        "export_failures_total",
        "counter",
        "Exports that failed.",
        counted("export failures", "sink", &["otlp", "file"]),
    );
    (
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        page.0,
    )
}

async fn of_store(admin: &Admin, page: &mut Page) -> Result<(), Error> {
    let overall = admin.status().await?;
    let known = admin.catalogue.current(&admin.store).await?.totals.clone();
    // Every series is there from the start, or its first rise would be missed.
    let totals: Vec<_> = admin
        .config
        .agents
        .keys()
        .map(|name| (name, known.get(name).cloned().unwrap_or_default()))
        .collect();

    let runs = totals.iter().flat_map(|(agent, totals)| {
        let endings = Status::ALL.iter().filter(|status| status.is_ending());
        endings.map(move |status| {
            (
                format!("{{agent=\"{agent}\",status=\"{status}\"}}"),
                totals.runs.get(status).unwrap_or(&0),
            )
        })
    });
    page.add(
        "runs_total",
        "counter",
        "Runs that have ended, on any daemon.",
        runs,
    );
    let each = |value: fn(&Totals) -> f64| {
        totals
            .iter()
            .map(move |(agent, totals)| (format!("{{agent=\"{agent}\"}}"), value(totals)))
    };
    page.add(
        "attempts_total",
        "counter",
        "Attempts of ended runs.",
        each(|totals| totals.attempts as f64),
    );
    page.add(
        "tokens_total",
        "counter",
        "Tokens of ended runs.",
        each(|totals| totals.tokens as f64),
    );
    page.add(
        "cost_usd_total",
        "counter",
        "Dollars of ended runs.",
        each(|totals| totals.cost_usd),
    );
    let durations = totals.iter().flat_map(
        |(
            agent,
            Totals {
                within, seconds, ..
            },
        )| {
            let buckets = SECONDS.iter().zip(within).map(move |(most, runs)| {
                let most = if most.is_finite() {
                    most.to_string()
                } else {
                    "+Inf".to_owned()
                };
                (
                    format!("_bucket{{agent=\"{agent}\",le=\"{most}\"}}"),
                    *runs as f64,
                )
            });
            let sums = [
                ("sum", *seconds),
                ("count", within[SECONDS.len() - 1] as f64),
            ];
            buckets
                .chain(sums.map(|(part, value)| (format!("_{part}{{agent=\"{agent}\"}}"), value)))
        },
    );
    page.add(
        "run_duration_seconds",
        "histogram",
        "From a request to its run's ending.",
        durations,
    );

    let each = |value: fn(&AgentStatus) -> u64| {
        overall
            .agents
            .iter()
            .map(move |agent| (format!("{{agent=\"{}\"}}", agent.name), value(agent)))
    };
    page.add(
        "queue_waiting",
        "gauge",
        "Messages that no worker has taken.",
        each(|agent| agent.queue.waiting),
    );
    page.add(
        "queue_in_hand",
        "gauge",
        "Messages that are taken and not finished.",
        each(|agent| agent.queue.unacknowledged),
    );
    page.add(
        "agent_paused",
        "gauge",
        "Whether the agent is paused.",
        each(|agent| agent.paused.is_some().into()),
    );
    page.gauge(
        "outbox_pending",
        "Replies that are not yet delivered.",
        overall.outbox.waiting + overall.outbox.unacknowledged,
    );
    page.gauge(
        "approvals",
        "Questions that wait for a person.",
        overall.approvals,
    );
    page.gauge(
        "dead_letters",
        "Letters in the dead-letter queue.",
        overall.dead_letters,
    );
    page.gauge("incidents", "Open incidents.", overall.incidents.len());
    page.gauge(
        "daemons",
        "Daemons that answer the roll call.",
        overall.daemons.len(),
    );
    Ok(())
}
