//! One write to an agent's memory. Nothing is changed in place: an entry is its latest write, so any write can be
//! undone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::event::Timestamp;
use crate::id::RunId;

/// Its fields are a part of the documented JSON output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// This identifies the write, and not the entry.
    pub id: String,
    pub agent: String,
    /// An example is `channel:C123`.
    pub scope: String,
    pub key: String,
    /// `None` forgets the entry.
    pub text: Option<String>,
    pub expires_at: Timestamp,
    pub by: String,
    pub at: Timestamp,
    /// This is `None` if an operator made the write.
    pub run: Option<RunId>,
}

impl Memory {
    pub const MAX_TEXT_LEN: usize = 500;

    /// Whether both are writes to the same entry.
    pub fn is_of_entry(&self, other: &Self) -> bool {
        self.entry_name() == other.entry_name()
    }

    /// The entries that exist at `now`, after `writes` in their order.
    pub fn current(writes: &[Self], now: Timestamp) -> Vec<&Self> {
        let latest: BTreeMap<_, _> = writes
            .iter()
            .map(|write| (write.entry_name(), write))
            .collect();
        latest
            .into_values()
            .filter(|write| write.text.is_some() && write.expires_at > now)
            .collect()
    }

    /// Whether it is a proposal that an operator has read and accepted for all of its scope.
    pub(crate) fn is_lesson(&self) -> bool {
        self.run.is_none() && self.key.starts_with("lesson ")
    }

    fn entry_name(&self) -> (&str, &str, &str) {
        (&self.agent, &self.scope, &self.key)
    }
}
