//! Reads a response, whole or streamed.

use ratchetd_core::conversation::{Finish, Reply, Usage};
use ratchetd_core::harness::ModelSettings;
use serde_json::Value;

use crate::model::error::Failure;
use crate::model::finish;
use crate::model::wire::{self, items, text};

pub fn parse_reply(mut body: Value, model: &ModelSettings) -> Result<Reply, Failure> {
    let usage = usage_in(std::slice::from_ref(&body));
    let mut finish = read_finish(&body)?;
    // llama.cpp calls a response complete even if it was cut off.
    let limit = model.max_output_tokens;
    if finish == Finish::Complete
        && limit.is_some_and(|limit| usage.output == u64::from(limit.get()))
    {
        finish = Finish::CutOff;
    }
    let output = body
        .get_mut("output")
        .and_then(Value::as_array_mut)
        .ok_or(Failure::Malformed("no response"))?;

    let mut answers = Vec::new();
    let mut calls = Vec::new();
    for item in output.iter_mut() {
        match text(&item["type"]) {
            "function_call" => {
                let id = wire::ensure_call_id(item, "call_id", &calls);
                calls.push(wire::function_call(id, item));
            }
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

/// Reads the usage from a stream's events, or from a whole body.
pub fn usage_in(events: &[Value]) -> Usage {
    let usage = match wire::last_at(events, "/response/usage") {
        Value::Null => wire::last_at(events, "/usage"),
        usage => usage,
    };
    wire::openai_usage(usage, "input", "output")
}

fn read_finish(body: &Value) -> Result<Finish, Failure> {
    let mut output = items(&body["output"]).iter();
    let has_incomplete_item = output.any(|item| item["status"] == "incomplete");
    match text(&body["status"]) {
        "incomplete" => match finish::read(text(&body["incomplete_details"]["reason"]))? {
            Finish::Declined => Ok(Finish::Declined),
            Finish::Complete | Finish::CutOff | Finish::Paused => Ok(Finish::CutOff),
        },
        "completed" | "" if has_incomplete_item => Ok(Finish::CutOff),
        "completed" | "" => Ok(Finish::Complete),
        _ => Err(Failure::Malformed("an unfinished response")),
    }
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

/// Returns the response that ends a stream, or `None` if it has no end.
pub fn assemble(events: Vec<Value>) -> Option<Value> {
    let mut finished_items = Vec::new();
    for mut event in events {
        match text(&event["type"]) {
            "response.output_item.done" => finished_items.push(event["item"].take()),
            "response.completed" | "response.incomplete" | "response.failed"
                if event["response"].is_object() =>
            {
                let mut response = event["response"].take();
                // Some servers leave items out of the last event, and others send no event for each.
                if finished_items.len() >= items(&response["output"]).len() {
                    response["output"] = Value::Array(finished_items);
                }
                return Some(response);
            }
            _ => {}
        }
    }
    None
}
