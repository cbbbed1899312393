//! `/metrics`, in Prometheus's text format. Every label is an agent's name, which needs no escape, or a fixed word.

use std::fmt::Display;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use ratchetd_core::event::Service;
use ratchetd_core::run::Status;
use ratchetd_core::text::join;

use super::{Admin, AdminState};

use super::cache::{DURATION_BUCKETS, Totals};
use crate::runtime::activity::Activity;
use crate::runtime::ops::{AgentStatus, SystemStatus};
use crate::store::Error;

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// If the store is down, the page has only the metrics of this daemon.
pub async fn page(State(admin): AdminState) -> impl IntoResponse {
    let mut page = Page::default();
    let is_healthy = admin.store.health().problem().await.is_none();
    let is_up = is_healthy && add_store_metrics(&mut page, &admin).await.is_ok();
    page.gauge(
        "store_up",
        "Whether the store answers this daemon and takes writes.",
        u8::from(is_up),
    );
    add_activity(&mut page, &admin.activity);
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], page.0)
}

async fn add_store_metrics(page: &mut Page, admin: &Admin) -> Result<(), Error> {
    let status = admin.status().await?;
    let mut counted = admin.run_cache.current(&admin.store).await?.totals.clone();
    // Every series is there from the start, or its first rise would be missed.
    let mut totals = Vec::new();
    for name in admin.config.agents.keys() {
        totals.push((name.as_str(), counted.remove(name).unwrap_or_default()));
    }
    add_run_counters(page, &totals);
    add_run_durations(page, &totals);
    add_agent_gauges(page, &status.agents);
    add_system_gauges(page, &status);
    Ok(())
}

fn add_run_counters(page: &mut Page, by_agent: &[(&str, Totals)]) {
    let mut runs = page.family(
        "runs_total",
        "counter",
        "Runs that have ended, on any daemon.",
    );
    for (agent, totals) in by_agent {
        for status in Status::ALL.iter().filter(|status| status.is_ending()) {
            let count = totals.runs.get(status).unwrap_or(&0);
            runs.sample(&[("agent", agent), ("status", &status.to_string())], count);
        }
    }
    let mut counter = |name, help, value: fn(&Totals) -> f64| {
        let mut family = page.family(name, "counter", help);
        for (agent, totals) in by_agent {
            family.sample(&[("agent", agent)], value(totals));
        }
    };
    counter("attempts_total", "Attempts of ended runs.", |totals| {
        totals.attempts as f64
    });
    counter("tokens_total", "Tokens of ended runs.", |totals| {
        totals.tokens as f64
    });
    counter("cost_usd_total", "Dollars of ended runs.", |totals| {
        totals.cost_usd
    });
}

fn add_run_durations(page: &mut Page, by_agent: &[(&str, Totals)]) {
    let help = "From a request to its run's ending.";
    let mut histogram = page.family("run_duration_seconds", "histogram", help);
    for (agent, totals) in by_agent {
        for (bound, count) in DURATION_BUCKETS.iter().zip(totals.duration_counts) {
            let bound = if bound.is_finite() {
                bound.to_string()
            } else {
                "+Inf".to_owned()
            };
            histogram.suffixed_sample("_bucket", &[("agent", agent), ("le", &bound)], count);
        }
        let [.., total_count] = totals.duration_counts;
        histogram.suffixed_sample("_sum", &[("agent", agent)], totals.seconds);
        histogram.suffixed_sample("_count", &[("agent", agent)], total_count);
    }
}

fn add_agent_gauges(page: &mut Page, agents: &[AgentStatus]) {
    let mut gauge = |name, help, value: fn(&AgentStatus) -> u64| {
        let mut family = page.family(name, "gauge", help);
        for agent in agents {
            family.sample(&[("agent", &agent.name)], value(agent));
        }
    };
    gauge(
        "queue_waiting",
        "Messages that no worker has taken.",
        |agent| agent.queue.waiting,
    );
    gauge(
        "queue_in_hand",
        "Messages that are taken and not finished.",
        |agent| agent.queue.unacknowledged,
    );
    gauge("agent_paused", "Whether the agent is paused.", |agent| {
        agent.paused.is_some().into()
    });
}

fn add_system_gauges(page: &mut Page, status: &SystemStatus) {
    let undelivered = status.outbox.waiting + status.outbox.unacknowledged;
    page.gauge(
        "outbox_pending",
        "Replies that are not yet delivered.",
        undelivered,
    );
    page.gauge(
        "approvals",
        "Questions that wait for a person.",
        status.approvals,
    );
    page.gauge(
        "dead_letters",
        "Letters in the dead-letter queue.",
        status.dead_letters,
    );
    page.gauge("incidents", "Open incidents.", status.incidents.len());
    page.gauge(
        "daemons",
        "Daemons that answer the roll call.",
        status.daemons.len(),
    );
}

fn add_activity(page: &mut Page, activity: &Activity) {
    page.gauge(
        "steps_in_flight",
        "Steps that this daemon is performing.",
        activity.steps().len(),
    );
    let mut refused = page.family(
        "events_refused_total",
        "counter",
        "Webhooks that got no 2xx.",
    );
    let forges = Service::FORGES.iter().map(|forge| forge.id);
    for source in [Service::SLACK.id]
        .into_iter()
        .chain(forges)
        .chain(["webhook"])
    {
        refused.sample(&[("source", source)], activity.counter("refused", source));
    }
    let mut failures = page.family("export_failures_total", "counter", "Exports that failed.");
    for sink in ["otlp", "file"] {
        failures.sample(&[("sink", sink)], activity.counter("export failures", sink));
    }
}

#[derive(Default)]
struct Page(String);

/// A metric whose samples are being written.
struct Family<'a> {
    page: &'a mut Page,
    name: &'static str,
}

impl Page {
    /// Writes the header of a metric. Its samples must follow.
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> Family<'_> {
        self.0 += &format!("# HELP ratchetd_{name} {help}\n# TYPE ratchetd_{name} {kind}\n");
        Family { page: self, name }
    }

    fn gauge(&mut self, name: &'static str, help: &str, value: impl Display) {
        self.family(name, "gauge", help).sample(&[], value);
    }
}

impl Family<'_> {
    fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.suffixed_sample("", labels, value);
    }

    fn suffixed_sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let mut series = format!("ratchetd_{}{suffix}", self.name);
        if !labels.is_empty() {
            let pairs = labels
                .iter()
                .map(|(name, value)| format!("{name}=\"{value}\""));
            series += &format!("{{{}}}", join(pairs, ","));
        }
        self.page.0 += &format!("{series} {value}\n");
    }
}
