//! Joins a stream's events into a message.

use std::collections::BTreeMap;

use ratchetd_core::conversation::Usage;
use serde_json::{Map, Value, json};

use super::reply::read_usage;
use crate::model::wire::{self, text};

type Block = Map<String, Value>;

/// Returns `None` if the stream has no end.
pub fn assemble(events: &[Value]) -> Option<Value> {
    let end = events
        .iter()
        .position(|event| event["type"] == "message_stop")?;
    let mut blocks: BTreeMap<u64, Block> = BTreeMap::new();
    for event in &events[..end] {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "content_block_start" => {
                blocks.insert(index, event["content_block"].as_object()?.clone());
            }
            "content_block_delta" => add_delta(blocks.get_mut(&index)?, &event["delta"]),
            _ => {}
        }
    }
    let content: Vec<_> = blocks.into_values().map(with_parsed_input).collect();
    let stop_reason = wire::last_at(events, "/delta/stop_reason");
    Some(json!({ "content": content, "stop_reason": stop_reason, "usage": latest_counts(events) }))
}

/// Reads the usage from the events of a stream that may have been cut off, or from a whole body.
pub fn usage_in(events: &[Value]) -> Usage {
    let mut usage = read_usage(&latest_counts(events));
    // The count of output in `message_start` is only a placeholder.
    if wire::last_at(events, "/usage").is_null() {
        usage.output = 0;
    }
    usage
}

/// Later counts replace earlier ones, unless they are null or zero.
fn latest_counts(events: &[Value]) -> Value {
    let mut latest = Map::new();
    for event in events {
        for counts in [&event["message"]["usage"], &event["usage"]] {
            for (name, count) in counts.as_object().into_iter().flatten() {
                if wire::tokens(count) > 0 {
                    latest.insert(name.clone(), count.clone());
                }
            }
        }
    }
    Value::Object(latest)
}

fn add_delta(block: &mut Block, delta: &Value) {
    for key in ["text", "thinking", "signature", "partial_json"] {
        if let Some(fragment) = delta[key].as_str() {
            wire::append(block, key, fragment);
        }
    }
}

/// Turns the streamed JSON text of a tool call into its `input`. Text that does not parse is kept as a string.
fn with_parsed_input(mut block: Block) -> Block {
    let written = block.shift_remove("partial_json").unwrap_or_default();
    let json = text(&written).trim();
    if !json.is_empty() {
        let input = serde_json::from_str(json).unwrap_or_else(|_| written.clone());
        block.insert("input".to_owned(), input);
    }
    block
}
