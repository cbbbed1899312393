//! Tests how each API's responses are read, and how their errors are classified.

use reqwest::StatusCode;
use serde_json::{Value, json};

use ratchetd_core::conversation::Usage;
use ratchetd_core::harness::Api;

use super::error::{Failure, Refusal};
use super::*;
use crate::config::Model;
use crate::net;

fn read_reply(api: Api, response: &net::Response) -> Result<Reply, Failure> {
    exchange::read_reply(&ModelSettings { api, ..settings() }, response)
}

fn classify(api: Api, response: &net::Response) -> Error {
    let Err(Failure::Reported(body)) = read_reply(api, response) else {
        panic!("no error was reported");
    };
    Refusal::read(&body, response).classify(&settings())
}

fn response(status: u16, headers: &[(&'static str, &str)], body: String) -> net::Response {
    let headers = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    net::Response {
        status: StatusCode::from_u16(status).unwrap(),
        headers,
        body: body.into_bytes(),
    }
}

fn plain(api: Api, body: Value) -> Reply {
    read_reply(api, &response(200, &[], body.to_string())).unwrap()
}

fn streamed(api: Api, events: &[Value], end: &str) -> Result<Reply, error::Failure> {
    let body: String = events
        .iter()
        .map(|event| format!(": keep-alive\r\ndata: {event}\r\n\r\n"))
        .collect();
    read_reply(
        api,
        &response(
            200,
            &[("content-type", "text/event-stream; charset=utf-8")],
            body + end,
        ),
    )
}

fn replayed(reply: &Reply) -> Value {
    serde_json::from_str(&serde_json::to_string(&reply.raw).unwrap()).unwrap()
}

fn settings() -> ModelSettings {
    toml::from_str::<Model>("api = 'openai-chat'\nname = 'm'\nbase_url = 'http://127.0.0.1:1'")
        .unwrap()
        .settings("main")
}

fn disposition(status: u16, headers: &[(&'static str, &str)], body: Value) -> &'static str {
    let response = response(status, headers, body.to_string());
    match classify(Api::OpenaiChat, &response) {
        Error::ContextFull { .. } => "full",
        Error::Fault(Fault::Throttled { .. }) => "throttled",
        Error::Fault(Fault::Transient { .. }) => "transient",
        Error::Fault(Fault::Permanent { .. }) => "permanent",
    }
}

#[test]
fn errors_are_classified_by_whether_a_retry_can_help() {
    let wait = &[("retry-after", "3")][..];
    for (expected, status, headers, error) in [
        (
            "throttled",
            429,
            wait,
            json!({ "code": "rate_limit_exceeded", "message": "see your billing_ page" }),
        ),
        ("transient", 529, &[], json!({ "type": "overloaded_error" })),
        (
            "transient",
            200,
            &[],
            json!({ "code": 502, "message": "upstream" }),
        ),
        ("transient", 400, &[("x-should-retry", "true")], json!({})),
        ("permanent", 500, &[("x-should-retry", "false")], json!({})),
        (
            "permanent",
            429,
            wait,
            json!({ "type": "insufficient_quota" }),
        ),
        (
            "permanent",
            429,
            &[],
            json!({ "code": "project_spend_limit_exceeded" }),
        ),
        (
            "permanent",
            429,
            &[],
            json!({ "details": { "error_code": "enforced_spend_limit_reached" } }),
        ),
        ("permanent", 402, &[], json!({ "type": "billing_error" })),
        ("permanent", 401, &[], json!("bad key")),
        (
            "full",
            400,
            &[],
            json!({ "code": "context_length_exceeded" }),
        ),
        (
            "full",
            400,
            &[],
            json!({ "message": "prompt is too long: 9 > 8" }),
        ),
        (
            "full",
            400,
            &[],
            json!({ "message": "input length and `max_tokens` exceed context limit: 7 + 2 > 8" }),
        ),
        (
            "full",
            400,
            &[],
            json!({ "message": "The input token count (9) exceeds the maximum number of tokens allowed (8)." }),
        ),
    ] {
        assert_eq!(
            disposition(status, headers, json!({ "error": error })),
            expected,
            "{error}"
        );
    }
    assert_eq!(
        disposition(
            429,
            &[],
            json!([{ "error": { "type": "insufficient_quota" } }])
        ),
        "permanent"
    );
}

#[test]
fn an_answer_that_ended_in_an_error_is_no_answer() {
    let choice = json!({ "message": { "content": "Half of" }, "finish_reason": "error", "error": { "code": 502 } });
    assert_eq!(
        disposition(200, &[], json!({ "choices": [choice] })),
        "transient"
    );
}

#[test]
fn a_spend_limit_error_says_to_raise_the_limit() {
    let error = json!({ "type": "invalid_request_error", "message": "You have reached your specified API usage limits." });
    let response = response(
        400,
        &[],
        json!({ "type": "error", "error": error }).to_string(),
    );
    let fault = classify(Api::Anthropic, &response);
    assert!(fault.to_string().ends_with("raise its limit."), "{fault}");
}

#[test]
fn no_body_of_the_wrong_shape_causes_a_panic() {
    let odd = [
        json!(null),
        json!(1),
        json!("x"),
        json!([]),
        json!([1, null]),
        json!({}),
    ];
    let shapes = odd.iter().flat_map(|x| {
        [
            x.clone(),
            json!({ "choices": x, "output": x, "content": x, "usage": x }),
            json!({ "choices": [{ "message": x, "delta": x }], "output": [x], "content": [x] }),
            json!({ "choices": [{ "message": { "content": x, "tool_calls": [x] }, "delta": { "tool_calls": [x] } }] }),
            json!({ "choices": [{ "message": { "tool_calls": [{ "id": x, "function": x }] } }] }),
            json!({ "output": [{ "type": "message", "content": x }], "content": [{ "type": "tool_use", "input": x }] }),
            json!({ "type": "response.completed", "response": x }),
            json!({ "type": "content_block_start", "content_block": x }),
        ]
    });
    for body in shapes {
        for api in [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic] {
            let whole = read_reply(api, &response(200, &[], body.to_string()));
            let stream = streamed(
                api,
                &[body.clone(), json!({ "type": "message_stop" })],
                "data: [DONE]\n\n",
            );
            assert!(
                [whole, stream]
                    .iter()
                    .flatten()
                    .all(|reply| reply.text.len() <= 1),
                "{body}"
            );
        }
    }
}

#[test]
fn loose_chat_replies_are_accepted() {
    let calls = json!([
        { "id": "a", "function": { "name": "f", "arguments": { "x": 1 } } },
        { "id": "b", "function": { "name": "f", "arguments": "{\"x" } },
        { "function": { "name": "f", "arguments": "" } },
    ]);
    let message = json!({ "content": "Hello", "tool_calls": calls });
    let reply = plain(
        Api::OpenaiChat,
        json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }),
    );
    assert_eq!(reply.text, "Hello");
    assert_eq!(
        reply
            .calls
            .iter()
            .map(|call| call.arguments.as_str())
            .collect::<Vec<_>>(),
        [r#"{"x":1}"#, "{\"x", ""]
    );
    let sent_back = &replayed(&reply)[0]["tool_calls"];
    assert_eq!(
        (
            &sent_back[0]["function"]["arguments"],
            &sent_back[1]["function"]["arguments"]
        ),
        (&json!(r#"{"x":1}"#), &json!("{}"))
    );
    assert_eq!(sent_back[2]["id"], json!(reply.calls[2].id));
}

#[test]
fn a_chat_stream_without_indexes_keeps_its_signatures() {
    let delta = |call: Value| json!({ "choices": [{ "delta": { "role": "assistant", "tool_calls": [call] } }] });
    let first = json!({ "id": "a", "extra_content": { "google": { "thought_signature": "s" } }, "function": { "name": "f", "arguments": "{}" } });
    let events = [
        delta(first.clone()),
        delta(json!({ "id": "b", "function": { "name": "g", "arguments": "{\"é" } })),
        delta(json!({ "function": { "arguments": "\":1}" } })),
        json!({ "choices": [], "usage": { "prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": { "cached_tokens": 7 } } }),
    ];
    let reply = streamed(Api::OpenaiChat, &events, "data: [DONE]\n\n").unwrap();
    let second = json!({ "id": "b", "function": { "name": "g", "arguments": "{\"é\":1}" } });
    assert_eq!(
        replayed(&reply),
        json!([{ "role": "assistant", "content": null, "tool_calls": [first, second] }])
    );
    assert_eq!(
        reply.usage,
        Usage {
            input: 3,
            cached_input: 7,
            output: 2,
            ..Usage::default()
        }
    );
    assert!(streamed(Api::OpenaiChat, &events, "").is_err());
}

#[test]
fn an_anthropic_stream_keeps_its_thinking() {
    let start = |index: u32, block: Value| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let delta = |index: u32, delta: Value| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let mut events = vec![
        json!({ "type": "message_start", "message": { "usage": { "input_tokens": 5, "cache_creation_input_tokens": 9, "output_tokens": 1 } } }),
        start(0, json!({ "type": "thinking", "thinking": "" })),
        delta(0, json!({ "type": "signature_delta", "signature": "sig" })),
        start(
            1,
            json!({ "type": "tool_use", "id": "t", "name": "f", "input": {} }),
        ),
        json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": { "input_tokens": null, "output_tokens": 4 } }),
    ];
    assert!(streamed(Api::Anthropic, &events, "").is_err());
    events.push(json!({ "type": "message_stop" }));
    let reply = streamed(Api::Anthropic, &events, "").unwrap();
    let content = json!([{ "type": "thinking", "thinking": "", "signature": "sig" }, { "type": "tool_use", "id": "t", "name": "f", "input": {} }]);
    assert_eq!(
        replayed(&reply),
        json!([{ "role": "assistant", "content": content }])
    );
    assert_eq!(
        reply.usage,
        Usage {
            input: 5,
            cache_write: 9,
            output: 4,
            ..Usage::default()
        }
    );
    events.insert(
        1,
        json!({ "type": "error", "error": { "type": "overloaded_error" } }),
    );
    assert!(matches!(
        streamed(Api::Anthropic, &events, ""),
        Err(error::Failure::Reported(_))
    ));
}

#[test]
fn a_reply_that_failed_its_schema_is_discarded() {
    let content = json!([{ "type": "tool_use", "id": "t", "name": "f", "input": {} }]);
    let reply = plain(
        Api::Anthropic,
        json!({ "content": content, "stop_reason": "schema_enforcement_failed" }),
    );
    assert!(reply.calls.is_empty() && reply.raw.is_empty());
}

#[test]
fn a_responses_stream_is_read_from_its_finished_items() {
    let item = json!({ "type": "message", "phase": "final_answer", "content": [{ "type": "output_text", "text": "Hi" }] });
    let events = [
        json!({ "type": "response.output_item.added", "item": { "type": "message" } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.incomplete", "response": { "status": "incomplete", "incomplete_details": { "reason": "max_output_tokens" } } }),
    ];
    let reply = streamed(Api::OpenaiResponses, &events, "").unwrap();
    assert_eq!(
        (replayed(&reply), reply.text.as_str(), reply.finish),
        (json!([item]), "Hi", Finish::CutOff)
    );
    assert!(streamed(Api::OpenaiResponses, &events[..2], "").is_err());
}

#[test]
fn overflow_is_known_in_every_servers_words() {
    for (status, message) in [
        (
            400,
            "The decoder prompt (length 9000) is longer than the maximum model length of 8192.",
        ),
        (
            400,
            "You passed 8193 input tokens. However, the model's context length is only 8192 tokens",
        ),
        (
            400,
            "Input length (9000) exceeds model's maximum context length (8192).",
        ),
        (
            400,
            "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
        ),
        (400, "Input is too long for requested model."),
        (400, "Prompt exceeds max length"),
        (
            400,
            "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        ),
        (
            400,
            "The number of tokens to keep from the initial prompt is greater than the context length",
        ),
        (
            400,
            "Trying to keep the first 5000 tokens when context the overflows. However, the model is loaded with context length of only 4096 tokens",
        ),
        (
            400,
            "Please reduce the length of the messages or completion.",
        ),
        (
            400,
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        ),
        (400, "Your request exceeded model token limit: 262144"),
        (400, "invalid params, context window exceeds limit"),
        (200, "Your input exceeds the context window of this model."),
        (
            429,
            "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 31538.",
        ),
    ] {
        let quoted = json!({ "message": "Provider returned error", "metadata": { "raw": json!({ "message": message }).to_string() } });
        for body in [
            json!({ "error": { "message": message } }),
            json!({ "error": message }),
            json!({ "object": "error", "message": message }),
            json!({ "error": quoted }),
        ] {
            assert_eq!(disposition(status, &[], body), "full", "{message}");
        }
    }
    for limit in [
        "Too many tokens, please wait before trying again.",
        "Input tokens per minute exceeded. Reduce the length of the messages.",
    ] {
        assert_eq!(
            disposition(429, &[], json!({ "message": limit })),
            "transient"
        );
    }
}

#[test]
fn a_bad_call_that_groq_reports_is_tried_again() {
    let error = json!({ "type": "invalid_request_error", "code": "tool_use_failed", "failed_generation": "prompt is too long" });
    for status in [200, 400] {
        assert_eq!(
            disposition(status, &[], json!({ "error": error })),
            "transient"
        );
    }
}

#[test]
fn only_a_known_end_makes_an_answer_whole() {
    let finish = |reason: Value| {
        let body =
            json!({ "choices": [{ "message": { "content": "Half" }, "finish_reason": reason }] });
        let reply = read_reply(Api::OpenaiChat, &response(200, &[], body.to_string()));
        reply.ok().map(|reply| reply.finish)
    };
    for whole in [
        json!(null),
        json!(""),
        json!("stop"),
        json!("eos"),
        json!("STOP"),
    ] {
        assert_eq!(finish(whole), Some(Finish::Complete));
    }
    assert_eq!(finish(json!("model_length")), Some(Finish::CutOff));
    assert_eq!(
        finish(json!("content_filter: RECITATION")),
        Some(Finish::Declined)
    );
    for broken in [
        "insufficient_system_resource",
        "abort",
        "error",
        "new_reason",
    ] {
        assert_eq!(finish(json!(broken)), None);
    }
}

#[test]
fn thinking_that_only_the_total_shows_is_output() {
    let usage = json!({ "prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109 });
    let body = json!({ "choices": [{ "message": { "content": "Hi" } }], "usage": usage });
    let expected = Usage {
        input: 35,
        output: 74,
        ..Usage::default()
    };
    assert_eq!(plain(Api::OpenaiChat, body).usage, expected);
}

fn chat_stream(deltas: &[Value]) -> Reply {
    let chunk = |delta| json!({ "choices": [{ "delta": delta }] });
    let events = Vec::from_iter(deltas.iter().map(chunk));
    streamed(Api::OpenaiChat, &events, "data: [DONE]\n\n").unwrap()
}

#[test]
fn parallel_calls_are_told_apart_however_they_are_numbered() {
    let piece = |index: Value, id: &str, name: &str, arguments: &str| json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name, "arguments": arguments } }] });
    let zero = || json!(0);
    for deltas in [
        vec![
            piece(zero(), "a", "f", r#"{"n":1}"#),
            piece(zero(), "b", "f", r#"{"n":2}"#),
        ],
        vec![
            piece(zero(), "", "f", r#"{"n":1}"#),
            piece(zero(), "", "f", r#"{"n":2}"#),
        ],
        vec![
            piece(json!(null), "a", "f", r#"{"n":1}"#),
            piece(json!(null), "a", "f", r#"{"n":2}"#),
        ],
        vec![
            piece(zero(), "a", "f", "{"),
            piece(json!(1), "b", "f", r#"{"n":"#),
            piece(zero(), "a", "f", r#""n":1}"#),
            piece(json!(1), "new", "", "2}"),
        ],
    ] {
        let calls = chat_stream(&deltas).calls;
        let arguments = Vec::from_iter(calls.iter().map(|call| &call.arguments));
        assert_eq!(arguments, [r#"{"n":1}"#, r#"{"n":2}"#], "{deltas:?}");
        assert_ne!(calls[0].id, calls[1].id);
    }
}

#[test]
fn signed_reasoning_is_joined_by_its_index() {
    let detail = |index: u8, key: &str, value: &str| json!({ "reasoning_details": [{ "type": "reasoning.text", "format": "v1", "index": index, key: value }] });
    let sealed = |data: &str| json!({ "type": "reasoning.encrypted", "index": 0, "data": data });
    let reply = chat_stream(&[
        detail(0, "text", "One "),
        detail(1, "text", "Other."),
        detail(0, "text", "thought."),
        detail(0, "signature", "signed"),
        json!({ "reasoning_details": [sealed("a"), sealed("b")], "content": "Hi" }),
    ]);
    assert_eq!(
        replayed(&reply)[0]["reasoning_details"],
        json!([
            { "type": "reasoning.text", "format": "v1", "index": 0, "text": "One thought.", "signature": "signed" },
            { "type": "reasoning.text", "format": "v1", "index": 1, "text": "Other." },
            sealed("a"),
            sealed("b"),
        ])
    );
}

#[test]
fn reasoning_in_parts_of_the_content_is_not_the_answer() {
    let thought = |text: &str| json!({ "content": [{ "type": "thinking", "thinking": [{ "type": "text", "text": text }] }] });
    let reply = chat_stream(&[
        json!({ "content": "" }),
        thought("Let me "),
        thought("see."),
        json!({ "content": "Hel" }),
        json!({ "content": [{ "type": "text", "text": "lo" }] }),
    ]);
    assert_eq!(reply.text, "Hello");
    assert_eq!(
        replayed(&reply)[0]["content"][0],
        thought("Let me see.")["content"][0]
    );
}

#[test]
fn an_error_in_mid_stream_is_found_wherever_it_is_put() {
    let half = [json!({ "choices": [{ "delta": { "content": "Half" } }] })];
    for error in [
        r#"data: {"choices":[],"x_groq":{"error":"over_capacity"}}"#,
        "event: error\ndata: {\"message\":\"boom\"}",
        r#"error: {"code":500,"message":"boom"}"#,
    ] {
        let reply = streamed(
            Api::OpenaiChat,
            &half,
            &format!("{error}\n\ndata: [DONE]\n\n"),
        );
        assert!(matches!(reply, Err(Failure::Reported(_))), "{error}");
    }
}

#[test]
fn an_error_does_not_quote_the_models_reasoning() {
    let body =
        json!({ "error": "error parsing tool call: raw='We need to look', err=invalid character" });
    let error = classify(Api::OpenaiChat, &response(500, &[], body.to_string()));
    assert_eq!(
        error.to_string(),
        "the model m answered 500: error parsing tool call"
    );
}
