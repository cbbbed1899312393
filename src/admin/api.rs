//! The routes under `/api`. `openapi.json`, beside this file, describes them.

use std::sync::Arc;

use anyhow::Context;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use chrono::Utc;
use ratchetd_core::event::{Request, Verdict};
use ratchetd_core::id::digest;
use ratchetd_core::run::Status;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::auth::Caller;
use super::error::ApiError;
use super::parameters::{Parameters, parse_note};
use super::{Admin, AdminState, ApiResult, backtests, improvement};
use super::{overview, run_parts};
use crate::improve::review;
use crate::os::nonce;
use crate::runtime::ops::index::Index;
use crate::runtime::ops::{
    self, DeadLetterSummary, Detail, Filter, Missing, Operator, ScheduleSummary, SystemStatus,
    WatchedRun, approvals,
};
use crate::runtime::ops::{page, time};
use crate::store;

const DEFAULT_PAGE_SIZE: u64 = 50;
const MAX_PAGE_SIZE: u64 = 200;

pub fn routes() -> Router<Arc<Admin>> {
    Router::new()
        .route(
            "/openapi.json",
            get((
                [(header::CONTENT_TYPE, "application/json")],
                include_str!("openapi.json"),
            )),
        )
        .route("/status", get(status))
        .route("/overview", get(overview::figures))
        .route("/runs", get(runs).post(submit))
        .route("/runs/{id}", get(run))
        .route("/runs/{id}/calls/{call}", get(run_parts::call))
        .route("/runs/{id}/steps/{number}", get(run_parts::step))
        .route("/runs/{id}/{action}", post(act_on_run))
        .route("/approvals", get(list_open_questions))
        .route("/approvals/{id}/{action}", post(decide))
        .route("/proposals", get(improvement::proposals))
        .route("/proposals/{id}/{action}", post(improvement::decide))
        .route("/versions", get(improvement::versions))
        .route("/backtests", get(backtests::list))
        .route("/backtests/{id}", get(backtests::report))
        .route("/backtests/{id}/cases/{case}", get(backtests::case))
        .route("/dlq", get(dead_letters))
        .route("/dlq/{id}/{action}", post(act_on_dead_letter))
        .route("/schedules", get(schedules))
        .route("/schedules/{agent}/{name}/fire", post(fire))
        .route("/agents/{name}/{action}", post(act_on_agent))
        .route("/ignored", get(super::ignored::list))
        .route("/audit", get(super::audit::list))
}

impl Admin {
    /// Answers with `value` as JSON, with secrets redacted.
    pub(super) fn respond(&self, value: impl Serialize) -> ApiResult {
        let mut value = serde_json::to_value(value)?;
        self.redactor.redact_json(&mut value);
        Ok(Json(value))
    }

    pub(super) fn operator(&self, Extension(Caller(name)): Extension<Caller>) -> Operator<'_> {
        Operator {
            name,
            config: &self.config,
            store: &self.store,
        }
    }

    pub(super) async fn status(&self) -> Result<SystemStatus, store::Error> {
        let approvals = self.run_cache.approval_count(&self.store).await?;
        SystemStatus::of(&self.config, &self.store, approvals).await
    }

    pub(super) async fn find_run(&self, id: &str) -> anyhow::Result<WatchedRun> {
        let sequence = self.read_index(|index| index.sequence_of(id)).await??;
        WatchedRun::at(&self.store, sequence)
            .await?
            .with_context(|| Missing::swept(id))
    }

    /// Brings the index up to date and reads from it. It is locked only for that long.
    pub(super) async fn read_index<T>(
        &self,
        read: impl FnOnce(&Index) -> T,
    ) -> Result<T, store::Error> {
        let contents = self.run_cache.current(&self.store).await?;
        Ok(read(&contents.index))
    }
}

async fn status(State(admin): AdminState) -> ApiResult {
    admin.respond(admin.status().await?)
}

async fn runs(State(admin): AdminState, Query(mut query): Query<Parameters>) -> ApiResult {
    let zone = query.take("zone", time::parse_zone)?;
    let zone = zone.unwrap_or(chrono_tz::UTC);
    let filter = Filter {
        agent: query.take("agent", str::parse)?,
        status: query.take("status", |text| text.parse::<Status>())?,
        thread: query.take("thread", str::parse)?,
        search: query.take("search", str::parse)?,
        since: query.take("since", |text| time::parse_since(text, &zone))?,
        until: query.take("until", |text| time::parse_until(text, &zone))?,
    };
    let before = query.take("before", str::parse)?;
    let limit = query.take_count("limit", DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)?;
    query.finish()?;
    let candidates = admin
        .read_index(|index| index.candidates(&filter, before).collect())
        .await?;
    let limit = limit as usize;
    admin.respond(page::read(&admin.store, candidates, &filter, limit, &admin.redactor).await?)
}

async fn run(State(admin): AdminState, Path(id): Path<String>) -> ApiResult {
    let watched = admin.find_run(&id).await?;
    admin.respond(Detail::of(&admin.store, &watched, &admin.redactor).await?)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewRun {
    agent: String,
    task: String,
    #[serde(default)]
    dry_run: bool,
}

/// A client that has lost an answer sends the same key again, and gets the same run.
fn idempotency_key(headers: &HeaderMap) -> Option<String> {
    let key = headers
        .get("idempotency-key")
        .filter(|key| !key.is_empty())?;
    Some(digest(&[&hex::encode(key)]))
}

async fn submit(
    State(admin): AdminState,
    caller: Extension<Caller>,
    headers: HeaderMap,
    body: Result<Json<NewRun>, JsonRejection>,
) -> Result<(StatusCode, Json<Value>), ApiError> {
    let Json(body) =
        body.map_err(|rejection| ApiError::new(rejection.status(), rejection.body_text()))?;
    let key = idempotency_key(&headers).unwrap_or_else(nonce);
    let is_dry = body.dry_run || admin.config.agent(&body.agent)?.is_shadow;
    let request = Request::direct(&body.agent, "api", &key, body.task, is_dry, Utc::now());
    let id = request.run_id();
    let response = Json(json!({ "id": id }));
    let is_new = admin.operator(caller).submit(&request).await?;
    if is_new {
        return Ok((StatusCode::CREATED, response));
    }
    if let Some(first) = admin.store.inbox().get(&request.thread.key(), &id).await?
        && (first.value.text != request.text || first.value.is_dry != request.is_dry)
    {
        return Err(ApiError::new(
            StatusCode::CONFLICT,
            "this Idempotency-Key was used for another task, or another dry_run; choose a new one",
        ));
    }
    Ok((StatusCode::OK, response))
}

async fn act_on_run(
    State(admin): AdminState,
    caller: Extension<Caller>,
    Path((id, action)): Path<(String, String)>,
    headers: HeaderMap,
) -> ApiResult {
    let operator = admin.operator(caller);
    let watched = admin.find_run(&id).await?;
    let key = idempotency_key(&headers);
    admin.respond(match action.as_str() {
        "cancel" => operator.cancel(&watched).await?,
        "rerun" => operator.rerun(&watched, false, key.as_deref()).await?,
        _ => return Err(ApiError::unknown_action(&action)),
    })
}

async fn list_open_questions(State(admin): AdminState) -> ApiResult {
    admin.respond(json!({ "approvals": approvals::list(&admin.store).await? }))
}

async fn decide(
    State(admin): AdminState,
    caller: Extension<Caller>,
    Path((id, action)): Path<(String, String)>,
    body: String,
) -> ApiResult {
    let verdict = match action.as_str() {
        "approve" => Verdict::Approved,
        "reject" => Verdict::Rejected,
        "answer" => Verdict::Said,
        _ => return Err(ApiError::unknown_action(&action)),
    };
    let note = parse_note(&body)?;
    let pending = approvals::find_to_decide(&admin.store, &id).await?;
    let operator = admin.operator(caller);
    admin.respond(operator.decide(&pending, verdict, note).await?)
}

async fn dead_letters(State(admin): AdminState) -> ApiResult {
    let letters = admin.store.dead_letters().list().await?;
    let summaries: Vec<_> = letters.iter().map(DeadLetterSummary::of).collect();
    admin.respond(json!({ "letters": summaries }))
}

async fn act_on_dead_letter(
    State(admin): AdminState,
    caller: Extension<Caller>,
    Path((id, action)): Path<(String, String)>,
) -> ApiResult {
    let operator = admin.operator(caller);
    let letter = ops::find_dead_letter(&admin.store, &id).await?;
    admin.respond(match action.as_str() {
        "retry" => operator.retry(&letter).await?,
        "drop" => operator.drop_dead_letter(&letter).await?,
        _ => return Err(ApiError::unknown_action(&action)),
    })
}

async fn schedules(State(admin): AdminState) -> ApiResult {
    let summaries = ScheduleSummary::all(&admin.config, &admin.store).await?;
    admin.respond(json!({ "schedules": summaries }))
}

async fn fire(
    State(admin): AdminState,
    caller: Extension<Caller>,
    Path((agent, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> ApiResult {
    let key = idempotency_key(&headers);
    let id = format!("{agent}/{name}");
    admin.respond(admin.operator(caller).fire(&id, key.as_deref()).await?)
}

async fn act_on_agent(
    State(admin): AdminState,
    caller: Extension<Caller>,
    Path((name, action)): Path<(String, String)>,
) -> ApiResult {
    let operator = admin.operator(caller);
    admin.respond(match action.as_str() {
        "pause" => operator.pause(&name).await?,
        "resume" => operator.resume(&name).await?,
        "rollback" => review::roll_back_agent(&operator, &name, None).await?,
        _ => return Err(ApiError::unknown_action(&action)),
    })
}
