//! The parts of writing a request and reading a response that the three APIs share.

use std::borrow::Cow;

use ratchetd_core::conversation::{ToolCall, ToolResult, Usage};
use ratchetd_core::harness::ModelSettings;
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::error::{Failure, check_for_error};
pub use crate::net::json::{items, text};

const INITIAL_BODY_CAPACITY: usize = 16 << 10;
pub const UNFINISHED_STREAM: Failure = Failure::Malformed("a stream with no end");

/// One element of a conversation: a model's own turn, byte for byte, or one that we wrote.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Item<'a> {
    Replayed(&'a RawValue),
    Text {
        role: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        tool_call_id: Option<&'a str>,
        content: Cow<'a, str>,
    },
    Json(Value),
}

pub fn text_item<'a>(role: &'static str, text: impl Into<Cow<'a, str>>) -> Item<'a> {
    Item::Text {
        role,
        tool_call_id: None,
        content: text.into(),
    }
}

pub fn replayed(raw: &[Box<RawValue>]) -> impl Iterator<Item = Item<'_>> {
    raw.iter().map(|item| Item::Replayed(item))
}

/// Words the result of a call that the model wrote as text. Such a call has no ID for a result to refer to.
pub fn result_as_text(result: &ToolResult) -> String {
    format!("Result of your {} call:\n{}", result.tool, result.output)
}

/// Serialises a request: the `fields` that are not null, the model's own settings, the `tools`, and the
/// `conversation` under `key`.
pub fn request_body(
    model: &ModelSettings,
    mut fields: Value,
    tools: impl ExactSizeIterator<Item: Serialize>,
    key: &str,
    conversation: &[Item<'_>],
) -> Vec<u8> {
    fields["model"] = json!(model.name);
    fields["temperature"] = json!(model.temperature);
    fields["stream"] = json!(model.stream.then_some(true));
    for (name, extra) in &model.extra {
        match (&mut fields[name], extra) {
            // The judge's format and an operator's effort share Anthropic's `output_config`.
            (Value::Object(field), Value::Object(extra)) => field.extend(extra.clone()),
            (field, extra) => *field = extra.clone(),
        }
    }
    let write = |out: &mut Vec<u8>| {
        let mut serializer = serde_json::Serializer::new(out);
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in fields
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
        {
            map.serialize_entry(name, value)?;
        }
        // Some servers refuse an empty list.
        if tools.len() > 0 && !model.extra.contains_key("tools") {
            map.serialize_entry("tools", &Vec::from_iter(tools))?;
        }
        map.serialize_entry(key, conversation)?;
        map.end()
    };
    let mut body = Vec::with_capacity(INITIAL_BODY_CAPACITY);
    write(&mut body).expect("JSON values always serialise");
    // The body stays in memory until the model has answered.
    body.shrink_to_fit();
    body
}

pub fn to_raw(value: &Value) -> Box<RawValue> {
    to_raw_value(value).expect("JSON values always serialise")
}

pub fn tokens(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// Reads usage as OpenAI reports it, where the count of input tokens includes the cached ones.
pub fn openai_usage(input: &Value, details: &Value, output: &Value) -> Usage {
    let cached_input = tokens(&details["cached_tokens"]);
    let cache_write = tokens(&details["cache_write_tokens"]);
    let input = tokens(input)
        .saturating_sub(cached_input)
        .saturating_sub(cache_write);
    Usage {
        input,
        cached_input,
        cache_write,
        output: tokens(output),
        ..Usage::default()
    }
}

/// Returns the call's ID under `key`. If the server sent none, one is generated and stored, since a result needs it.
pub fn ensure_call_id(call: &mut Value, key: &str) -> String {
    if let Some(call) = call.as_object_mut()
        && call.get(key).is_none_or(|id| text(id).is_empty())
    {
        call.insert(
            key.to_owned(),
            json!(format!("call_{:016x}", fastrand::u64(..))),
        );
    }
    text(&call[key]).to_owned()
}

/// Reads an OpenAI function call.
///
/// Ollama refuses a history whose arguments do not parse, so such arguments are replaced by `{}` in the stored turn.
/// The returned call keeps what the model wrote.
pub fn function_call(id: String, function: &mut Value) -> ToolCall {
    let arguments = match &function["arguments"] {
        Value::String(written) => written.clone(),
        Value::Null => String::new(),
        object => object.to_string(),
    };
    if let Some(function) = function.as_object_mut()
        && serde_json::from_str::<serde_json::Map<String, Value>>(&arguments).is_err()
    {
        function.insert("arguments".to_owned(), json!("{}"));
    }
    ToolCall {
        id: Some(id),
        name: text(&function["name"]).to_owned(),
        arguments,
    }
}

/// Adds a streamed fragment to the text under `key`.
pub fn append(target: &mut serde_json::Map<String, Value>, key: &str, fragment: &str) {
    match target.get_mut(key) {
        Some(Value::String(text)) => text.push_str(fragment),
        _ => drop(target.insert(key.to_owned(), json!(fragment))),
    }
}

/// Parses the data of each server-sent event as JSON. `[DONE]` becomes null.
pub fn parse_events(stream: &[u8]) -> Result<Vec<Value>, Failure> {
    let stream = String::from_utf8_lossy(stream).replace("\r\n", "\n");
    let data = stream.split("\n\n").filter_map(|event| {
        let lines: Vec<&str> = event
            .lines()
            .filter_map(|line| line.strip_prefix("data:"))
            .collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    });
    data.map(|data| match data.trim() {
        "[DONE]" => Ok(Value::Null),
        data => check_for_error(
            serde_json::from_str(data).map_err(|_| Failure::Malformed("a broken event"))?,
        ),
    })
    .collect()
}
