//! The `read_discussion` tool. A run has it only if its first prompt had no room for the whole discussion.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// Reads the comments that came before the request, including those that were left out for their length.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// The number of the first comment to read.
    from: usize,
}

impl Tool for tool::ReadDiscussion {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let Some(discussion) = &context.run.context.discussion else {
            return refuse("there is no discussion");
        };
        match discussion.page(arguments.from, discussion.max_shown_bytes) {
            Some(page) => Ok(page.into()),
            None => refuse(format!(
                "the comments are numbered from 1 to {}",
                discussion.comments.len()
            )),
        }
    }
}
