//! Joins a stream's chunks into a chat completion.

use serde_json::{Map, Value, json};

use crate::model::wire::{self, items, text};

type Fields = Map<String, Value>;

/// Chunks repeat these fields whole. Any other text comes in pieces.
const WHOLE_FIELDS: [&str; 8] = [
    "role",
    "id",
    "type",
    "name",
    "format",
    "channel",
    "signature",
    "thought_signature",
];

/// Returns `None` if the stream has no end: neither `[DONE]`, nor a reason for finishing.
pub fn assemble(events: &[Value]) -> Option<Value> {
    let finish_reason = wire::last_at(events, "/choices/0/finish_reason");
    if finish_reason.is_null() && !events.contains(&Value::Null) {
        return None;
    }
    let mut message = PartialMessage::default();
    for event in events {
        if let Some(delta) = event["choices"][0]["delta"].as_object() {
            message.add(delta);
        }
    }
    let choice = json!({
        "message": message.finish(),
        "finish_reason": finish_reason,
        "error": wire::last_at(events, "/choices/0/error"),
    });
    Some(json!({
        "choices": [choice],
        "usage": wire::last_at(events, "/usage"),
        "x_groq": wire::last_at(events, "/x_groq"),
    }))
}

#[derive(Default)]
struct PartialMessage {
    fields: Fields,
    /// Mistral streams its reasoning as parts, and then its answer as plain text. Here both are parts.
    content: Vec<Value>,
    calls: Vec<Value>,
}

impl PartialMessage {
    fn add(&mut self, delta: &Fields) {
        for (key, value) in delta {
            match (key.as_str(), value) {
                ("content", Value::String(piece)) => {
                    add_part(&mut self.content, &json!({ "type": "text", "text": piece }));
                }
                ("content", Value::Array(parts)) => {
                    for part in parts {
                        add_part(&mut self.content, part);
                    }
                }
                ("tool_calls", fragments) => {
                    for fragment in items(fragments) {
                        add_call_fragment(&mut self.calls, fragment);
                    }
                }
                _ => merge_field(&mut self.fields, key, value),
            }
        }
    }

    fn finish(mut self) -> Fields {
        let is_blank = |part: &Value| part["type"] == "text" && part["text"] == "";
        self.content.retain(|part| !is_blank(part));
        let content = match self.content.as_slice() {
            [] => Value::Null,
            [part] if part["type"] == "text" => part["text"].clone(),
            _ => self.content.into(),
        };
        self.fields.insert("content".to_owned(), content);
        self.fields.insert("role".to_owned(), json!("assistant"));
        if !self.calls.is_empty() {
            self.fields
                .insert("tool_calls".to_owned(), self.calls.into());
        }
        self.fields
    }
}

fn add_call_fragment(calls: &mut Vec<Value>, fragment: &Value) {
    let index = &fragment["index"];
    let id = text(&fragment["id"]);
    let has_id = |call: &Value| !id.is_empty() && call["id"] == id;
    let has_index = |call: &Value| index.is_null() || call["index"] == *index;
    let open = calls
        .iter()
        .rposition(|call| has_index(call) && has_id(call))
        .or_else(|| calls.iter().rposition(has_index));
    match open {
        Some(open) if !starts_another_call(fragment, &calls[open]) => {
            merge(&mut calls[open], fragment);
        }
        _ => calls.push(fragment.clone()),
    }
}

/// Gemini gives parallel calls the same index or none, and sometimes no ID. So an index alone does not tell.
fn starts_another_call(fragment: &Value, call: &Value) -> bool {
    let name = text(&fragment["function"]["name"]);
    if name.is_empty() || text(&call["function"]["name"]).is_empty() {
        return false;
    }
    let has_arguments = !text(&fragment["function"]["arguments"]).is_empty();
    differs(fragment, call, "id")
        || differs(&fragment["function"], &call["function"], "name")
        || (has_arguments && wire::is_json_object(text(&call["function"]["arguments"])))
}

/// Whether both have a text under `key`, and the two differ.
fn differs(one: &Value, other: &Value, key: &str) -> bool {
    let texts = [text(&one[key]), text(&other[key])];
    !texts.contains(&"") && texts[0] != texts[1]
}

/// Adds a piece of content or of reasoning. A signature holds only for its whole block, so the pieces must be joined.
fn add_part(parts: &mut Vec<Value>, piece: &Value) {
    let has_text = ["text", "thinking", "summary"]
        .iter()
        .any(|key| !piece[key].is_null() && piece[key] != "");
    let is_piece = has_text || piece.get("signature").is_some() || piece["text"] == "";
    let is_same_kind =
        |part: &Value| part["type"] == piece["type"] && part["index"] == piece["index"];
    // Without an index, only the last part can be continued.
    let first_open = match piece["index"] {
        Value::Null => parts.len().saturating_sub(1),
        _ => 0,
    };
    let open = parts[first_open..]
        .iter_mut()
        .rfind(|part| is_same_kind(part));
    let is_closed = |part: &Value| has_text && !text(&part["signature"]).is_empty();
    match open {
        Some(part) if is_piece && !is_closed(part) && !differs(piece, part, "id") => {
            merge(part, piece);
        }
        _ => parts.push(piece.clone()),
    }
}

fn merge(target: &mut Value, delta: &Value) {
    if let (Some(target), Some(delta)) = (target.as_object_mut(), delta.as_object()) {
        for (key, value) in delta {
            merge_field(target, key, value);
        }
    }
}

fn merge_field(target: &mut Fields, key: &str, value: &Value) {
    match (value, target.get_mut(key)) {
        (Value::Null, _) => {}
        (_, Some(Value::String(whole))) if WHOLE_FIELDS.contains(&key) && !whole.is_empty() => {}
        (Value::String(piece), _) => wire::append(target, key, piece),
        (Value::Object(_), Some(existing @ Value::Object(_))) => merge(existing, value),
        (Value::Array(pieces), Some(Value::Array(parts))) => {
            for piece in pieces {
                add_part(parts, piece);
            }
        }
        _ => drop(target.insert(key.to_owned(), value.clone())),
    }
}
