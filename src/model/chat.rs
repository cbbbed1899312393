//! OpenAI Chat Completions, and the many servers that imitate it.

use ratchetd_core::conversation::{Finish, Message, Prompt, Reply, ToolSpec};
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

pub fn body(model: &ModelSettings, prompt: &Prompt<'_>) -> Vec<u8> {
    let mut messages = vec![wire::said("system", prompt.system)];
    for message in &prompt.messages {
        match message {
            Message::User(text) => messages.push(wire::said("user", &**text)),
            Message::Image(image) => messages.push(Item::Built(json!({ "role": "user", "content": [{ "type": "image_url", "image_url": { "url": image.data_url() } }] }))),
            Message::EarlierAnswer(text) => messages.push(wire::said("assistant", *text)),
            Message::Assistant(reply) => messages.extend(wire::replayed(&reply.raw)),
            Message::Tool(result) => messages.push(match &result.call_id {
                Some(id) => {
                    Item::Said { role: "tool", tool_call_id: Some(id), content: (&*result.output).into() }
                }
                None => wire::said("user", wire::result_as_text(result)),
            }),
        }
    }
    let limit = match model.max_tokens_field {
        MaxTokensField::MaxTokens => "max_tokens",
        MaxTokensField::MaxCompletionTokens => "max_completion_tokens",
    };
    let fields = json!({
        limit: model.max_output_tokens,
        "stream_options": model.stream.then(|| json!({ "include_usage": true })),
        "response_format": prompt.schema.as_ref().map(|schema| json!({
            "type": "json_schema",
            "json_schema": { "name": "answer", "strict": true, "schema": schema },
        })),
    });
    let tools = prompt.tools.iter().map(|function| Tool { function });
    wire::body(model, fields, tools, "messages", &messages)
}

pub fn reply(mut body: Value) -> Result<Reply, Failure> {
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
        let id = wire::call_id(call, "id");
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
    // A turn with neither text nor calls is refused when it comes back.
    let raw = if content.is_empty() && calls.is_empty() {
        Vec::new()
    } else {
        vec![wire::raw(&message)]
    };
    Ok(Reply {
        raw,
        text: without_thinking(&content).to_owned(),
        calls,
        finish,
        usage,
    })
}

fn without_thinking(content: &str) -> &str {
    match content.trim_start().strip_prefix("<think>") {
        Some(rest) => rest
            .split_once("</think>")
            .map_or("", |(_, answer)| answer.trim_start()),
        None => content,
    }
}

/// Joins a stream's chunks into the body that a plain request would have got.
pub fn assemble(events: Vec<Value>) -> Result<Value, Failure> {
    if events.last() != Some(&Value::Null) {
        return Err(wire::UNFINISHED_STREAM);
    }
    let mut message = Map::from_iter([
        ("role".to_owned(), json!("assistant")),
        ("content".to_owned(), Value::Null),
    ]);
    let mut calls: Vec<(Option<u64>, Map<String, Value>)> = Vec::new();
    for delta in events
        .iter()
        .filter_map(|event| event["choices"][0]["delta"].as_object())
    {
        merge(&mut message, delta);
        for fragment in delta
            .get("tool_calls")
            .map_or(&[][..], items)
            .iter()
            .filter_map(Value::as_object)
        {
            let index = fragment.get("index").and_then(Value::as_u64);
            // Gemini sends no index: there, a fragment with an ID or a name begins a call.
            let begins = fragment.contains_key("id")
                || fragment
                    .get("function")
                    .is_some_and(|f| f.get("name").is_some());
            let known = calls
                .iter()
                .rposition(|(at, _)| *at == index && (index.is_some() || !begins));
            let position = known.unwrap_or_else(|| {
                calls.push((index, Map::new()));
                calls.len() - 1
            });
            merge(&mut calls[position].1, fragment);
        }
    }
    if !calls.is_empty() {
        message.insert(
            "tool_calls".to_owned(),
            calls.into_iter().map(|(_, call)| call).collect(),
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

fn merge(target: &mut Map<String, Value>, delta: &Map<String, Value>) {
    for (key, value) in delta {
        match (key.as_str(), value, target.get_mut(key)) {
            ("index" | "tool_calls", _, _) | (_, Value::Null, _) => {}
            ("role" | "id" | "type" | "name", _, Some(Value::String(known)))
                if !known.is_empty() => {}
            (_, Value::String(fragment), _) => wire::append(target, key, fragment),
            (_, Value::Object(inner), Some(Value::Object(known))) => merge(known, inner),
            (_, Value::Array(more), Some(Value::Array(known))) => {
                known.extend(more.iter().cloned())
            }
            _ => drop(target.insert(key.clone(), value.clone())),
        }
    }
}
