//! A graded run as an example for fine-tuning, in the shape of Chat Completions. These fields are public.

use ratchetd_core::conversation::{Message, ToolCall};
use ratchetd_core::harness::Harness;
use ratchetd_core::run::{IllegalEntry, Run};
use serde_json::{Value, json};

use crate::agent;

/// The conversation that led to its best attempt. `None` if it has no graded one, or an engine made it.
pub fn as_chat(run: &Run, harness: &Harness) -> Result<Option<Value>, IllegalEntry> {
    let Some(index) = run.best_index().filter(|_| harness.engine.is_none()) else {
        return Ok(None);
    };
    let (then, best) = (run.at_attempt(index)?, &run.attempts[index]);
    let prompt = agent::prompt(&then, harness);
    let system = json!({ "role": "system", "content": prompt.system });
    Ok(Some(json!({
        "messages": std::iter::once(system).chain(prompt.messages.iter().map(message)).collect::<Value>(),
        "tools": prompt.tools.iter().map(|tool| json!({ "type": "function", "function": tool })).collect::<Value>(),
        "reward": 1.0 / (1.0 + best.error.unwrap_or_default()),
        "run": run.id,
        "harness": run.harness,
        "attempts": index + 1,
        "grades": best.grades.iter().map(|grade| (&grade.id, json!(grade.outcome))).collect::<Value>(),
    })))
}

fn message(message: &Message<'_>) -> Value {
    let call = |ToolCall {
                    id,
                    name,
                    arguments,
                }: &ToolCall| {
        Some(
            json!({ "id": id.as_ref()?, "type": "function", "function": { "name": name, "arguments": arguments } }),
        )
    };
    match message {
        Message::User(text) => json!({ "role": "user", "content": text }),
        Message::Image(image) => {
            json!({ "role": "user", "content": [{ "type": "image_url", "image_url": { "url": image.data_url() } }] })
        }
        Message::EarlierAnswer(text) => json!({ "role": "assistant", "content": text }),
        Message::Assistant(reply) => match Vec::from_iter(reply.calls.iter().filter_map(call)) {
            calls if calls.is_empty() => json!({ "role": "assistant", "content": reply.text }),
            calls => json!({ "role": "assistant", "content": reply.text, "tool_calls": calls }),
        },
        Message::Tool(result) if result.call_id.is_none() => {
            json!({ "role": "user", "content": result.output })
        }
        Message::Tool(result) => {
            json!({ "role": "tool", "tool_call_id": result.call_id, "content": result.output })
        }
    }
}
