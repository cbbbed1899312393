use schemars::JsonSchema;
use serde::Deserialize;

use super::Context;
use crate::workspace::{Error, refuse};

/// Reads on in a tool result that was too long to show whole.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadResult {
    /// As the shortened result gave it.
    number: usize,
    /// In bytes.
    offset: usize,
}

impl ReadResult {
    pub(super) fn run(self, Context { run, harness, .. }: &Context<'_>) -> Result<String, Error> {
        match self
            .number
            .checked_sub(1)
            .and_then(|index| run.results().nth(index))
        {
            Some(result) if self.offset < result.in_full().len() => {
                Ok(result.page(self.number, self.offset, run.room_for_result(harness)))
            }
            Some(result) => refuse(format!(
                "that result has only {} bytes",
                result.in_full().len()
            )),
            None => refuse("there is no result with that number"),
        }
    }
}
