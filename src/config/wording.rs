//! Says what is wrong with a key or a value, in an operator's terms.

use ratchetd_core::text::suggest;

/// Rewords serde's complaints: adds the nearest valid name, and drops a quoted value.
pub(super) fn explain(message: &str) -> String {
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match quoted.as_slice() {
        [
            key @ ("shadow" | "policy" | "max_attempts" | "env_file" | "admin_listen"),
            ..,
        ] if message.starts_with("unknown field") => {
            format!(
                "unknown key `{key}` here; in the file that it belongs to, move it above the first [table]"
            )
        }
        [key, valid @ ..] if message.starts_with("unknown field") => {
            format!(
                "unknown key `{key}`; {}",
                suggest(key, valid.iter().copied())
            )
        }
        [value, valid @ ..] if message.starts_with("unknown variant") => {
            format!(
                "unknown value `{value}`; {}",
                suggest(value, valid.iter().copied())
            )
        }
        [key] if message.starts_with("missing field") => {
            format!("the key `{key}` is missing; add it")
        }
        _ => match message.rsplit_once(", expected ") {
            Some((_, expected)) if message.starts_with("invalid ") => {
                format!("this must be {}", plain_type(expected))
            }
            _ => message.to_owned(),
        },
    }
}

fn plain_type(expected: &str) -> &str {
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
