//! Writes our comments with their markers, and reads comments and reactions.

use std::collections::BTreeSet;

use ratchetd_core::id::MessageKey;
use ratchetd_core::markdown;
use serde_json::{Value, json};

use crate::integrations::forge::marker;
use crate::net::json::text;
use crate::ports::Thumb;

/// GitHub refuses a comment of over 65,536 characters, and a MySQL column under Gitea can hold as little.
const MAX_PART_BYTES: usize = 55_000;

pub fn split(text: &str) -> Vec<String> {
    markdown::postable(text, MAX_PART_BYTES)
}

pub fn marked_body(part: &str, key: &MessageKey) -> Value {
    json!({ "body": marker::append(part, key) })
}

pub fn id_of(comment: &Value) -> Option<String> {
    comment["id"].as_u64().map(|id| id.to_string())
}

/// Returns the IDs of our own `comments` that carry `key`, oldest first. If our login is not known, any may be ours.
pub fn ids_with_key(comments: &[Value], key: &MessageKey, own_login: Option<&str>) -> Vec<String> {
    let mut ids = BTreeSet::new();
    for comment in comments {
        let may_be_ours = own_login.is_none_or(|login| comment["user"]["login"] == login);
        if may_be_ours && marker::has_key(text(&comment["body"]), key) {
            ids.insert(comment["id"].as_u64().unwrap_or_default());
        }
    }
    ids.iter().map(u64::to_string).collect()
}

/// Returns `None` for any other reaction, and for a bot's.
pub fn parse_thumb(reaction: &Value) -> Option<Thumb> {
    let is_up = match text(&reaction["content"]) {
        "+1" => true,
        "-1" => false,
        _ => return None,
    };
    let user = &reaction["user"];
    if user["type"] == "Bot" {
        return None;
    }
    Some(Thumb {
        login: user["login"].as_str()?.to_owned(),
        is_up,
    })
}
