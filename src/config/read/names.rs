//! Rules for the names that operators choose.

const MAX_NAME_BYTES: usize = 64;

/// Accepts a name that is safe in a NATS subject, an ID and a JSON Schema.
pub fn validate_name(name: &str) -> Result<(), &'static str> {
    let has_safe_characters = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if has_safe_characters && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err("a name is 1 to 64 letters, digits, `-` or `_`")
}

pub fn has_duplicates(names: &[String]) -> bool {
    (0..names.len()).any(|index| names[..index].contains(&names[index]))
}
