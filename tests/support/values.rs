//! Shorthands for JSON values and text.

use serde_json::Value;

/// The string that `value` must be.
#[track_caller]
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        _ => panic!("{value} is not text"),
    }
}

/// The object `base`, with the members of `changes` added or replaced.
pub fn with(mut base: Value, changes: Value) -> Value {
    let changes = changes.as_object().unwrap().clone();
    base.as_object_mut().unwrap().extend(changes);
    base
}

/// Asserts that the first argument, as it is displayed, contains each of the others.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($piece:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&*$piece), "{:?} is not in:\n{text}", $piece);)+
    }};
}
