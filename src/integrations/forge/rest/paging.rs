//! Says how much of a list to read, and collects its pages. Each forge finds the next page in its own way.

use ratchetd_core::event::Timestamp;
use serde_json::Value;

use super::{is_since, timestamp};
use crate::net::json::items;

/// Says which of a page's items are wanted.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    /// The items are in this field of the body, and not in the body itself.
    pub items_field: Option<&'a str>,
    /// The list comes newest first by this field, and what is before this time is not wanted.
    pub since: Option<(&'a str, Timestamp)>,
}

impl Selection<'_> {
    pub fn items_in<'b>(&self, body: &'b Value) -> &'b [Value] {
        match self.items_field {
            Some(field) => items(&body[field]),
            None => items(body),
        }
    }

    fn is_recent(&self, item: &Value) -> bool {
        match self.since {
            Some((time_field, from)) => is_since(timestamp(&item[time_field]), from),
            None => true,
        }
    }
}

#[derive(Default)]
pub struct Pages {
    pub items: Vec<Value>,
    /// The list went on past the limit of pages.
    pub has_more: bool,
}

impl Pages {
    /// Adds the wanted items of `page`. Returns false if some were too old, so that later pages are too.
    pub fn add(&mut self, page: &[Value], selection: &Selection<'_>) -> bool {
        let before = self.items.len();
        let recent = page.iter().filter(|item| selection.is_recent(item));
        self.items.extend(recent.cloned());
        self.items.len() - before == page.len()
    }

    /// Returns the items, and logs a warning if the list at `path` was cut short.
    pub fn into_items(self, path: &str) -> Vec<Value> {
        if self.has_more {
            tracing::warn!(
                path,
                read = self.items.len(),
                "a forge's list is too long, and the rest is not read"
            );
        }
        self.items
    }
}
