//! Writes requests for Anthropic's Messages API, and reads its replies.

use std::collections::BTreeMap;

use ratchetd_core::conversation::{
    Finish, Image, Message, Prompt, Reply, ToolCall, ToolResult, Usage,
};
use ratchetd_core::harness::ModelSettings;
use serde_json::{Map, Value, json};

use super::error::Failure;
use super::wire::{self, Item, text, tokens};

/// The version that other servers imitate, and that still takes a temperature.
pub const VERSION: &str = "2023-06-01";
/// The API requires `max_tokens`, and thinking counts against it.
const DEFAULT_MAX_TOKENS: u32 = 16_000;

pub fn request_body(model: &ModelSettings, prompt: &Prompt<'_>) -> Vec<u8> {
    let mut messages = Vec::new();
    for message in &prompt.messages {
        match message {
            Message::User(text) => {
                add_to_user_turn(&mut messages, json!({ "type": "text", "text": text }))
            }
            Message::Image(image) => add_to_user_turn(&mut messages, image_block(image)),
            Message::EarlierAnswer(text) => messages.push(wire::text_item("assistant", *text)),
            Message::Assistant(reply) => messages.extend(wire::replayed(&reply.raw)),
            Message::Tool(result) => add_result(&mut messages, result),
        }
    }
    let tools = prompt.tools.iter().map(
        |tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters }),
    );
    let fields = json!({
        "max_tokens": model.max_output_tokens.map_or(DEFAULT_MAX_TOKENS, |limit| limit.get()),
        "system": prompt.system,
        // Writing the cache costs extra, and a question answered in JSON has no next turn to read it.
        "cache_control": prompt.schema.is_none().then(|| json!({ "type": "ephemeral" })),
        "output_config": prompt.schema.as_ref().map(|schema| json!({ "format": { "type": "json_schema", "schema": schema } })),
    });
    wire::request_body(model, fields, tools, "messages", &messages)
}

fn image_block(image: &Image) -> Value {
    let source = json!({ "type": "base64", "media_type": image.media_type, "data": image.base64 });
    json!({ "type": "image", "source": source })
}

fn add_result(messages: &mut Vec<Item<'_>>, result: &ToolResult) {
    let image = result.image.as_ref().map(image_block);
    let Some(id) = &result.call_id else {
        let text = json!({ "type": "text", "text": wire::result_as_text(result) });
        for block in [text].into_iter().chain(image) {
            add_to_user_turn(messages, block);
        }
        return;
    };
    let content = match image {
        Some(image) => json!([{ "type": "text", "text": result.output }, image]),
        None => json!(result.output),
    };
    let block = json!({ "type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.is_error });
    add_to_user_turn(messages, block);
}

/// All the results of one turn's calls must come in one message.
fn add_to_user_turn(messages: &mut Vec<Item<'_>>, block: Value) {
    if let Some(Item::Json(last)) = messages.last_mut()
        && let Some(blocks) = last["content"].as_array_mut()
    {
        blocks.push(block);
    } else {
        messages.push(Item::Json(json!({ "role": "user", "content": [block] })));
    }
}

pub fn parse_reply(mut body: Value) -> Result<Reply, Failure> {
    let usage = Usage {
        input: tokens(&body["usage"]["input_tokens"]),
        cached_input: tokens(&body["usage"]["cache_read_input_tokens"]),
        cache_write: tokens(&body["usage"]["cache_creation_input_tokens"]),
        output: tokens(&body["usage"]["output_tokens"]),
        ..Usage::default()
    };
    let stop_reason = text(&body["stop_reason"]).to_owned();
    let blocks = body
        .get_mut("content")
        .and_then(Value::as_array_mut)
        .ok_or(Failure::Malformed("no message"))?;
    // The API refuses a history that holds an empty text block.
    blocks.retain(|block| block["type"] != "text" || !text(&block["text"]).trim().is_empty());
    let finish = match stop_reason.as_str() {
        "max_tokens" | "model_context_window_exceeded" => Finish::CutOff,
        "refusal" => Finish::Declined,
        "pause_turn" => Finish::Paused,
        "schema_enforcement_failed" => {
            blocks.clear();
            Finish::Complete
        }
        _ => Finish::Complete,
    };

    let mut answer = String::new();
    let mut calls = Vec::new();
    for block in blocks.iter_mut() {
        match text(&block["type"]) {
            "text" => answer.push_str(text(&block["text"])),
            "tool_use" => calls.push(tool_call(block)),
            _ => {}
        }
    }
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

fn tool_call(block: &mut Value) -> ToolCall {
    let arguments = match block["input"].as_str().map(str::to_owned) {
        // The input is text only if a stream was cut off inside it. The stored turn must hold an object.
        Some(incomplete) => {
            block["input"] = json!({});
            incomplete
        }
        None => block["input"].to_string(),
    };
    ToolCall {
        id: Some(wire::ensure_call_id(block, "id")),
        name: text(&block["name"]).to_owned(),
        arguments,
    }
}

/// Joins a stream's events into the body that a plain request would have got.
pub fn assemble_stream(events: Vec<Value>) -> Result<Value, Failure> {
    let mut blocks: BTreeMap<u64, Map<String, Value>> = BTreeMap::new();
    let mut usage = Map::new();
    let mut stop_reason = &Value::Null;
    for event in &events {
        update_usage(&mut usage, &event["message"]["usage"]);
        update_usage(&mut usage, &event["usage"]);
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "content_block_start" => {
                let block = event["content_block"].as_object().cloned();
                blocks.insert(index, block.unwrap_or_default());
            }
            "content_block_delta" => {
                let block = blocks
                    .get_mut(&index)
                    .ok_or(Failure::Malformed("a delta with no block"))?;
                for key in ["text", "thinking", "signature", "partial_json"] {
                    if let Some(fragment) = event["delta"][key].as_str() {
                        wire::append(block, key, fragment);
                    }
                }
            }
            "message_delta" => stop_reason = &event["delta"]["stop_reason"],
            "message_stop" => {
                let content: Vec<_> = blocks.into_values().map(with_parsed_input).collect();
                return Ok(
                    json!({ "content": content, "stop_reason": stop_reason, "usage": usage }),
                );
            }
            _ => {}
        }
    }
    Err(wire::UNFINISHED_STREAM)
}

/// Later counts replace earlier ones, unless they are null.
fn update_usage(usage: &mut Map<String, Value>, counts: &Value) {
    for (name, count) in counts.as_object().into_iter().flatten() {
        if !count.is_null() {
            usage.insert(name.clone(), count.clone());
        }
    }
}

/// Turns the streamed JSON text of a tool call into its `input`. Text that does not parse is kept as a string.
fn with_parsed_input(mut block: Map<String, Value>) -> Map<String, Value> {
    let written = block.shift_remove("partial_json").unwrap_or_default();
    if block.get("type").is_some_and(|kind| kind == "tool_use") {
        let input = match text(&written).trim() {
            "" => json!({}),
            json => serde_json::from_str(json).unwrap_or_else(|_| written.clone()),
        };
        block.insert("input".to_owned(), input);
    }
    block
}
