//! The `todo` tool.

use ratchetd_core::text::{excerpt, join};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

const MAX_ITEMS: usize = 30;

/// Replaces your to-do list. The requester sees it, and you keep it when the conversation is shortened.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    items: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Item {
    text: String,
    status: Status,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Done,
}

impl Tool for tool::Todo {
    type Arguments = Arguments;

    /// The result is the list, which is how the run comes to keep it.
    async fn run(arguments: Arguments, _: &Context<'_>) -> Result<Output, Error> {
        if !(1..=MAX_ITEMS).contains(&arguments.items.len()) {
            return refuse(format!("list 1 to {MAX_ITEMS} items"));
        }
        let line = |Item { text, status }| match (status, excerpt(&text, 200)) {
            (Status::Pending, text) => format!("- [ ] {text}"),
            (Status::InProgress, text) => format!("- [ ] {text} (now)"),
            (Status::Done, text) => format!("- [x] {text}"),
        };
        Ok(join(arguments.items.into_iter().map(line), "\n").into())
    }
}
