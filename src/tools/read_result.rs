//! The `read_result` tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::matches::{Listing, MAX_MATCHES, Matcher};
use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// Reads on in a tool result that was too long to show whole, or searches it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// The number that the shortened result gave.
    number: usize,
    /// Where to start, in bytes.
    offset: Option<usize>,
    /// A regular expression. Only the lines that match are shown, each after its offset.
    pattern: Option<String>,
    /// How many lines to show before and after each match.
    context: Option<usize>,
}

impl Tool for tool::ReadResult {
    type Arguments = Arguments;

    async fn run(
        arguments: Arguments,
        Context { run, harness, .. }: &Context<'_>,
    ) -> Result<Output, Error> {
        let index = arguments.number.checked_sub(1);
        let Some(result) = index.and_then(|index| run.results().nth(index)) else {
            return refuse("there is no result with that number");
        };
        let text = result.in_full();
        let offset = arguments.offset.unwrap_or(0);
        if offset >= text.len() {
            return refuse(format!("that result has only {} bytes", text.len()));
        }
        let room = run.room_for_result(harness, 0);
        let Some(pattern) = arguments.pattern.filter(|pattern| !pattern.is_empty()) else {
            return Ok(result.page(arguments.number, offset, room).into());
        };
        let matcher = Matcher::new(&pattern, false, arguments.context.unwrap_or(0))?;
        let start = text.floor_char_boundary(offset);
        let mut listing = Listing::new(room);
        for line in matcher.find(&text[start..], MAX_MATCHES + 1) {
            listing.add_line(&(start + line.offset).to_string(), &line);
        }
        Ok(listing
            .finish("narrow the pattern, or give a later offset")
            .into())
    }
}
