//! Rewords serde's errors for an operator. Serde gives them only as text, so this reads that text.

use ratchetd_core::text::suggest;

pub(super) const UNKNOWN_FIELD: &str = "unknown field";
pub(super) const MISSING_FIELD: &str = "missing field";
const UNKNOWN_VARIANT: &str = "unknown variant";

/// Top-level keys that people add at the end of a file, where TOML puts them in the last table.
const OFTEN_MISPLACED_KEYS: [&str; 5] = [
    "shadow",
    "policy",
    "max_attempts",
    "env_file",
    "admin_listen",
];

/// Adds the nearest valid name to an error, and drops a value of the wrong type, which may be a secret.
pub fn explain(message: &str) -> String {
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match quoted.as_slice() {
        [key, ..] if message.starts_with(UNKNOWN_FIELD) && OFTEN_MISPLACED_KEYS.contains(key) => {
            format!(
                "unknown key `{key}` here; in the file that it belongs to, move it above the first [table]"
            )
        }
        [key, valid @ ..] if message.starts_with(UNKNOWN_FIELD) => {
            let suggestion = suggest(key, valid.iter().copied());
            format!("unknown key `{key}`; {suggestion}")
        }
        [value, valid @ ..] if message.starts_with(UNKNOWN_VARIANT) => {
            let suggestion = suggest(value, valid.iter().copied());
            format!("unknown value `{value}`; {suggestion}")
        }
        [key] if message.starts_with(MISSING_FIELD) => {
            format!("the key `{key}` is missing; add it")
        }
        _ => match message.rsplit_once(", expected ") {
            Some((_, expected)) if message.starts_with("invalid ") => {
                format!("this must be {}", describe_type(expected))
            }
            _ => message.to_owned(),
        },
    }
}

fn describe_type(expected: &str) -> &str {
    match expected {
        "u16" | "u32" | "u64" | "usize" => "a whole number, without quotes",
        "a sequence" => "a list in square brackets (or, for a table, a heading in double ones)",
        "a boolean" => "true or false, without quotes",
        "f64" => "a number, without quotes",
        _ if expected.starts_with("a nonzero") => "a whole number above zero, without quotes",
        _ if expected.starts_with("struct ") => "a table",
        _ => expected,
    }
}
