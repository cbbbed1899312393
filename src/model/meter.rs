//! Counts what calls cost: by the server's figures where it gave them, and otherwise by the size of the text.

use std::sync::{Mutex, PoisonError};

use ratchetd_core::conversation::{LostCall, Message, Prompt, Usage};
use ratchetd_core::harness::ModelSettings;
use serde_json::Value;

use super::wire::text;

/// Vendors scale a large image down to about 1,600 tokens, whatever its size in bytes.
const IMAGE_AS_TEXT_BYTES: usize = 6_400;

/// Collects the calls that were paid for and gave no reply. It outlives a call that is dropped half way.
#[derive(Default)]
pub struct Meter(Mutex<Vec<LostCall>>);

impl Meter {
    pub(super) fn add(&self, model: &ModelSettings, usage: Usage) {
        let mut calls = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        calls.push(LostCall {
            model: model.alias.clone(),
            usage,
        });
    }

    pub fn take(&self) -> Vec<LostCall> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Fills in the counts that the server left out, and the cost. `written_bytes` is the size of what the model wrote.
pub fn complete(
    usage: Usage,
    model: &ModelSettings,
    prompt: &Prompt<'_>,
    written_bytes: usize,
) -> Usage {
    complete_by_size(usage, model, || prompt_bytes(prompt), written_bytes)
}

/// Does what [`complete`] does, for a request in any form. `read_bytes` measures it.
pub fn complete_by_size(
    mut usage: Usage,
    model: &ModelSettings,
    read_bytes: impl FnOnce() -> usize,
    written_bytes: usize,
) -> Usage {
    let lacks_input = usage.tokens() == usage.output;
    if lacks_input {
        usage += Usage::estimate(read_bytes(), 0);
    }
    if usage.output == 0 && written_bytes > 0 {
        usage += Usage::estimate(0, written_bytes);
    }
    usage.cost_usd = model.price.map(|price| price.of(&usage));
    usage
}

fn prompt_bytes(prompt: &Prompt<'_>) -> usize {
    let mut bytes = prompt.system.len();
    for tool in prompt.tools.iter() {
        bytes += tool.description.len() + tool.parameters.to_string().len();
    }
    for message in &prompt.messages {
        bytes += match message {
            Message::User(text) => text.len(),
            Message::EarlierAnswer(text) => text.len(),
            Message::Image(_) => IMAGE_AS_TEXT_BYTES,
            Message::Assistant(reply) => reply.raw.iter().map(|item| item.get().len()).sum(),
            Message::Tool(result) if result.image.is_some() => IMAGE_AS_TEXT_BYTES,
            Message::Tool(result) => result.output.len(),
        };
    }
    bytes
}

/// Returns how much a model would read in a request's body.
pub fn request_bytes(value: &Value) -> usize {
    let field_bytes = |(key, field): (&String, &Value)| {
        let is_image = match key.as_str() {
            "url" | "image_url" => text(field).starts_with("data:image/"),
            "data" => text(&value["media_type"]).starts_with("image/"),
            _ => false,
        };
        if is_image {
            IMAGE_AS_TEXT_BYTES
        } else {
            key.len() + request_bytes(field)
        }
    };
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(request_bytes).sum(),
        Value::Object(fields) => fields.iter().map(field_bytes).sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}

/// Returns how much a model wrote in `value`, without the fields that only label or sign it.
pub fn written_bytes(value: &Value) -> usize {
    let is_label = |key: &str| {
        matches!(
            key,
            "type" | "role" | "id" | "format" | "signature" | "encrypted_content" | "stop_reason"
        )
    };
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(written_bytes).sum(),
        Value::Object(fields) => {
            let written = fields.iter().filter(|(key, _)| !is_label(key));
            written.map(|(_, value)| written_bytes(value)).sum()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}
