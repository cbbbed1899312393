//! Finds what is new in a request, for the trace. An engine sends its whole conversation with every call.

use ratchetd_core::harness::Api;
use ratchetd_core::run::EngineMessage;
use serde_json::Value;

use crate::model::wire::{items, text};
use crate::net::json::some_text;

/// Returns what follows the model's last turn, without the engine's system prompts.
pub fn new_messages(api: Api, body: &Value) -> Vec<EngineMessage> {
    let conversation = match api {
        Api::OpenaiChat | Api::Anthropic => &body["messages"],
        Api::OpenaiResponses => &body["input"],
    };
    if let Some(only) = conversation.as_str() {
        return vec![EngineMessage::User(only.to_owned())];
    }
    let conversation = items(conversation);
    let last_turn = conversation.iter().rposition(is_from_model);
    let mut messages = Vec::new();
    for item in &conversation[last_turn.map_or(0, |last| last + 1)..] {
        if item["role"] == "tool" {
            messages.push(result(&item["tool_call_id"], &item["content"]));
        } else if text(&item["type"]).ends_with("_output") {
            messages.push(result(&item["call_id"], &item["output"]));
        } else if item["role"] == "user" {
            add_user_message(&mut messages, &item["content"]);
        }
    }
    messages
}

fn is_from_model(item: &Value) -> bool {
    let kind = text(&item["type"]);
    item["role"] == "assistant" || kind == "reasoning" || kind.ends_with("_call")
}

/// Anthropic puts the results of tools among the blocks of a user's message.
fn add_user_message(messages: &mut Vec<EngineMessage>, content: &Value) {
    for block in items(content).iter().filter(|block| is_result(block)) {
        messages.push(result(&block["tool_use_id"], &block["content"]));
    }
    let words = as_text(content);
    if !words.is_empty() {
        messages.push(EngineMessage::User(words));
    }
}

fn is_result(block: &Value) -> bool {
    block["type"] == "tool_result"
}

fn result(call_id: &Value, output: &Value) -> EngineMessage {
    EngineMessage::ToolResult {
        call_id: some_text(call_id),
        output: as_text(output),
    }
}

/// Content is a text or a list of parts. A part that is not text, such as an image, is only named.
fn as_text(content: &Value) -> String {
    let Some(parts) = content.as_array() else {
        return text(content).to_owned();
    };
    let describe = |part: &Value| match part["text"].as_str() {
        Some(words) => words.to_owned(),
        None => format!("[{}]", text(&part["type"])),
    };
    let parts = parts.iter().filter(|part| !is_result(part));
    parts.map(describe).collect::<Vec<_>>().join("\n")
}
