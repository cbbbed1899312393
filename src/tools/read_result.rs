//! The `read_result` tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// Reads on in a tool result that was too long to show whole.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// The number that the shortened result gave.
    number: usize,
    /// Where to go on, in bytes.
    offset: usize,
}

impl Tool for tool::ReadResult {
    type Arguments = Arguments;

    async fn run(
        arguments: Arguments,
        Context { run, harness, .. }: &Context<'_>,
    ) -> Result<Output, Error> {
        match arguments
            .number
            .checked_sub(1)
            .and_then(|index| run.results().nth(index))
        {
            Some(result) if arguments.offset < result.in_full().len() => Ok(result
                .page(
                    arguments.number,
                    arguments.offset,
                    run.room_for_result(harness),
                )
                .into()),
            Some(result) => refuse(format!(
                "that result has only {} bytes",
                result.in_full().len()
            )),
            None => refuse("there is no result with that number"),
        }
    }
}
