//! `sandbox`, which says how commands are confined on this machine, and the short form of `setup`.

use std::path::PathBuf;

use ratchetd_core::harness::Setup;
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::forms::short_or_table;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    #[serde(skip)]
    pub is_off: bool,
    /// The operator's own tool, which then confines commands instead.
    pub wrapper: Vec<String>,
    /// More paths that commands may read.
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

pub(super) fn sandbox<'de, D: Deserializer<'de>>(input: D) -> Result<Sandbox, D::Error> {
    short_or_table(input, |word: String| {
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

pub(super) fn setup<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Setup>, D::Error> {
    short_or_table(input, |command| Ok(Setup::plain(command))).map(Some)
}
