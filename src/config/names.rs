//! The names that operators give, and those that they refer to.

use ratchetd_core::text::suggest;

use super::Settings;

/// A name that is safe in a subject, an ID and a JSON schema.
pub(super) fn check_name(name: &str) -> Result<(), &'static str> {
    let is_plain = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if is_plain && (1..=64).contains(&name.len()) {
        return Ok(());
    }
    Err("a name is 1 to 64 letters, digits, `-` or `_`")
}

pub(super) fn check_model(name: &str, settings: &Settings) -> Result<(), String> {
    if settings.models.contains_key(name) {
        return Ok(());
    }
    Err(format!(
        "there is no [models.{name}]; {}",
        suggest(name, settings.models.keys().map(String::as_str))
    ))
}
