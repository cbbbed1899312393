//! What a caller sends in a query or a body. An unknown parameter is refused, so that a misspelt filter is not taken for no filter.

use std::collections::HashMap;
use std::fmt::Display;

use anyhow::bail;
use serde::Deserialize;

/// An empty parameter counts as absent, because that is how a form sends a field that was left blank.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Parameters(HashMap<String, String>);

impl Parameters {
    /// Removes the parameter `name` and parses it.
    pub fn take<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> anyhow::Result<Option<T>> {
        let text = self.0.remove(name).unwrap_or_default();
        let text = text.trim();
        if text.is_empty() {
            return Ok(None);
        }
        match parse(text) {
            Ok(value) => Ok(Some(value)),
            Err(reason) => bail!("{name}: {reason}"),
        }
    }

    /// Takes a number from 1 to `max`.
    pub fn take_count(&mut self, name: &str, default: u64, max: u64) -> anyhow::Result<u64> {
        let parse = |text: &str| match text.parse() {
            Ok(count) if (1..=max).contains(&count) => Ok(count),
            Ok(_) | Err(_) => Err(format!("write a number from 1 to {max}")),
        };
        Ok(self.take(name, parse)?.unwrap_or(default))
    }

    /// Fails if any parameter has not been taken.
    pub fn finish(self) -> anyhow::Result<()> {
        if let Some(name) = self.0.keys().next() {
            bail!("there is no parameter {name:?}; /api/openapi.json lists them");
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NoteBody {
    note: String,
}

/// Reads the note from a request's body, which may be empty.
pub fn parse_note(body: &str) -> serde_json::Result<String> {
    if body.trim().is_empty() {
        return Ok(String::new());
    }
    let NoteBody { note } = serde_json::from_str(body)?;
    Ok(note)
}
