//! Writes a request for the Messages API.

use ratchetd_core::conversation::{Image, Message, ToolResult};
use ratchetd_core::harness::Effort;
use serde_json::{Map, Value, json};

use crate::model::dialect::Quirk;
use crate::model::images;
use crate::model::request::{JsonFormat, Request};
use crate::model::wire::{self, text};

const MIN_THINKING_BUDGET: u32 = 1024;

pub fn request_body(request: &Request<'_>) -> Value {
    let tools = request.prompt.tools.iter().map(
        |tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters }),
    );
    let mut body = json!({ "max_tokens": max_tokens(request), "system": request.system() });
    if let Some(JsonFormat::Schema(schema)) = request.json_format() {
        body["output_config"]["format"] = json!({ "type": "json_schema", "schema": schema });
    }
    if let Some(effort) = request.model.reasoning_effort {
        set_effort(&mut body, effort, request);
    }
    let mut messages = messages(request);
    // Writing the cache costs extra, and a question answered in JSON has no next turn to read it.
    if request.prompt.schema.is_none() && !request.has(Quirk::NoCache) {
        let holder = if request.has(Quirk::CacheOnBlock) {
            open_user_turn(&mut messages).and_then(|blocks| blocks.last_mut())
        } else {
            Some(&mut body)
        };
        if let Some(holder) = holder {
            holder["cache_control"] = json!({ "type": "ephemeral" });
        }
    }
    body["tools"] = tools.collect();
    body["messages"] = messages.into();
    body
}

/// The API requires a limit, and thinking counts against it.
fn max_tokens(request: &Request<'_>) -> u32 {
    let model = request.model;
    match (model.max_output_tokens, model.reasoning_effort) {
        (Some(limit), _) => limit.get(),
        (None, _) if request.has(Quirk::ShortReplies) => 4_096,
        (None, Some(Effort::High | Effort::Xhigh | Effort::Max)) => 32_000,
        (None, _) => 16_000,
    }
}

fn set_effort(body: &mut Value, effort: Effort, request: &Request<'_>) {
    // The second is the share of the output that a model may think for, if it takes a budget and not an effort.
    let (level, percent) = match effort {
        Effort::None => {
            body["thinking"] = json!({ "type": "disabled" });
            return;
        }
        Effort::Minimal | Effort::Low => ("low", 10),
        Effort::Medium => ("medium", 30),
        Effort::High => ("high", 50),
        Effort::Xhigh => ("xhigh", 65),
        Effort::Max => ("max", 80),
    };
    if request.has(Quirk::ThinkingBudget) {
        let budget = MIN_THINKING_BUDGET.max(max_tokens(request) / 100 * percent);
        body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget });
    } else {
        body["thinking"] = json!({ "type": "adaptive" });
        body["output_config"]["effort"] = json!(level);
    }
}

fn messages(request: &Request<'_>) -> Vec<Value> {
    let mut messages = Vec::new();
    for message in &request.prompt.messages {
        match message {
            Message::User(text) => add_to_user_turn(&mut messages, text_block(text)),
            Message::Image(image) => add_to_user_turn(&mut messages, image_block(image, request)),
            Message::EarlierAnswer(text) => messages.push(wire::text_message("assistant", text)),
            Message::Assistant(reply) => {
                let turns = wire::stored_items(reply);
                messages.extend(turns.filter_map(|turn| as_input(turn, request)));
            }
            Message::Tool(result) => add_result(&mut messages, result, request),
        }
    }
    messages
}

/// The API refuses a turn that ends in thinking, as one does that was cut off there. It may have nothing else.
fn as_input(mut turn: Map<String, Value>, request: &Request<'_>) -> Option<Value> {
    let is_thinking =
        |block: &Value| matches!(text(&block["type"]), "thinking" | "redacted_thinking");
    let blocks = turn.get_mut("content")?.as_array_mut()?;
    let last = blocks.iter().rposition(|block| !is_thinking(block))?;
    blocks.truncate(last + 1);
    if request.has(Quirk::StaleReasoning) {
        blocks.retain(|block| !is_thinking(block));
    }
    Some(Value::Object(turn))
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn image_block(image: &Image, request: &Request<'_>) -> Value {
    if let Some(note) = images::note_in_place_of(image, request) {
        return text_block(&note);
    }
    let source = json!({ "type": "base64", "media_type": image.media_type, "data": image.base64 });
    json!({ "type": "image", "source": source })
}

fn add_result(messages: &mut Vec<Value>, result: &ToolResult, request: &Request<'_>) {
    let image = result.image.as_ref();
    let image = image.map(|image| image_block(image, request));
    let Some(id) = &result.call_id else {
        let text = text_block(&wire::result_as_text(result));
        for block in [text].into_iter().chain(image) {
            add_to_user_turn(messages, block);
        }
        return;
    };
    let content = match image {
        Some(image) => json!([text_block(&result.output), image]),
        None => json!(result.output),
    };
    let block = json!({ "type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.is_error });
    add_to_user_turn(messages, block);
}

/// All the results of one turn's calls must come in one message.
fn add_to_user_turn(messages: &mut Vec<Value>, block: Value) {
    match open_user_turn(messages) {
        Some(blocks) => blocks.push(block),
        None => messages.push(json!({ "role": "user", "content": [block] })),
    }
}

/// Returns the blocks of the last message, if that is the user's.
fn open_user_turn(messages: &mut [Value]) -> Option<&mut Vec<Value>> {
    let last = messages.last_mut().filter(|last| last["role"] == "user")?;
    last["content"].as_array_mut()
}
