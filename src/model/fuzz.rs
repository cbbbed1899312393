//! Fuzzes the reading of models' responses.

use ratchetd_core::harness::{Api, ModelSettings};
use ratchetd_fuzzing::fuzz;
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::error::{Failure, Refusal};
use super::exchange::read_reply;
use crate::config::Model;
use crate::net;

/// Reads `body` as each of the APIs, which also covers a server that mixes their formats.
fn read_as_every_api(content_type: &str, body: &[u8]) {
    let headers = [(
        "content-type".parse().unwrap(),
        content_type.parse().unwrap(),
    )]
    .into_iter()
    .collect();
    let response = net::Response {
        status: StatusCode::OK,
        headers,
        body: body.to_vec(),
    };
    let model: Model = serde_json::from_value(json!({ "api": "anthropic", "name": "m" })).unwrap();
    for api in [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic] {
        let model = ModelSettings {
            api,
            ..model.settings("main")
        };
        match read_reply(&model, &response) {
            Ok(reply) => {
                assert!(
                    reply
                        .calls
                        .iter()
                        .all(|call| call.id.as_ref().is_some_and(|id| !id.is_empty()))
                );
                assert!(reply.usage.tokens() >= reply.usage.output);
            }
            Err(Failure::Reported(body)) => {
                let error = Refusal::read(&body, &response).classify(&model);
                assert!(!error.to_string().is_empty());
            }
            Err(Failure::Malformed(_) | Failure::BrokenOff(_)) => {}
        }
    }
}

#[test]
fn event_streams() {
    let stream = |events: &[Value]| {
        String::from_iter(events.iter().map(|event| format!("data: {event}\n\n")))
    };
    let chunk = |delta| json!({ "choices": [{ "delta": delta, "finish_reason": "tool_calls" }], "usage": { "prompt_tokens": 9 } });
    let block = |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let delta =
        |index, delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let call = json!({ "type": "function_call", "call_id": "c", "name": "f", "arguments": "{}" });
    let seeds = [
        stream(&[
            chunk(
                json!({ "content": "<think>a", "tool_calls": [{ "index": 0, "id": "c", "function": { "name": "f", "arguments": "{" } }] }),
            ),
            chunk(
                json!({ "content": "</think>b", "tool_calls": [{ "index": 0, "function": { "arguments": "}" } }] }),
            ),
        ]) + ": ping\r\n\r\ndata: [DONE]\n\n",
        stream(&[
            json!({ "type": "message_start", "message": { "content": [], "usage": { "input_tokens": 9 } } }),
            block(0, json!({ "type": "text", "text": "" })),
            delta(0, json!({ "type": "text_delta", "text": "a" })),
            block(
                1,
                json!({ "type": "tool_use", "id": "c", "name": "f", "input": {} }),
            ),
            delta(
                1,
                json!({ "type": "input_json_delta", "partial_json": "{\"a\":1}" }),
            ),
            json!({ "type": "content_block_stop", "index": 1 }),
            json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": { "output_tokens": 2 } }),
            json!({ "type": "message_stop" }),
        ]),
        stream(&[
            json!({ "type": "response.output_item.done", "output_index": 0, "item": call }),
            json!({ "type": "response.completed", "response": { "status": "completed", "output": [call] } }),
        ]),
        stream(&[
            json!({ "type": "error", "error": { "type": "overloaded_error", "message": "busy" } }),
        ]),
    ];
    fuzz(&seeds, |input| {
        read_as_every_api("text/event-stream", input)
    });
}

#[test]
fn model_replies() {
    let call = json!({ "id": "c", "function": { "name": "f", "arguments": "{}" } });
    let usage = json!({ "prompt_tokens": u64::MAX, "completion_tokens": 1, "input_tokens": u64::MAX, "output_tokens": 1 });
    let seeds = [
        json!({ "choices": [{ "message": { "content": [{ "text": "a" }], "tool_calls": [call] } }], "usage": usage }),
        json!({ "content": [{ "type": "tool_use", "id": "c", "name": "f", "input": {} }], "stop_reason": "end_turn", "usage": usage }),
        json!({ "status": "completed", "output": [{ "type": "message", "content": [{ "type": "output_text", "text": "a" }] }], "usage": usage }),
    ];
    fuzz(&seeds.map(|seed| seed.to_string()), |input| {
        read_as_every_api("application/json", input)
    });
}

#[test]
fn bedrock_frames() {
    let payload = br#"{"bytes":"eyJ0eXBlIjoibWVzc2FnZV9zdG9wIn0="}"#;
    let length = payload.len() as u32 + 16;
    let frame = [&length.to_be_bytes()[..], &[0; 8], payload, &[0; 4]].concat();
    fuzz(&[frame], |input| {
        read_as_every_api("application/vnd.amazon.eventstream", input)
    });
}
