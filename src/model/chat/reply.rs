//! Reads a chat completion.

use ratchetd_core::conversation::{Finish, Reply, ToolCall, Usage};
use serde_json::Value;

use crate::model::error::Failure;
use crate::model::finish;
use crate::model::wire::{self, text};

pub fn parse_reply(mut body: Value) -> Result<Reply, Failure> {
    let usage = usage_in(std::slice::from_ref(&body));
    let choice = body
        .pointer_mut("/choices/0")
        .ok_or(Failure::Malformed("no chat completion"))?;
    // A gateway reports a failure in mid-answer here, beside the text so far.
    if !choice["error"].is_null() {
        return Err(Failure::Reported(choice.take()));
    }
    if !choice["message"].is_object() {
        return Err(Failure::Malformed("no chat completion"));
    }
    let mut message = choice["message"].take();
    let finish = match text(&message["refusal"]) {
        "" => finish::read(text(&choice["finish_reason"]))?,
        _ => Finish::Declined,
    };
    let calls = read_calls(&mut message)?;
    let content = read_content(&message["content"]);
    // The API refuses a history that holds a turn with neither text nor calls.
    let is_empty = content.trim().is_empty() && calls.is_empty();
    let turn = (!is_empty).then(|| wire::to_raw(&message));
    Ok(Reply {
        raw: turn.into_iter().collect(),
        text: content,
        calls,
        finish,
        usage,
    })
}

/// Reads the usage from a stream's chunks, or from a whole body.
pub fn usage_in(events: &[Value]) -> Usage {
    let usage = match wire::last_at(events, "/usage") {
        Value::Null => wire::last_at(events, "/x_groq/usage"),
        usage => usage,
    };
    wire::openai_usage(usage, "prompt", "completion")
}

fn read_calls(message: &mut Value) -> Result<Vec<ToolCall>, Failure> {
    let mut calls = Vec::new();
    let written = message.get_mut("tool_calls").and_then(Value::as_array_mut);
    for call in written.into_iter().flatten() {
        let id = wire::ensure_call_id(call, "id", &calls);
        let function = call
            .get_mut("function")
            .ok_or(Failure::Malformed("a tool call with no function"))?;
        calls.push(wire::function_call(id, function));
    }
    Ok(calls)
}

/// Content is a text, or a list of parts of which some may be reasoning.
fn read_content(content: &Value) -> String {
    let Some(parts) = content.as_array() else {
        return text(content).to_owned();
    };
    let is_answer = |part: &&Value| matches!(text(&part["type"]), "" | "text" | "output_text");
    let answer_parts = parts.iter().filter(is_answer);
    answer_parts.map(|part| text(&part["text"])).collect()
}
