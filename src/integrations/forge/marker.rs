//! The hidden line that ends each of our comments. It holds the message's key, so that the comment can be found again.

use ratchetd_core::id::MessageKey;

const PREFIX: &str = "<!-- ratchetd:";

/// Returns `text` with the marker of `key` at its end.
pub fn append(text: &str, key: &MessageKey) -> String {
    format!("{text}\n\n{}", marker(key))
}

/// Whether a comment ends as ours do. One that only quotes ours does not.
pub fn is_marked(body: &str) -> bool {
    let last_line = body.trim_end().lines().next_back();
    last_line.is_some_and(|line| line.starts_with(PREFIX))
}

/// Whether a comment ends with the marker of `key`.
pub fn has_key(body: &str, key: &MessageKey) -> bool {
    body.trim_end().ends_with(&marker(key))
}

fn marker(key: &MessageKey) -> String {
    format!("{PREFIX}{key} -->")
}
