//! Decides what an engine's request is, and whether it may go any further.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use futures_util::StreamExt;
use ratchetd_core::conversation::Usage;
use ratchetd_core::harness::{Api, ModelSettings};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::call::{Call, Operation};
use super::rejection::Rejection;
use super::{PREFIX, Shared, policy, variable_prefix};
use crate::model::endpoint::Hosting;
use crate::model::meter;
use crate::net::json::count_values;

const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_REQUEST_VALUES: usize = 200_000;
/// Any other header could choose another account, or tell a proxy where to send the key.
const PASSED_HEADERS: [&str; 7] = [
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "originator",
    "session-id",
    "x-codex-beta-features",
    "x-openai-internal-codex-responses-lite",
];

pub fn router(shared: Arc<Shared>) -> Router {
    Router::new()
        .route(&format!("{PREFIX}/{{*path}}"), any(serve))
        .with_state(shared)
}

async fn serve(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let api = match api_at(path_of(&request)) {
        Some((api, _)) => api,
        None => shared.model.api,
    };
    let answer = shared.closed.run_until_cancelled(answer(&shared, request));
    let answer = answer.await.unwrap_or_else(|| Err(Rejection::closed()));
    answer.unwrap_or_else(|rejection| {
        tracing::info!(reason = %rejection.message, "an engine's request to its model was refused");
        rejection.response(api)
    })
}

async fn answer(shared: &Arc<Shared>, request: Request) -> Result<Response, Rejection> {
    check_token(shared, request.headers())?;
    let path = path_of(&request);
    if request.method() == Method::GET {
        return answer_get(&shared.model, path);
    }
    let route = api_at(path).filter(|_| request.method() == Method::POST);
    let (api, operation) = route.ok_or_else(|| not_served(&shared.model, path))?;

    // The slot comes before the body, so that a request that waits takes no memory.
    let slot = shared.slots.clone().acquire_owned().await;
    let slot = slot.map_err(|_| Rejection::closed())?;
    let (head, body) = request.into_parts();
    let (body, rejection) = match parse(&head.headers, &receive(body).await?) {
        Ok(body) => {
            let checked = check_api(&shared.model, api)
                .and_then(|()| policy::check(api, &body, &shared.hosted_tools));
            (body, checked.err())
        }
        Err(rejection) => (Value::Null, Some(rejection)),
    };

    // The clouds count tokens through other APIs than Anthropic's, and Anthropic's takes none of the `extra` fields.
    let can_count =
        shared.endpoint.hosting(api) == Hosting::Vendor && shared.model.extra.is_empty();
    if operation == Operation::CountTokens && !can_count && rejection.is_none() {
        let estimate = Usage::estimate(meter::request_bytes(&body), 0);
        return Ok(Json(json!({ "input_tokens": estimate.input })).into_response());
    }
    let mut headers = HeaderMap::new();
    for name in PASSED_HEADERS {
        for value in head.headers.get_all(name) {
            headers.append(name, value.clone());
        }
    }
    let call = Call::new(shared.clone(), api, operation, headers, body, rejection);
    call.start(slot).await
}

/// Returns the path after the version. SDKs differ in whether they add that to the base, so it may be left out.
fn path_of(request: &Request) -> &str {
    let path = request.uri().path();
    let path = path.strip_prefix(PREFIX).unwrap_or(path);
    path.trim_start_matches("/v1").trim_matches('/')
}

fn api_at(path: &str) -> Option<(Api, Operation)> {
    match path {
        "chat/completions" => Some((Api::OpenaiChat, Operation::Reply)),
        "responses" => Some((Api::OpenaiResponses, Operation::Reply)),
        "responses/compact" => Some((Api::OpenaiResponses, Operation::Compact)),
        "messages" => Some((Api::Anthropic, Operation::Reply)),
        "messages/count_tokens" => Some((Api::Anthropic, Operation::CountTokens)),
        _ => None,
    }
}

fn check_token(shared: &Shared, headers: &HeaderMap) -> Result<(), Rejection> {
    let holds_token = |name: &str| {
        let value = headers.get(name).and_then(|value| value.to_str().ok());
        let given = value.and_then(|value| value.split(' ').next_back());
        given.is_some_and(|given| given.as_bytes().ct_eq(shared.token.as_bytes()).into())
    };
    if holds_token("authorization") || holds_token("x-api-key") {
        return Ok(());
    }
    let vendor = variable_prefix(shared.model.api);
    let message = format!("this is not the attempt's key. Send the one in {vendor}_API_KEY.");
    Err(Rejection::new(StatusCode::UNAUTHORIZED, message))
}

/// Either of OpenAI's APIs is let through to a model that is set up for the other, since most servers have both.
fn check_api(model: &ModelSettings, asked: Api) -> Result<(), Rejection> {
    let (spoken, needed) = match (model.api, asked) {
        (Api::Anthropic, Api::OpenaiChat | Api::OpenaiResponses) => ("Anthropic", "OpenAI"),
        (Api::OpenaiChat | Api::OpenaiResponses, Api::Anthropic) => ("OpenAI", "Anthropic"),
        (Api::Anthropic, Api::Anthropic)
        | (Api::OpenaiChat | Api::OpenaiResponses, Api::OpenaiChat | Api::OpenaiResponses) => {
            return Ok(());
        }
    };
    Err(Rejection::invalid(format!(
        "[models.{}] speaks {spoken}'s API, and this request is in {needed}'s. Set engine.model to a model that \
         speaks {needed}'s API, or have the engine use {spoken}'s.",
        model.alias
    )))
}

fn answer_get(model: &ModelSettings, path: &str) -> Result<Response, Rejection> {
    let name = &model.name;
    // Each has the fields of both vendors.
    let entry = json!({
        "id": name, "object": "model", "created": 0, "owned_by": "ratchetd",
        "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z",
    });
    let list = json!({
        "object": "list", "data": [entry], "has_more": false, "first_id": name, "last_id": name,
    });
    match path {
        "models" => Ok(Json(list).into_response()),
        _ if path.starts_with("models/") => Ok(Json(entry).into_response()),
        // Codex tries a WebSocket first, and this status makes it fall back at once.
        "responses" => Err(Rejection::new(
            StatusCode::UPGRADE_REQUIRED,
            "WebSockets are not served. Use POST.",
        )),
        _ => Err(not_served(model, path)),
    }
}

fn not_served(model: &ModelSettings, path: &str) -> Rejection {
    let served = match model.api {
        Api::OpenaiChat | Api::OpenaiResponses => {
            "/v1/chat/completions, /v1/responses and /v1/responses/compact"
        }
        Api::Anthropic => "/v1/messages and /v1/messages/count_tokens",
    };
    let message = format!(
        "/v1/{path:.80} is not served. An engine can only POST to {served}, and GET /v1/models."
    );
    Rejection::new(StatusCode::NOT_FOUND, message)
}

/// Reads the body, and stops once that is over the limit.
async fn receive(body: Body) -> Result<Vec<u8>, Rejection> {
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_REQUEST_BYTES
        && let Some(chunk) = chunks.next().await
    {
        let chunk = chunk.map_err(|_| Rejection::invalid("the request broke off."))?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// The vendor is sent this value and never the engine's bytes. So a key that is written twice cannot show one value
/// to the checks and another to the vendor.
fn parse(headers: &HeaderMap, bytes: &[u8]) -> Result<Value, Rejection> {
    let encoding = headers.get("content-encoding");
    if encoding.is_some_and(|encoding| encoding != "identity") {
        let message = "the request is compressed. Turn that off in the engine.";
        return Err(Rejection::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    if bytes.len() > MAX_REQUEST_BYTES || count_values(bytes) > MAX_REQUEST_VALUES {
        let limit = MAX_REQUEST_BYTES >> 20;
        let message = format!(
            "the request is over {limit} MiB or {MAX_REQUEST_VALUES} JSON values. Shorten the conversation."
        );
        return Err(Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    match serde_json::from_slice(bytes) {
        Ok(fields) => Ok(Value::Object(fields)),
        Err(error) => Err(Rejection::invalid(format!(
            "the request is not a JSON object: {:.200}.",
            error.to_string()
        ))),
    }
}
