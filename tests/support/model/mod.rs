//! A fake model that speaks all three APIs, and keeps every call.
//!
//! It has no answers of its own. A test says how it answers the agent and the judge, and any other call fails the test.

mod answers;
mod replies;
mod servers;
pub mod streams;
mod wire;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Map, Value, json};
use tokio::sync::watch;

// Each binary that includes this module uses a different part of it.
#[allow(unused_imports)]
pub use self::answers::{
    Answer, calls, fails, fails_criteria, held, reads, runs, says, sends, writes,
};
pub use self::servers::Server;
pub use self::wire::Api;
pub use self::wire::ModelCall;
use self::wire::Wire;
use super::{Violations, recording, wait_until};

pub const KEY: &str = "model-key-0123456789";

type Behaviour = Box<dyn FnMut(&ModelCall) -> Answer + Send>;

pub struct FakeModel {
    agent: Mutex<Behaviour>,
    judge: Mutex<Behaviour>,
    calls: Mutex<Vec<ModelCall>>,
    is_released: watch::Sender<bool>,
    /// The server that the fake behaves as, if it is not the API's own vendor.
    server: Mutex<Option<Server>>,
    refusals: AtomicUsize,
    wire: Wire,
    violations: Violations,
}

impl FakeModel {
    pub fn new(violations: &Violations) -> Arc<Self> {
        Arc::new(Self {
            agent: Mutex::new(Box::new(|_| Answer::Unexpected)),
            judge: Mutex::new(Box::new(|_| Answer::Unexpected)),
            calls: Mutex::default(),
            is_released: watch::Sender::new(false),
            server: Mutex::default(),
            refusals: AtomicUsize::new(0),
            wire: Wire::new(KEY, violations),
            violations: violations.clone(),
        })
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/model/v1/{*api}", axum::routing::post(Self::serve))
            .with_state(self.clone())
    }

    /// Sets the answer to the agent's calls, which are those that do not ask for JSON.
    pub fn acts(&self, behaviour: impl FnMut(&ModelCall) -> Answer + Send + 'static) {
        *self.agent.lock().unwrap() = Box::new(behaviour);
    }

    /// Sets the answer to the calls that ask for JSON: the judge's, and those for intents, goals and proposals.
    pub fn judges(&self, behaviour: impl FnMut(&ModelCall) -> Answer + Send + 'static) {
        *self.judge.lock().unwrap() = Box::new(behaviour);
    }

    /// Gives the agent one answer for each turn of a conversation, so a call that is repeated gets the same answer.
    pub fn script(&self, turns: impl Into<Vec<Answer>>) {
        let turns = turns.into();
        self.acts(move |call| turns.get(call.turn).cloned().unwrap_or(Answer::Unexpected));
    }

    /// Answers the agent with "Answer to: " and the request.
    pub fn echoes(&self) {
        self.acts(|call| says(format!("Answer to: {}", call.last_user_message())));
    }

    /// Has the judge pass both criteria of the fixture's `RUBRIC`.
    pub fn passes_rubric(&self) {
        self.judges(|_| fails_criteria(&[]));
    }

    /// Refuses from now on what `server` refuses, in its words. A refused request is not among the calls.
    pub fn behave_as(&self, server: Server) {
        *self.server.lock().unwrap() = Some(server);
    }

    pub fn refusals(&self) -> usize {
        self.refusals.load(Ordering::Relaxed)
    }

    /// Sends the answers that are held, and holds no more.
    pub fn release(&self) {
        self.is_released.send_replace(true);
    }

    /// Every call so far, oldest first.
    pub fn calls(&self) -> Vec<ModelCall> {
        self.calls.lock().unwrap().clone()
    }

    pub fn agent_calls(&self) -> Vec<ModelCall> {
        let mut calls = self.calls();
        calls.retain(|call| !call.asks_for_json());
        calls
    }

    pub fn judge_calls(&self) -> Vec<ModelCall> {
        let mut calls = self.calls();
        calls.retain(ModelCall::asks_for_json);
        calls
    }

    pub async fn until_called(&self, times: usize) {
        let what = format!("model call {times}");
        wait_until(&what, async || self.calls.lock().unwrap().len() >= times).await;
    }

    async fn serve(
        State(this): State<Arc<Self>>,
        Path(path): Path<String>,
        headers: HeaderMap,
        Json(body): Json<Value>,
    ) -> Response {
        let api = Api::at(&path);
        recording::record("model", "POST", &format!("/v1/{path}"), &body);
        let server = *this.server.lock().unwrap();
        if let Some(refusal) = server.and_then(|server| server.refusal(&body)) {
            this.refusals.fetch_add(1, Ordering::Relaxed);
            return (refusal.0, Json(refusal.1)).into_response();
        }
        let call = this.wire.read(api, &headers, body);
        let reply = |words, tools: &[_]| {
            let body = this.wire.write(api, call.turn, words, tools);
            if call.body["stream"] == true {
                let events = streams::events(api, &body, &call.body);
                ([streams::CONTENT_TYPE], streams::as_text(&events)).into_response()
            } else {
                Json(body).into_response()
            }
        };
        let (role, behaviour) = if call.asks_for_json() {
            ("judge", &this.judge)
        } else {
            ("agent", &this.agent)
        };
        let mut answer = behaviour.lock().unwrap()(&call);
        this.calls.lock().unwrap().push(call.clone());
        loop {
            answer = match answer {
                Answer::Says(text) => return reply(Some(text), &[]),
                Answer::Calls(tools) => return reply(None, &tools),
                Answer::Trickle {
                    chunks,
                    gap,
                    then_hangs,
                } => return streams::trickle(chunks, gap, then_hangs),
                Answer::Http {
                    status,
                    headers,
                    body,
                } => {
                    let status = StatusCode::from_u16(status).unwrap();
                    let body = axum::body::Body::from(body);
                    return (status, AppendHeaders(headers), body).into_response();
                }
                Answer::Held(inner) => {
                    let mut is_released = this.is_released.subscribe();
                    is_released.wait_for(|is_set| *is_set).await.unwrap();
                    *inner
                }
                Answer::Slow(delay, inner) => {
                    tokio::time::sleep(delay).await;
                    *inner
                }
                Answer::Unexpected => {
                    this.violations.record(format!(
                        "an unexpected model call by the {role}, at turn {}: {:.300}",
                        call.turn,
                        call.last_user_message()
                    ));
                    fails(400, json!("the test did not expect this call"))
                }
            };
        }
    }
}

/// A behaviour that gives these answers in order, whatever the call, and expects no more calls.
pub fn in_order(
    answers: impl Into<Vec<Answer>>,
) -> impl FnMut(&ModelCall) -> Answer + Send + 'static {
    let mut answers = answers.into().into_iter();
    move |_| answers.next().unwrap_or(Answer::Unexpected)
}

/// A judge that passes every criterion of any rubric, and drafts five criteria for a goal.
pub fn lenient_judge(call: &ModelCall) -> Answer {
    let mut answer = Map::new();
    for field in call.schema["properties"].as_object().unwrap().keys() {
        let value = match field.as_str() {
            "criteria" => (1..=5).map(|number| format!("Drafted {number}.")).collect(),
            _ => json!({ "reason": "So it is.", "pass": true }),
        };
        answer.insert(field.clone(), value);
    }
    says(Value::Object(answer))
}
