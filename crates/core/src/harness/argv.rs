//! A command line, as the configuration gives it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A program and its arguments. No shell reads them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct Argv(pub Vec<String>);

impl TryFrom<Vec<String>> for Argv {
    type Error = &'static str;

    fn try_from(arguments: Vec<String>) -> Result<Self, Self::Error> {
        match arguments.as_slice() {
            [] => Err("is empty; list the program and its arguments"),
            [line] if line.contains(' ') && !line.contains('/') => {
                Err("list each argument by itself, as in [\"make\", \"check\"]")
            }
            _ => Ok(Self(arguments)),
        }
    }
}
