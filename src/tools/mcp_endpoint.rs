//! Offers the agent's MCP tools to an engine, as one MCP server over streamable HTTP.
//!
//! It calls no tool itself. Each call goes to its owner, which decides on it and records it as for the built-in agent.
//! There are no sessions and no event streams: each POST gets one JSON answer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use ratchetd_core::conversation::{ToolCall, ToolSpec};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::{clip, join};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::net::json::count_values;
use crate::os::nonce;

const SERVER_NAME: &str = "ratchetd";
const PATH: &str = "/mcp";
/// The versions of the protocol that it speaks, with the newest first.
const VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const MAX_REQUEST_BYTES: usize = 4 << 20;
const MAX_REQUEST_VALUES: usize = 20_000;
const MAX_QUEUED_CALLS: usize = 16;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;

/// Where an engine reaches an MCP server over streamable HTTP.
pub struct McpAddress {
    pub name: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
}

/// The owner's end of the server. Dropping it revokes the token, and fails the calls that have no answer yet.
pub struct McpEndpoint {
    shared: Arc<Shared>,
    calls: mpsc::Receiver<McpCall>,
}

/// A call that waits for its result. Dropping it tells the engine that there is none.
pub struct McpCall {
    pub call: ToolCall,
    result: oneshot::Sender<Value>,
}

struct Shared {
    /// The value that the `Authorization` header must have.
    authorization: String,
    tools: Vec<ToolSpec>,
    calls: mpsc::Sender<McpCall>,
    /// A way to cancel each open call, by the ID of its request.
    open: Mutex<HashMap<String, CancellationToken>>,
}

/// A JSON-RPC error's code and message.
type Refusal = (i32, String);

impl McpEndpoint {
    pub fn new(tools: Vec<ToolSpec>) -> Result<Self, Fault> {
        let mut token = [0; 32];
        getrandom::fill(&mut token).map_err(|error| {
            Fault::transient(format!("the system gives no random numbers: {error}"))
        })?;
        let (sender, calls) = mpsc::channel(MAX_QUEUED_CALLS);
        let shared = Arc::new(Shared {
            authorization: format!("Bearer {}", hex::encode(token)),
            tools,
            calls: sender,
            open: Mutex::default(),
        });
        Ok(Self { shared, calls })
    }

    /// Returns a router that has only this server's path, so that it can be merged with others.
    pub fn router(&self) -> Router {
        Router::new()
            .route(PATH, post(handle))
            .with_state(self.shared.clone())
    }

    /// Describes the server for an engine that reaches the router at `origin`.
    pub fn server(&self, origin: &str) -> McpAddress {
        let authorization = self.shared.authorization.clone();
        McpAddress {
            name: SERVER_NAME.to_owned(),
            url: format!("{origin}{PATH}"),
            headers: vec![("Authorization".to_owned(), authorization)],
        }
    }

    /// Waits for a call of one of the tools. It is safe to cancel.
    pub async fn next_call(&mut self) -> McpCall {
        loop {
            match self.calls.recv().await {
                Some(call) if call.is_abandoned() => {}
                Some(call) => return call,
                // `shared` holds a sender, so the channel stays open.
                None => std::future::pending().await,
            }
        }
    }
}

impl McpCall {
    pub fn answer(self, text: &str, is_error: bool) {
        self.result.send(tool_result(text, is_error)).ok();
    }

    /// Whether the engine has cancelled the call or hung up, and so would never see its result.
    pub fn is_abandoned(&self) -> bool {
        self.result.is_closed()
    }
}

async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    if !shared.is_authorized(&request) {
        let refusal = failure(
            &Value::Null,
            (INVALID_REQUEST, "the token is not valid".into()),
        );
        return (StatusCode::UNAUTHORIZED, Json(refusal)).into_response();
    }
    let body = axum::body::to_bytes(request.into_body(), MAX_REQUEST_BYTES).await;
    let Some(body) = body
        .ok()
        .filter(|body| count_values(body) <= MAX_REQUEST_VALUES)
    else {
        let limit = MAX_REQUEST_BYTES >> 20;
        let why = format!("a request may have {limit} MiB and {MAX_REQUEST_VALUES} values at most");
        let refusal = failure(&Value::Null, (INVALID_REQUEST, why));
        return (StatusCode::PAYLOAD_TOO_LARGE, Json(refusal)).into_response();
    };
    let answer = match serde_json::from_slice(&body) {
        Ok(Value::Array(batch)) => shared.answer_batch(batch).await,
        Ok(message) => shared.answer(&message).await,
        Err(error) => {
            let why = format!("the request is not JSON: {error}");
            let refusal = failure(&Value::Null, (PARSE_ERROR, why));
            return (StatusCode::BAD_REQUEST, Json(refusal)).into_response();
        }
    };
    match answer {
        Some(answer) => Json(answer).into_response(),
        None => StatusCode::ACCEPTED.into_response(),
    }
}

impl Shared {
    fn is_authorized(&self, request: &Request) -> bool {
        let expected = self.authorization.as_bytes();
        let given = request.headers().get(header::AUTHORIZATION);
        !self.calls.is_closed()
            && given.is_some_and(|given| given.as_bytes().ct_eq(expected).into())
    }

    /// Version 2025-03-26 of the protocol has batches.
    async fn answer_batch(&self, batch: Vec<Value>) -> Option<Value> {
        if batch.len() > MAX_QUEUED_CALLS {
            let why = format!("a batch may have {MAX_QUEUED_CALLS} messages at most");
            return Some(failure(&Value::Null, (INVALID_REQUEST, why)));
        }
        let mut answers = Vec::new();
        for message in &batch {
            answers.extend(self.answer(message).await);
        }
        (!answers.is_empty()).then_some(Value::Array(answers))
    }

    /// Returns `None` for a notification.
    async fn answer(&self, message: &Value) -> Option<Value> {
        let id = &message["id"];
        let params = &message["params"];
        let outcome = match message["method"].as_str() {
            None => Err((INVALID_REQUEST, "the message names no method".to_owned())),
            Some("notifications/cancelled") => {
                self.cancel(&params["requestId"]);
                return None;
            }
            Some(_) if id.is_null() => return None,
            Some("initialize") => Ok(introduction(params)),
            Some("ping") => Ok(json!({})),
            Some("tools/list") => Ok(self.list_tools()),
            Some("tools/call") => self.call_tool(id, params).await,
            Some(other) => Err((
                METHOD_NOT_FOUND,
                format!("this server has only tools, and no `{}`", clip(other, 100)),
            )),
        };
        Some(match outcome {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(refusal) => failure(id, refusal),
        })
    }

    fn list_tools(&self) -> Value {
        let describe = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "inputSchema": tool.parameters});
        json!({"tools": self.tools.iter().map(describe).collect::<Vec<_>>()})
    }

    async fn call_tool(&self, id: &Value, params: &Value) -> Result<Value, Refusal> {
        let call = self.read_call(params)?;
        let (cancelled, _closes_call) = self.open_call(id);
        let hand_over = async {
            let (result, receiver) = oneshot::channel();
            self.calls.send(McpCall { call, result }).await.ok()?;
            receiver.await.ok()
        };
        let result = cancelled.run_until_cancelled(hand_over).await.flatten();
        Ok(result.unwrap_or_else(|| tool_result("The call was stopped, and has no result.", true)))
    }

    fn read_call(&self, params: &Value) -> Result<ToolCall, Refusal> {
        let name = params["name"].as_str().unwrap_or_default();
        if !self.tools.iter().any(|tool| tool.name == name) {
            let choices = join(self.tools.iter().map(|tool| &tool.name), ", ");
            let why = format!(
                "there is no tool `{}`; use one of {choices}",
                clip(name, 100)
            );
            return Err((INVALID_PARAMS, why));
        }
        let arguments = match &params["arguments"] {
            Value::Null => "{}".to_owned(),
            object @ Value::Object(_) => object.to_string(),
            _ => return Err((INVALID_PARAMS, "`arguments` must be an object".to_owned())),
        };
        Ok(ToolCall {
            id: Some(format!("mcp_{}", nonce())),
            name: name.to_owned(),
            arguments,
        })
    }

    /// Notes a call as open until the guard is dropped. The token says when the engine cancels it.
    fn open_call(&self, id: &Value) -> (CancellationToken, DropGuard) {
        let token = CancellationToken::new();
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|_, token| !token.is_cancelled());
        open.insert(id.to_string(), token.clone());
        (token.clone(), token.drop_guard())
    }

    fn cancel(&self, id: &Value) {
        let open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(token) = open.get(&id.to_string()) {
            token.cancel();
        }
    }
}

/// Answers `initialize` with the client's own version of the protocol, or else with the newest.
fn introduction(params: &Value) -> Value {
    let wanted = &params["protocolVersion"];
    let version = VERSIONS.into_iter().find(|version| wanted == version);
    json!({
        "protocolVersion": version.unwrap_or(VERSIONS[0]),
        "capabilities": {"tools": {}},
        "serverInfo": {"name": SERVER_NAME, "version": env!("CARGO_PKG_VERSION")},
    })
}

fn tool_result(text: &str, is_error: bool) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": is_error})
}

pub(super) fn failure(id: &Value, (code, message): Refusal) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}
