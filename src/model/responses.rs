//! Writes requests for OpenAI's Responses API, and reads its replies.
//!
//! Nothing is stored with the vendor, so every output item is sent back as input.

use ratchetd_core::conversation::{Finish, Image, Message, Prompt, Reply, ToolResult};
use ratchetd_core::harness::ModelSettings;
use ratchetd_core::id::digest;
use serde_json::{Value, json};

use super::error::{Failure, check_for_error};
use super::wire::{self, Item, items, text};

pub fn request_body(model: &ModelSettings, prompt: &Prompt<'_>) -> Vec<u8> {
    let mut input = Vec::new();
    for message in &prompt.messages {
        match message {
            Message::User(text) => input.push(wire::text_item("user", &**text)),
            Message::Image(image) => input.push(image_item(image)),
            Message::EarlierAnswer(text) => input.push(Item::Json(json!({
                "type": "message",
                "role": "assistant",
                "content": [{ "type": "output_text", "text": text }],
            }))),
            Message::Assistant(reply) => input.extend(wire::replayed(&reply.raw)),
            Message::Tool(result) => add_result(&mut input, result),
        }
    }
    let tools = prompt.tools.iter().map(|tool| {
        // Strict schemas allow no optional argument.
        json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "strict": false,
        })
    });
    let fields = json!({
        "instructions": prompt.system,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": digest(&[prompt.system]),
        "max_output_tokens": model.max_output_tokens,
        "text": prompt.schema.as_ref().map(|schema| json!({
            "format": { "type": "json_schema", "name": "answer", "strict": true, "schema": schema },
        })),
    });
    wire::request_body(model, fields, tools, "input", &input)
}

fn image_part(image: &Image) -> Value {
    json!({ "type": "input_image", "image_url": image.data_url() })
}

fn image_item(image: &Image) -> Item<'static> {
    Item::Json(json!({ "role": "user", "content": [image_part(image)] }))
}

fn add_result(input: &mut Vec<Item<'_>>, result: &ToolResult) {
    let Some(id) = &result.call_id else {
        input.push(wire::text_item("user", wire::result_as_text(result)));
        input.extend(result.image.as_ref().map(image_item));
        return;
    };
    let output = match &result.image {
        Some(image) => json!([{ "type": "input_text", "text": result.output }, image_part(image)]),
        None => json!(result.output),
    };
    input.push(Item::Json(
        json!({ "type": "function_call_output", "call_id": id, "output": output }),
    ));
}

pub fn parse_reply(mut body: Value) -> Result<Reply, Failure> {
    let mut finish = match (
        text(&body["status"]),
        text(&body["incomplete_details"]["reason"]),
    ) {
        ("incomplete", "content_filter") => Finish::Declined,
        ("incomplete", _) => Finish::CutOff,
        ("completed" | "", _) => Finish::Complete,
        _ => return Err(Failure::Malformed("an unfinished response")),
    };
    let usage = &body["usage"];
    let usage = wire::openai_usage(
        &usage["input_tokens"],
        &usage["input_tokens_details"],
        &usage["output_tokens"],
    );
    let output = body
        .get_mut("output")
        .and_then(Value::as_array_mut)
        .ok_or(Failure::Malformed("no response"))?;

    let mut answers = Vec::new();
    let mut calls = Vec::new();
    for item in output.iter_mut() {
        match text(&item["type"]) {
            "function_call" => calls.push(wire::function_call(
                wire::ensure_call_id(item, "call_id"),
                item,
            )),
            "message" if is_refusal(item) => finish = Finish::Declined,
            "message" if item["phase"] == "final_answer" => answers = vec![output_text(item)],
            "message" => answers.push(output_text(item)),
            _ => {}
        }
    }
    // The API refuses a history in which no output follows a reasoning item.
    let kept = output
        .iter()
        .rposition(|item| item["type"] != "reasoning")
        .map_or(0, |last| last + 1);
    Ok(Reply {
        raw: output[..kept].iter().map(wire::to_raw).collect(),
        text: answers.join("\n\n"),
        calls,
        finish,
        usage,
    })
}

fn is_refusal(message: &Value) -> bool {
    items(&message["content"])
        .iter()
        .any(|part| part["type"] == "refusal")
}

fn output_text(message: &Value) -> String {
    let parts = items(&message["content"])
        .iter()
        .filter(|part| part["type"] == "output_text");
    parts.map(|part| text(&part["text"])).collect()
}

/// Joins a stream's events into the body that a plain request would have got.
pub fn assemble_stream(events: Vec<Value>) -> Result<Value, Failure> {
    let mut output = Vec::new();
    for mut event in events {
        match text(&event["type"]) {
            "response.output_item.done" => output.push(event["item"].take()),
            "response.completed" | "response.incomplete" | "response.failed"
                if event["response"].is_object() =>
            {
                let mut response = event["response"].take();
                if !output.is_empty() {
                    response["output"] = Value::Array(output);
                }
                return check_for_error(response);
            }
            _ => {}
        }
    }
    Err(wire::UNFINISHED_STREAM)
}
