use ratchetd_core::text::{excerpt, join};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::workspace::{Error, refuse};

const MOST_ITEMS: usize = 30;

/// Replaces your to-do list. The requester sees it, and you keep it when the conversation is shortened.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Todo {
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

impl Todo {
    /// The result is the list, which is how the run comes to keep it.
    pub(super) fn run(self) -> Result<String, Error> {
        if !(1..=MOST_ITEMS).contains(&self.items.len()) {
            return refuse(format!("list 1 to {MOST_ITEMS} items"));
        }
        let line = |Item { text, status }| match (status, excerpt(&text, 200)) {
            (Status::Pending, text) => format!("- [ ] {text}"),
            (Status::InProgress, text) => format!("- [ ] {text} (now)"),
            (Status::Done, text) => format!("- [x] {text}"),
        };
        Ok(join(self.items.into_iter().map(line), "\n"))
    }
}
