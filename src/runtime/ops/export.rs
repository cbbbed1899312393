//! A graded run as an example for fine-tuning, in the shape of Chat Completions.
//!
//! The JSON fields are public: add to them, and never rename one.

use ratchetd_core::conversation::{Message, ToolCall};
use ratchetd_core::harness::Harness;
use ratchetd_core::run::{IllegalEntry, Run};
use serde_json::{Value, json};

use crate::agent;

/// Returns the conversation that led to the run's best attempt, or `None` if no attempt was graded or an engine made
/// them.
pub fn as_chat(run: &Run, harness: &Harness) -> Result<Option<Value>, IllegalEntry> {
    if harness.engine.is_some() {
        return Ok(None);
    }
    let Some(index) = run.best_index() else {
        return Ok(None);
    };
    let run_at_best = run.at_attempt(index)?;
    let best = &run.attempts[index];
    let prompt = agent::prompt(&run_at_best, harness);
    let mut messages = vec![json!({ "role": "system", "content": prompt.system })];
    messages.extend(prompt.messages.iter().map(chat_message));
    let tools: Value = prompt
        .tools
        .iter()
        .map(|tool| json!({ "type": "function", "function": tool }))
        .collect();
    let grades: Value = best
        .grades
        .iter()
        .map(|grade| (&grade.id, json!(grade.outcome)))
        .collect();
    Ok(Some(json!({
        "messages": messages,
        "tools": tools,
        "reward": 1.0 / (1.0 + best.error.unwrap_or_default()),
        "run": run.id,
        "harness": run.harness,
        "attempts": index + 1,
        "grades": grades,
    })))
}

fn chat_message(message: &Message<'_>) -> Value {
    match message {
        Message::User(text) => json!({ "role": "user", "content": text }),
        Message::Image(image) => {
            let part = json!({ "type": "image_url", "image_url": { "url": image.data_url() } });
            json!({ "role": "user", "content": [part] })
        }
        Message::EarlierAnswer(text) => json!({ "role": "assistant", "content": text }),
        Message::Assistant(reply) => {
            let mut message = json!({ "role": "assistant", "content": reply.text });
            let calls: Vec<Value> = reply.calls.iter().filter_map(tool_call).collect();
            if !calls.is_empty() {
                message["tool_calls"] = calls.into();
            }
            message
        }
        Message::Tool(result) => match &result.call_id {
            Some(id) => json!({ "role": "tool", "tool_call_id": id, "content": result.output }),
            None => json!({ "role": "user", "content": result.output }),
        },
    }
}

/// Returns `None` for a call with no ID, which this format cannot hold.
fn tool_call(call: &ToolCall) -> Option<Value> {
    let id = call.id.as_ref()?;
    let function = json!({ "name": call.name, "arguments": call.arguments });
    Some(json!({ "id": id, "type": "function", "function": function }))
}
