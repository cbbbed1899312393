//! The parts of writing a request and reading a response that the three APIs share.

use ratchetd_core::conversation::{Reply, ToolCall, ToolResult, Usage};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

pub use crate::net::json::{items, text};

/// Mistral takes only IDs of this many letters and digits.
const CALL_ID_LENGTH: usize = 9;

/// Gives `field` the operator's value. The two can share an object, such as Anthropic's `output_config`.
pub fn set_extra(field: &mut Value, extra: &Value) {
    match (field, extra) {
        (Value::Object(field), Value::Object(extra)) => field.extend(extra.clone()),
        (field, extra) => *field = extra.clone(),
    }
}

pub fn text_message(role: &str, text: &str) -> Value {
    json!({ "role": role, "content": text })
}

/// Returns the items of a model's own turn, as they were stored.
pub fn stored_items(reply: &Reply) -> impl Iterator<Item = Map<String, Value>> {
    let items = reply.raw.iter();
    items.filter_map(|item| serde_json::from_str(item.get()).ok())
}

pub fn to_raw(value: &Value) -> Box<RawValue> {
    to_raw_value(value).expect("JSON values always serialise")
}

/// Words the result of a call that the model wrote as text. Such a call has no ID for a result to refer to.
pub fn result_as_text(result: &ToolResult) -> String {
    format!("Result of your {} call:\n{}", result.tool, result.output)
}

pub fn tokens(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// Reads usage as OpenAI's two APIs report it. They differ in what they call the `input` and the `output`.
pub fn openai_usage(usage: &Value, input: &str, output: &str) -> Usage {
    let all_input = tokens(&usage[format!("{input}_tokens")]);
    let details = &usage[format!("{input}_tokens_details")];
    // After OpenAI's names come those of DeepSeek, Mistral and LiteLLM.
    let cached_input = tokens(&details["cached_tokens"])
        .max(tokens(&usage["prompt_cache_hit_tokens"]))
        .max(tokens(&usage["num_cached_tokens"]));
    let cache_write =
        tokens(&details["cache_write_tokens"]).max(tokens(&usage["cache_creation_input_tokens"]));
    let reported_output = tokens(&usage[format!("{output}_tokens")]);
    // Gemini and xAI charge for thinking as output, but count it only in the total.
    let rest_of_total = match all_input {
        0 => 0,
        _ => tokens(&usage["total_tokens"]).saturating_sub(all_input),
    };
    Usage {
        input: all_input
            .saturating_sub(cached_input)
            .saturating_sub(cache_write),
        cached_input,
        cache_write,
        output: reported_output.max(rest_of_total),
        ..Usage::default()
    }
}

/// Returns the call's ID under `key`. A result needs one, so a new one is stored there if the server sent none, or
/// gave the same one to an `earlier` call of this reply.
pub fn ensure_call_id(call: &mut Value, key: &str, earlier: &[ToolCall]) -> String {
    let sent = text(&call[key]).to_owned();
    let is_taken = earlier.iter().any(|call| call.id.as_ref() == Some(&sent));
    if !sent.is_empty() && !is_taken {
        return sent;
    }
    let id: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(CALL_ID_LENGTH)
        .collect();
    if let Some(call) = call.as_object_mut() {
        call.insert(key.to_owned(), json!(id));
    }
    id
}

/// Reads an OpenAI function call.
///
/// A history may hold only the text of a JSON object, so any other arguments are replaced by `{}` in the stored turn.
/// The returned call keeps what the model wrote.
pub fn function_call(id: String, function: &mut Value) -> ToolCall {
    let arguments = match &function["arguments"] {
        Value::String(written) => written.clone(),
        Value::Null => String::new(),
        object => object.to_string(),
    };
    let stored = if is_json_object(&arguments) {
        &arguments
    } else {
        "{}"
    };
    if let Some(function) = function.as_object_mut() {
        function.insert("arguments".to_owned(), json!(stored));
    }
    ToolCall {
        id: Some(id),
        name: text(&function["name"]).to_owned(),
        arguments,
    }
}

pub fn is_json_object(text: &str) -> bool {
    serde_json::from_str::<Map<String, Value>>(text).is_ok()
}

/// Adds a streamed fragment to the text under `key`.
pub fn append(target: &mut Map<String, Value>, key: &str, fragment: &str) {
    match target.get_mut(key) {
        Some(Value::String(text)) => text.push_str(fragment),
        _ => drop(target.insert(key.to_owned(), json!(fragment))),
    }
}

/// Returns the last value that any of `events` has at `pointer`, or null.
pub fn last_at<'a>(events: &'a [Value], pointer: &str) -> &'a Value {
    let mut values = events.iter().filter_map(|event| event.pointer(pointer));
    let last = values.rfind(|value| !value.is_null() && *value != "");
    last.unwrap_or(&Value::Null)
}
