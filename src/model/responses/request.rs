//! Writes a request for the Responses API.

use ratchetd_core::conversation::{Image, Message, Reply, ToolResult};
use ratchetd_core::id::digest;
use serde_json::{Value, json};

use crate::model::dialect::Quirk;
use crate::model::images;
use crate::model::request::{JsonFormat, Request};
use crate::model::wire::{self, items, text, text_message};

pub fn request_body(request: &Request<'_>) -> Value {
    let tools = request.prompt.tools.iter().map(|tool| {
        // Strict schemas allow no optional argument.
        json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "strict": false,
        })
    });
    let mut body = json!({
        "instructions": request.system(),
        "store": false,
        "max_output_tokens": request.model.max_output_tokens,
    });
    if !request.has(Quirk::NoEncryptedReasoning) {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    if !request.has(Quirk::NoCacheKey) {
        body["prompt_cache_key"] = json!(digest(&[request.prompt.system]));
    }
    if let Some(effort) = request.model.reasoning_effort {
        body["reasoning"]["effort"] = json!(effort);
    }
    if let Some(format) = request.json_format() {
        body["text"]["format"] = match format {
            JsonFormat::Schema(schema) => {
                json!({ "type": "json_schema", "name": "answer", "strict": true, "schema": schema })
            }
            JsonFormat::Object => json!({ "type": "json_object" }),
        };
    }
    body["tools"] = tools.collect();
    body["input"] = input(request).into();
    body
}

fn input(request: &Request<'_>) -> Vec<Value> {
    let mut input = Vec::new();
    for message in &request.prompt.messages {
        match message {
            Message::User(text) => input.push(text_message("user", text)),
            Message::Image(image) => input.push(image_message(image, request)),
            Message::EarlierAnswer(text) => {
                input.push(json!({ "type": "message", "role": "assistant", "content": text }));
            }
            Message::Assistant(reply) => input.extend(as_input(reply, request)),
            Message::Tool(result) => add_result(&mut input, result, request),
        }
    }
    input
}

/// Returns a reply's items, without any reasoning that the server could not use.
fn as_input(reply: &Reply, request: &Request<'_>) -> Vec<Value> {
    let mut turn: Vec<Value> = wire::stored_items(reply).map(Value::Object).collect();
    // An item with only an ID refers to what the vendor was told not to store.
    let is_unusable = |item: &Value| {
        let is_empty =
            text(&item["encrypted_content"]).is_empty() && items(&item["content"]).is_empty();
        item["type"] == "reasoning" && (is_empty || request.has(Quirk::StaleReasoning))
    };
    if turn.iter().any(is_unusable) {
        turn.retain(|item| item["type"] != "reasoning");
        // By its ID, the API would know an item and ask for the reasoning that came with it.
        for item in turn.iter_mut().filter_map(Value::as_object_mut) {
            item.shift_remove("id");
        }
    }
    turn
}

fn image_part(image: &Image, request: &Request<'_>) -> Value {
    match images::note_in_place_of(image, request) {
        Some(note) => json!({ "type": "input_text", "text": note }),
        None => json!({ "type": "input_image", "image_url": image.data_url(), "detail": "auto" }),
    }
}

fn image_message(image: &Image, request: &Request<'_>) -> Value {
    json!({ "role": "user", "content": [image_part(image, request)] })
}

fn add_result(input: &mut Vec<Value>, result: &ToolResult, request: &Request<'_>) {
    let image = result.image.as_ref();
    let Some(id) = &result.call_id else {
        input.push(text_message("user", &wire::result_as_text(result)));
        input.extend(image.map(|image| image_message(image, request)));
        return;
    };
    let output = match image {
        Some(image) => {
            json!([{ "type": "input_text", "text": result.output }, image_part(image, request)])
        }
        None => json!(result.output),
    };
    input.push(json!({ "type": "function_call_output", "call_id": id, "output": output }));
}
