//! `sandbox`: how commands are confined on this machine.

use std::path::PathBuf;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::config::read::values::shorthand_or_table;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    #[serde(skip)]
    pub is_off: bool,
    /// A program of the operator's own, with its arguments, that confines commands in place of the built-in sandbox.
    pub wrapper: Vec<String>,
    /// Further paths that commands may read.
    pub read: Vec<PathBuf>,
    pub namespaces: bool,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            is_off: false,
            wrapper: Vec::new(),
            read: Vec::new(),
            namespaces: true,
        }
    }
}

/// Parses `"on"`, `"off"` or a table.
pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Sandbox, D::Error> {
    shorthand_or_table(input, |word: String| {
        match word.trim().to_lowercase().as_str() {
            "off" => Ok(Sandbox {
                is_off: true,
                ..Sandbox::default()
            }),
            "on" => Ok(Sandbox::default()),
            _ => Err(D::Error::custom("write \"off\", or a [sandbox] table")),
        }
    })
}

pub(super) fn schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "anyOf": [{ "enum": ["on", "off"] }, generator.subschema_for::<Sandbox>()] })
}
