//! Writes requests for OpenAI's Chat Completions API, which many servers imitate, and reads its replies.

use ratchetd_core::conversation::{Finish, Image, Message, Prompt, Reply, ToolSpec};
use ratchetd_core::harness::{MaxTokensField, ModelSettings};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::error::Failure;
use super::wire::{self, Item, items, text};

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: &'a ToolSpec,
}

pub fn request_body(model: &ModelSettings, prompt: &Prompt<'_>) -> Vec<u8> {
    let mut messages = vec![wire::text_item("system", prompt.system)];
    // A tool's message cannot hold an image, and nothing may come between one turn's results. So images follow them.
    let mut images = Vec::new();
    for message in &prompt.messages {
        match message {
            Message::Tool(result) => images.extend(result.image.as_ref().map(image_item)),
            _ => messages.append(&mut images),
        }
        match message {
            Message::User(text) => messages.push(wire::text_item("user", &**text)),
            Message::Image(image) => messages.push(image_item(image)),
            Message::EarlierAnswer(text) => messages.push(wire::text_item("assistant", *text)),
            Message::Assistant(reply) => messages.extend(wire::replayed(&reply.raw)),
            Message::Tool(result) => messages.push(match &result.call_id {
                Some(id) => Item::Text {
                    role: "tool",
                    tool_call_id: Some(id),
                    content: (&*result.output).into(),
                },
                None => wire::text_item("user", wire::result_as_text(result)),
            }),
        }
    }
    messages.append(&mut images);
    let max_tokens_key = match model.max_tokens_field {
        MaxTokensField::MaxTokens => "max_tokens",
        MaxTokensField::MaxCompletionTokens => "max_completion_tokens",
    };
    let fields = json!({
        max_tokens_key: model.max_output_tokens,
        "stream_options": model.stream.then(|| json!({ "include_usage": true })),
        "response_format": prompt.schema.as_ref().map(|schema| json!({
            "type": "json_schema",
            "json_schema": { "name": "answer", "strict": true, "schema": schema },
        })),
    });
    let tools = prompt.tools.iter().map(|function| Tool { function });
    wire::request_body(model, fields, tools, "messages", &messages)
}

fn image_item(image: &Image) -> Item<'static> {
    let part = json!({ "type": "image_url", "image_url": { "url": image.data_url() } });
    Item::Json(json!({ "role": "user", "content": [part] }))
}

pub fn parse_reply(mut body: Value) -> Result<Reply, Failure> {
    // A gateway reports a failure in mid-answer here, beside the text so far.
    if body["choices"][0]["finish_reason"] == "error" {
        return Err(Failure::Reported(body["choices"][0].clone()));
    }
    let usage = &body["usage"];
    let usage = wire::openai_usage(
        &usage["prompt_tokens"],
        &usage["prompt_tokens_details"],
        &usage["completion_tokens"],
    );
    let message = body
        .pointer_mut("/choices/0/message")
        .filter(|message| message.is_object());
    let mut message = message
        .ok_or(Failure::Malformed("no chat completion"))?
        .take();

    let mut calls = Vec::new();
    for call in message
        .get_mut("tool_calls")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        let id = wire::ensure_call_id(call, "id");
        let function = call
            .get_mut("function")
            .ok_or(Failure::Malformed("a tool call with no function"))?;
        calls.push(wire::function_call(id, function));
    }
    let finish = match text(&body["choices"][0]["finish_reason"]) {
        "length" => Finish::CutOff,
        "content_filter" => Finish::Declined,
        _ if !text(&message["refusal"]).is_empty() => Finish::Declined,
        _ => Finish::Complete,
    };
    let content = match &message["content"] {
        Value::Array(parts) => parts.iter().map(|part| text(&part["text"])).collect(),
        content => text(content).to_owned(),
    };
    // The API refuses a history that holds a turn with neither text nor calls.
    let raw = if content.is_empty() && calls.is_empty() {
        Vec::new()
    } else {
        vec![wire::to_raw(&message)]
    };
    Ok(Reply {
        raw,
        text: strip_thinking(&content).to_owned(),
        calls,
        finish,
        usage,
    })
}

fn strip_thinking(content: &str) -> &str {
    match content.trim_start().strip_prefix("<think>") {
        Some(rest) => rest
            .split_once("</think>")
            .map_or("", |(_, answer)| answer.trim_start()),
        None => content,
    }
}

/// Joins a stream's chunks into the body that a plain request would have got.
pub fn assemble_stream(events: Vec<Value>) -> Result<Value, Failure> {
    if events.last() != Some(&Value::Null) {
        return Err(wire::UNFINISHED_STREAM);
    }
    let mut message = Map::from_iter([
        ("role".to_owned(), json!("assistant")),
        ("content".to_owned(), Value::Null),
    ]);
    let mut calls = Vec::new();
    let deltas = events
        .iter()
        .filter_map(|event| event["choices"][0]["delta"].as_object());
    for delta in deltas {
        merge_delta(&mut message, delta);
        let fragments = delta.get("tool_calls").map_or(&[][..], items);
        for fragment in fragments.iter().filter_map(Value::as_object) {
            add_call_fragment(&mut calls, fragment);
        }
    }
    if !calls.is_empty() {
        message.insert(
            "tool_calls".to_owned(),
            calls.into_iter().map(|call| call.fields).collect(),
        );
    }
    let last = |pointer| {
        events
            .iter()
            .rev()
            .filter_map(|event| event.pointer(pointer))
            .find(|value| !value.is_null())
    };
    let choice = json!({ "message": message, "finish_reason": last("/choices/0/finish_reason") });
    Ok(json!({ "choices": [choice], "usage": last("/usage") }))
}

/// A tool call that is being put together from a stream.
struct PartialCall {
    index: Option<u64>,
    fields: Map<String, Value>,
}

fn add_call_fragment(calls: &mut Vec<PartialCall>, fragment: &Map<String, Value>) {
    let index = fragment.get("index").and_then(Value::as_u64);
    let has_name = fragment
        .get("function")
        .is_some_and(|function| function.get("name").is_some());
    // Gemini sends no index. There, a fragment with an ID or a name starts a new call.
    let starts_call = index.is_none() && (fragment.contains_key("id") || has_name);
    match calls.iter_mut().rfind(|call| call.index == index) {
        Some(call) if !starts_call => merge_delta(&mut call.fields, fragment),
        _ => {
            let mut fields = Map::new();
            merge_delta(&mut fields, fragment);
            calls.push(PartialCall { index, fields });
        }
    }
}

/// Adds a chunk to what came before. Text and lists are appended to, but a field that identifies is set only once.
fn merge_delta(target: &mut Map<String, Value>, delta: &Map<String, Value>) {
    for (key, value) in delta {
        match (key.as_str(), value, target.get_mut(key)) {
            ("index" | "tool_calls", _, _) | (_, Value::Null, _) => {}
            ("role" | "id" | "type" | "name", _, Some(Value::String(existing)))
                if !existing.is_empty() => {}
            (_, Value::String(fragment), _) => wire::append(target, key, fragment),
            (_, Value::Object(inner), Some(Value::Object(existing))) => {
                merge_delta(existing, inner)
            }
            (_, Value::Array(more), Some(Value::Array(existing))) => {
                existing.extend(more.iter().cloned())
            }
            _ => drop(target.insert(key.clone(), value.clone())),
        }
    }
}
