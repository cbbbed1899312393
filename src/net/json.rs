//! Reads a service's JSON, in which any field may be missing or null.

use serde_json::Value;

/// Returns the string in `value`, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the string in `value`, unless it is missing or empty.
pub fn some_text(value: &Value) -> Option<String> {
    match text(value) {
        "" => None,
        text => Some(text.to_owned()),
    }
}

/// Returns the elements of `value`, or none if it is not an array.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
