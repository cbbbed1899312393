//! Reads a message.

use ratchetd_core::conversation::{Finish, Reply, ToolCall, Usage};
use serde_json::{Value, json};

use crate::model::error::Failure;
use crate::model::finish;
use crate::model::wire::{self, text, tokens};

pub fn parse_reply(mut body: Value) -> Result<Reply, Failure> {
    let usage = read_usage(&body["usage"]);
    let stop_reason = text(&body["stop_reason"]).to_owned();
    let blocks = body
        .get_mut("content")
        .and_then(Value::as_array_mut)
        .ok_or(Failure::Malformed("no message"))?;
    let finish = if stop_reason == "schema_enforcement_failed" {
        blocks.clear();
        Finish::Complete
    } else {
        finish::read(&stop_reason)?
    };

    let mut answer = String::new();
    let mut calls = Vec::new();
    for block in blocks.iter_mut() {
        match text(&block["type"]) {
            "text" => answer.push_str(text(&block["text"])),
            "tool_use" => calls.push(tool_call(block, &calls)),
            _ => {}
        }
    }
    // The API refuses a history that holds a blank text block.
    blocks.retain(|block| block["type"] != "text" || !text(&block["text"]).trim().is_empty());
    let turn = (!blocks.is_empty())
        .then(|| wire::to_raw(&json!({ "role": "assistant", "content": blocks })));
    Ok(Reply {
        raw: turn.into_iter().collect(),
        text: answer,
        calls,
        finish,
        usage,
    })
}

pub fn read_usage(usage: &Value) -> Usage {
    Usage {
        input: tokens(&usage["input_tokens"]),
        cached_input: tokens(&usage["cache_read_input_tokens"]),
        cache_write: tokens(&usage["cache_creation_input_tokens"]),
        output: tokens(&usage["output_tokens"]),
        ..Usage::default()
    }
}

fn tool_call(block: &mut Value, earlier: &[ToolCall]) -> ToolCall {
    let arguments = match &block["input"] {
        // The input is text if a stream was cut off inside it.
        Value::String(incomplete) => incomplete.clone(),
        input => input.to_string(),
    };
    // The stored turn must hold an object.
    if !block["input"].is_object() {
        block["input"] = json!({});
    }
    ToolCall {
        id: Some(wire::ensure_call_id(block, "id", earlier)),
        name: text(&block["name"]).to_owned(),
        arguments,
    }
}
