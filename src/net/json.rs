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

/// Returns about how many values `json` holds, without parsing it.
///
/// A parsed value takes up to a hundred times the memory of its text, so a limit on bytes is not enough.
pub fn count_values(json: &[u8]) -> usize {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}
