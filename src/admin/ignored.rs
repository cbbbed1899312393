//! The handler of `/api/ignored`, which asks each daemon for the events that started no run there.

use std::time::Duration;

use axum::extract::State;
use serde_json::json;

use super::{AdminState, ApiResult};
use crate::runtime::ignored::{self, IgnoredReport};
use crate::store::Topic;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn list(State(admin): AdminState) -> ApiResult {
    let daemons = admin.store.daemons();
    let mut running = daemons.list().await?;
    let mut reports: Vec<IgnoredReport> = daemons
        .ask(Topic::IgnoredEvents, running.len(), ANSWER_TIMEOUT)
        .await?;
    // A daemon that only runs agents gets no events, so nothing is forgotten when it restarts.
    running.retain(|daemon| daemon.role.runs_intake());
    reports.retain(|report| running.iter().any(|daemon| daemon.id == report.daemon));
    let since = reports.iter().map(|report| report.since).max();
    let unanswered = running.len().saturating_sub(reports.len());
    let events = ignored::combine(reports);
    admin.respond(json!({ "events": events, "since": since, "unanswered": unanswered }))
}
