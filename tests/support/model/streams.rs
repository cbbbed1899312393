//! Cuts a reply into the events that each vendor would stream.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::Api;

pub const CONTENT_TYPE: (&str, &str) = ("content-type", "text/event-stream");

/// Null stands for `[DONE]`.
pub fn events(api: Api, reply: &Value, request: &Value) -> Vec<Value> {
    match api {
        Api::ChatCompletions => chat_chunks(reply, request),
        Api::Responses => response_events(reply),
        Api::Anthropic => message_events(reply),
    }
}

pub fn as_text(events: &[Value]) -> String {
    let write = |event: &Value| match event {
        Value::Null => "data: [DONE]\n\n".to_owned(),
        event => format!("data: {event}\n\n"),
    };
    events.iter().map(write).collect()
}

pub fn bedrock_frame(event: &Value) -> Vec<u8> {
    let headers = b"\x0b:event-type\x07\0\x05chunk";
    let payload = json!({ "bytes": STANDARD.encode(event.to_string()), "p": "abc" }).to_string();
    let lengths = [16 + headers.len() + payload.len(), headers.len()]
        .map(|length| (length as u32).to_be_bytes());
    [
        lengths.as_flattened(),
        &[0; 4],
        headers,
        payload.as_bytes(),
        &[0; 4],
    ]
    .concat()
}

pub fn trickle(chunks: Vec<String>, gap: Duration, then_hangs: bool) -> Response {
    let chunks = stream::iter(chunks).then(move |chunk| async move {
        tokio::time::sleep(gap).await;
        Ok::<_, Infallible>(chunk)
    });
    let end = stream::pending().take(usize::from(then_hangs));
    ([CONTENT_TYPE], Body::from_stream(chunks.chain(end))).into_response()
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2))
        .into()
}

fn chat_chunks(reply: &Value, request: &Value) -> Vec<Value> {
    let chunk = |delta: Value| json!({ "choices": [{ "delta": delta, "finish_reason": null }] });
    let message = &reply["choices"][0]["message"];
    let mut chunks = vec![chunk(
        json!({ "role": "assistant", "extra_content": message["extra_content"] }),
    )];
    for half in message["content"].as_str().into_iter().flat_map(halves) {
        chunks.push(chunk(json!({ "content": half })));
    }
    let calls = message["tool_calls"].as_array().into_iter().flatten();
    for (index, call) in calls.enumerate() {
        let function = json!({ "name": call["function"]["name"], "arguments": "" });
        let start =
            json!({ "index": index, "id": call["id"], "type": "function", "function": function });
        chunks.push(chunk(json!({ "tool_calls": [start] })));
        for half in halves(call["function"]["arguments"].as_str().unwrap()) {
            let more = json!({ "index": index, "function": { "arguments": half } });
            chunks.push(chunk(json!({ "tool_calls": [more] })));
        }
    }
    chunks.push(json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] }));
    if request["stream_options"]["include_usage"] == true {
        chunks.push(json!({ "choices": [], "usage": reply["usage"] }));
    }
    chunks.push(Value::Null);
    chunks
}

fn response_events(reply: &Value) -> Vec<Value> {
    let mut events = Vec::new();
    for item in reply["output"].as_array().unwrap() {
        events.push(
            json!({ "type": "response.output_item.added", "item": { "type": item["type"] } }),
        );
        events.push(json!({ "type": "response.output_item.done", "item": item }));
    }
    events.push(json!({ "type": "response.completed", "response": reply }));
    events
}

fn message_events(reply: &Value) -> Vec<Value> {
    let mut usage_at_start = reply["usage"].clone();
    usage_at_start["output_tokens"] = json!(1);
    let mut events = vec![
        json!({ "type": "message_start", "message": { "content": [], "usage": usage_at_start } }),
    ];
    for (index, block) in reply["content"].as_array().unwrap().iter().enumerate() {
        let mut start = block.clone();
        let (kind, key, whole) = match block["type"].as_str().unwrap() {
            "tool_use" => {
                start["input"] = json!({});
                (
                    "input_json_delta",
                    "partial_json",
                    block["input"].to_string(),
                )
            }
            "thinking" => {
                start["signature"] = json!("");
                (
                    "signature_delta",
                    "signature",
                    crate::support::text(&block["signature"]),
                )
            }
            _ => {
                start["text"] = json!("");
                ("text_delta", "text", crate::support::text(&block["text"]))
            }
        };
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        for half in halves(&whole) {
            events.push(json!({ "type": "content_block_delta", "index": index, "delta": { "type": kind, key: half } }));
        }
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let usage = json!({ "output_tokens": reply["usage"]["output_tokens"] });
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": reply["stop_reason"] }, "usage": usage }));
    events.push(json!({ "type": "message_stop" }));
    events
}
