//! `/api`. `openapi.json`, beside this file, describes it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use chrono::{Days, NaiveTime, Utc};
use ratchetd_core::event::{Request, Verdict};
use ratchetd_core::id::digest;
use ratchetd_core::run::Status;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::auth::Caller;
use super::failure::Failure;
use super::parameters::Parameters;
use super::{Admin, improvement};
use crate::improve::review;
use crate::os::nonce;
use crate::runtime::activity::PassedOver;
use crate::runtime::ops::{
    self, Detail, Filter, LetterSummary, Missing, Operator, Overall, ScheduleSummary, Watched,
    approvals, index,
};
use crate::store::{self, Topic};

const LARGEST_PAGE: u64 = 200;

pub type Shared = State<Arc<Admin>>;
pub type Answer = Result<Json<Value>, Failure>;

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
        .route("/overview", get(overview))
        .route("/runs", get(runs).post(submit))
        .route("/runs/{id}", get(run))
        .route("/runs/{id}/{action}", post(act_on_run))
        .route("/approvals", get(pending))
        .route("/approvals/{id}/{action}", post(decide))
        .route("/proposals", get(improvement::proposals))
        .route("/proposals/{id}/{action}", post(improvement::decide))
        .route("/versions", get(improvement::versions))
        .route("/dlq", get(letters))
        .route("/dlq/{id}/{action}", post(act_on_letter))
        .route("/schedules", get(schedules))
        .route("/schedules/{agent}/{name}/fire", post(fire))
        .route("/agents/{name}/{action}", post(act_on_agent))
        .route("/ignored", get(passed_over))
        .route("/audit", get(audit))
}

impl Admin {
    pub(super) fn answer(&self, value: impl Serialize) -> Answer {
        let mut value = serde_json::to_value(value)?;
        self.redactor.redact_json(&mut value);
        Ok(Json(value))
    }

    pub(super) fn operator(&self, Extension(Caller(name)): Extension<Caller>) -> Operator<'_> {
        Operator {
            name: name.to_owned(),
            config: &self.config,
            store: &self.store,
        }
    }

    pub(super) async fn status(&self) -> Result<Overall, store::Error> {
        Overall::of(
            &self.config,
            &self.store,
            self.catalogue.approvals(&self.store).await?,
        )
        .await
    }

    async fn find(&self, id: &str) -> anyhow::Result<Watched> {
        let sequence = self
            .catalogue
            .current(&self.store)
            .await?
            .index
            .sequence_of(id)?;
        Watched::at(&self.store, sequence)
            .await?
            .with_context(|| Missing::swept(id))
    }
}

async fn status(State(admin): Shared) -> Answer {
    admin.answer(admin.status().await?)
}

async fn overview(State(admin): Shared, Query(mut query): Query<Parameters>) -> Answer {
    let since = Utc::now().date_naive() - Days::new(query.count("days", 14, 366)? - 1);
    query.finish()?;
    let days = admin
        .catalogue
        .current(&admin.store)
        .await?
        .index
        .days(since.and_time(NaiveTime::MIN).and_utc());
    admin.answer(json!({ "since": since, "days": days }))
}

async fn runs(State(admin): Shared, Query(mut query): Query<Parameters>) -> Answer {
    let filter = Filter {
        agent: query.read("agent", str::parse)?,
        status: query.read("status", |text| text.parse::<Status>())?,
        thread: query.read("thread", str::parse)?,
        since: query.read("since", ops::parse_time)?,
        until: query.read("until", ops::parse_time)?,
    };
    let (before, limit) = (
        query.read("before", str::parse)?,
        query.count("limit", 50, LARGEST_PAGE)?,
    );
    query.finish()?;
    let candidates = admin
        .catalogue
        .current(&admin.store)
        .await?
        .index
        .candidates(&filter, before)
        .collect();
    admin.answer(index::page(&admin.store, candidates, &filter, limit as usize).await?)
}

async fn run(State(admin): Shared, Path(id): Path<String>) -> Answer {
    admin.answer(Detail::of(&admin.store, &admin.find(&id).await?, &admin.redactor).await?)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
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
    State(admin): Shared,
    caller: Extension<Caller>,
    headers: HeaderMap,
    task: Result<Json<Task>, JsonRejection>,
) -> Result<(StatusCode, Json<Value>), Failure> {
    let Json(Task {
        agent,
        task,
        dry_run,
    }) = task.map_err(|refusal| Failure::new(refusal.status(), refusal.body_text()))?;
    let key = idempotency_key(&headers).unwrap_or_else(nonce);
    let request = Request::direct(
        &agent,
        "api",
        &key,
        task,
        dry_run || admin.config.agent(&agent)?.is_shadow,
        Utc::now(),
    );
    let (id, is_new) = (
        request.run_id(),
        admin.operator(caller).submit(&request).await?,
    );
    if !is_new
        && admin
            .store
            .inbox()
            .get(&request.thread.key(), &id)
            .await?
            .is_some_and(|first| {
                (&first.value.text, first.value.is_dry) != (&request.text, request.is_dry)
            })
    {
        return Err(Failure::new(
            StatusCode::CONFLICT,
            "this Idempotency-Key was used for another task, or another dry_run; choose a new one",
        ));
    }
    Ok((
        if is_new {
            StatusCode::CREATED
        } else {
            StatusCode::OK
        },
        Json(json!({ "id": id })),
    ))
}

async fn act_on_run(
    State(admin): Shared,
    caller: Extension<Caller>,
    Path((id, action)): Path<(String, String)>,
    headers: HeaderMap,
) -> Answer {
    let (operator, watched) = (admin.operator(caller), admin.find(&id).await?);
    let key = idempotency_key(&headers);
    admin.answer(match action.as_str() {
        "cancel" => operator.cancel(&watched).await?,
        "rerun" => operator.rerun(&watched, false, key.as_deref()).await?,
        _ => return Err(Failure::no_action(&action)),
    })
}

async fn pending(State(admin): Shared) -> Answer {
    admin.answer(json!({ "approvals": approvals::list(&admin.store).await? }))
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Note {
    note: String,
}

/// The body may be empty.
pub fn note_in(body: &str) -> serde_json::Result<String> {
    if body.trim().is_empty() {
        Ok(String::new())
    } else {
        serde_json::from_str(body).map(|Note { note }| note)
    }
}

async fn decide(
    State(admin): Shared,
    caller: Extension<Caller>,
    Path((id, action)): Path<(String, String)>,
    body: String,
) -> Answer {
    let verdict = match action.as_str() {
        "approve" => Verdict::Approved,
        "reject" => Verdict::Rejected,
        "answer" => Verdict::Said,
        _ => return Err(Failure::no_action(&action)),
    };
    let note = note_in(&body)?;
    admin.answer(
        admin
            .operator(caller)
            .decide(
                &approvals::find_to_decide(&admin.store, &id).await?,
                verdict,
                note,
            )
            .await?,
    )
}

async fn letters(State(admin): Shared) -> Answer {
    let letters = admin.store.dead_letters().list().await?;
    admin.answer(json!({ "letters": letters.iter().map(LetterSummary::of).collect::<Vec<_>>() }))
}

async fn act_on_letter(
    State(admin): Shared,
    caller: Extension<Caller>,
    Path((id, action)): Path<(String, String)>,
) -> Answer {
    let (operator, letter) = (
        admin.operator(caller),
        ops::find_dead_letter(&admin.store, &id).await?,
    );
    admin.answer(match action.as_str() {
        "retry" => operator.retry(&letter).await?,
        "drop" => operator.drop_letter(&letter).await?,
        _ => return Err(Failure::no_action(&action)),
    })
}

async fn schedules(State(admin): Shared) -> Answer {
    let summaries = ScheduleSummary::all(&admin.config, &admin.store).await?;
    admin.answer(json!({ "schedules": summaries }))
}

async fn fire(
    State(admin): Shared,
    caller: Extension<Caller>,
    Path((agent, name)): Path<(String, String)>,
    headers: HeaderMap,
) -> Answer {
    let key = idempotency_key(&headers);
    admin.answer(
        admin
            .operator(caller)
            .fire(&format!("{agent}/{name}"), key.as_deref())
            .await?,
    )
}

async fn act_on_agent(
    State(admin): Shared,
    caller: Extension<Caller>,
    Path((name, action)): Path<(String, String)>,
) -> Answer {
    let operator = admin.operator(caller);
    admin.answer(match action.as_str() {
        "pause" => operator.pause(&name).await?,
        "resume" => operator.resume(&name).await?,
        "rollback" => review::roll_back_agent(&operator, &name, None).await?,
        _ => return Err(Failure::no_action(&action)),
    })
}

async fn passed_over(State(admin): Shared) -> Answer {
    let daemons = admin.store.daemons().list().await?.len();
    let mut events = admin
        .store
        .daemons()
        .ask::<Vec<PassedOver>>(Topic::PassedOver, daemons, Duration::from_secs(2))
        .await?
        .concat();
    events.sort_by_key(|event| std::cmp::Reverse(event.at));
    admin.answer(json!({ "events": events }))
}

async fn audit(State(admin): Shared) -> Answer {
    let entries = admin.store.audit().latest(LARGEST_PAGE as usize).await?;
    admin.answer(json!({ "entries": entries }))
}
