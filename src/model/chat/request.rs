//! Writes a request for Chat Completions.

use ratchetd_core::conversation::{Image, Message, ToolResult};
use ratchetd_core::harness::MaxTokensField;
use serde_json::{Map, Value, json};

use crate::model::dialect::Quirk;
use crate::model::images;
use crate::model::request::{JsonFormat, Request};
use crate::model::wire::{self, text_message};

/// Replies have these fields, and requests do not. A field that is not known here may be a signature, so it goes back.
const OUTPUT_ONLY_FIELDS: [&str; 9] = [
    "annotations",
    "audio",
    "channel",
    "custom",
    "executed_tools",
    "function_call",
    "index",
    "refusal",
    "token_id",
];
const STANDARD_FIELDS: [&str; 6] = ["role", "content", "tool_calls", "id", "type", "function"];
/// The assistant says this between a tool's result and a user's message, where a server wants a turn there.
const FILLER: &str = "I have the results.";

pub fn request_body(request: &Request<'_>) -> Value {
    let model = request.model;
    let max_tokens_key = match model.max_tokens_field {
        MaxTokensField::MaxTokens if !request.has(Quirk::MaxCompletionTokens) => "max_tokens",
        MaxTokensField::MaxTokens | MaxTokensField::MaxCompletionTokens => "max_completion_tokens",
    };
    let asks_for_usage = request.is_streamed() && !request.has(Quirk::NoStreamOptions);
    let response_format = request.json_format().map(|format| match format {
        JsonFormat::Schema(schema) => json!({
            "type": "json_schema",
            "json_schema": { "name": "answer", "strict": true, "schema": schema },
        }),
        JsonFormat::Object => json!({ "type": "json_object" }),
    });
    let tools = request.prompt.tools.iter();
    let tools = tools.map(|tool| json!({ "type": "function", "function": tool }));
    let mut body = json!({
        max_tokens_key: model.max_output_tokens,
        "reasoning_effort": model.reasoning_effort,
        "stream_options": asks_for_usage.then(|| json!({ "include_usage": true })),
        "response_format": response_format,
    });
    body["tools"] = tools.collect();
    body["messages"] = messages(request).into();
    body
}

fn messages(request: &Request<'_>) -> Vec<Value> {
    let system_role = if request.has(Quirk::NoSystemRole) {
        "user"
    } else {
        "system"
    };
    let mut messages = vec![text_message(system_role, &request.system())];
    // A tool's message cannot hold an image, and nothing may come between one turn's results. So images follow them.
    let mut images = Vec::new();
    for message in &request.prompt.messages {
        if !matches!(message, Message::Tool(_)) {
            messages.append(&mut images);
        }
        match message {
            Message::User(text) => messages.push(text_message("user", text)),
            Message::Image(image) => messages.push(image_message(image, request)),
            Message::EarlierAnswer(text) => messages.push(text_message("assistant", text)),
            Message::Assistant(reply) => {
                messages.extend(wire::stored_items(reply).map(|turn| as_input(turn, request)));
            }
            Message::Tool(result) => {
                messages.push(result_message(result));
                let image = result.image.as_ref();
                images.extend(image.map(|image| image_message(image, request)));
            }
        }
    }
    messages.append(&mut images);
    if request.has(Quirk::AlternatingRoles) {
        messages = with_alternating_roles(messages);
    }
    if request.has(Quirk::ReasoningOnEveryTurn) {
        for message in &mut messages {
            if message["role"] == "assistant" && message.get("reasoning_content").is_none() {
                message["reasoning_content"] = json!("");
            }
        }
    }
    messages
}

fn result_message(result: &ToolResult) -> Value {
    match &result.call_id {
        Some(id) => json!({ "role": "tool", "tool_call_id": id, "content": result.output }),
        None => text_message("user", &wire::result_as_text(result)),
    }
}

fn image_message(image: &Image, request: &Request<'_>) -> Value {
    if let Some(note) = images::note_in_place_of(image, request) {
        return text_message("user", &note);
    }
    let part = json!({ "type": "image_url", "image_url": { "url": image.data_url() } });
    json!({ "role": "user", "content": [part] })
}

/// Turns the message of a reply into one that a request may hold.
fn as_input(mut turn: Map<String, Value>, request: &Request<'_>) -> Value {
    let is_plain = request.has(Quirk::StandardFieldsOnly) || request.has(Quirk::StaleReasoning);
    let is_taken = |key: &String, value: &mut Value| {
        if value.is_null() {
            key == "content"
        } else if is_plain {
            STANDARD_FIELDS.contains(&key.as_str())
        } else {
            !OUTPUT_ONLY_FIELDS.contains(&key.as_str())
        }
    };
    turn.retain(is_taken);
    turn.insert("role".to_owned(), json!("assistant"));
    match turn.get_mut("tool_calls") {
        Some(Value::Array(calls)) if !calls.is_empty() => {
            for call in calls.iter_mut().filter_map(Value::as_object_mut) {
                call.retain(is_taken);
                call.insert("type".to_owned(), json!("function"));
            }
        }
        // Servers write an empty list, and then refuse it.
        _ => drop(turn.shift_remove("tool_calls")),
    }
    Value::Object(turn)
}

fn with_alternating_roles(messages: Vec<Value>) -> Vec<Value> {
    let mut alternating: Vec<Value> = Vec::new();
    for mut message in messages {
        let is_from_user = message["role"] == "user";
        match alternating.last_mut() {
            Some(last) if is_from_user && last["role"] == "user" => {
                last["content"] = joined(last["content"].take(), message["content"].take());
                continue;
            }
            Some(last) if is_from_user && last["role"] == "tool" => {
                alternating.push(text_message("assistant", FILLER));
            }
            _ => {}
        }
        alternating.push(message);
    }
    alternating
}

/// Joins the contents of two messages. Each is a text or a list of parts.
fn joined(first: Value, second: Value) -> Value {
    if let (Some(first), Some(second)) = (first.as_str(), second.as_str()) {
        return json!(format!("{first}\n\n{second}"));
    }
    let parts = |content| match content {
        Value::Array(parts) => parts,
        text => vec![json!({ "type": "text", "text": text })],
    };
    parts(first).into_iter().chain(parts(second)).collect()
}
