//! The `update_state` tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

const MAX_BYTES: usize = 16_000;

/// Replaces STATE.md: your notes for the next run of this thread or schedule, which reads them first. Say what
/// is done, what is open and what was decided. It is no part of the repository.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// The whole new text.
    content: String,
}

impl Tool for tool::UpdateState {
    type Arguments = Arguments;

    /// The run takes the content from the call, and stores it once it has answered.
    async fn run(arguments: Arguments, _: &Context<'_>) -> Result<Output, Error> {
        match arguments.content.len() {
            ..=MAX_BYTES => Ok("STATE.md is updated.".to_owned().into()),
            size => refuse(format!(
                "that is {size} bytes, and the limit is {MAX_BYTES}; shorten it"
            )),
        }
    }
}
