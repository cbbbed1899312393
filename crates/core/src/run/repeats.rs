//! Notices an agent that makes the same call and gets the same result again and again.

use std::collections::HashMap;

use serde_json::Value;

use crate::conversation::{ToolCall, ToolResult};
use crate::id::digest;

/// The model is warned at this count, and the run stops at the next.
pub const WARN_AT: u32 = 3;

/// The calls of one attempt, by a digest of each call and its result.
#[derive(Clone, Debug, Default)]
pub struct Repeats(HashMap<String, Seen>);

#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    times: u32,
    last_turn: Option<u32>,
    writes: bool,
}

impl Repeats {
    /// Returns in how many of the model's turns this call has given this result. Copies within one turn count once,
    /// because the model could not have heeded a warning between them.
    pub fn note(
        &mut self,
        turn: u32,
        call: &ToolCall,
        result: &ToolResult,
        changed_a_file: bool,
    ) -> u32 {
        if changed_a_file {
            // Looking again after an edit is checking one's work. Editing back and forth is still a loop.
            self.0.retain(|_, seen| seen.writes);
        }
        let seen = self
            .0
            .entry(digest(&[&identity(call), result.in_full()]))
            .or_default();
        seen.writes |= changed_a_file;
        if seen.last_turn.replace(turn) != Some(turn) {
            seen.times += 1;
        }
        seen.times
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// Two calls have the same identity if they differ only in how their arguments are spelled.
pub fn identity(call: &ToolCall) -> String {
    digest(&[&call.name, &canonical(&call.arguments)])
}

fn canonical(arguments: &str) -> String {
    let Ok(mut value) = arguments.parse::<Value>() else {
        return arguments.to_owned();
    };
    value.sort_all_objects();
    value.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(repeats: &mut Repeats, turn: u32, arguments: &str, output: &str, writes: bool) -> u32 {
        let call = ToolCall {
            id: None,
            name: "tool".into(),
            arguments: arguments.into(),
        };
        let result = ToolResult::new(&call, output.into(), false);
        repeats.note(turn, &call, &result, writes)
    }

    #[test]
    fn spelling_and_interleaving_do_not_hide_a_repeat() {
        let repeats = &mut Repeats::default();
        assert_eq!(note(repeats, 1, r#"{"a":1,"b":2}"#, "same", false), 1);
        assert_eq!(note(repeats, 1, r#"{"a":1,"b":2}"#, "same", false), 1);
        assert_eq!(note(repeats, 2, r#"{"a":1,"b":2}"#, "other", false), 1);
        assert_eq!(note(repeats, 3, r#"{ "b": 2, "a": 1 }"#, "same", false), 2);
    }

    #[test]
    fn an_edit_forgives_reads_but_not_edits() {
        let repeats = &mut Repeats::default();
        assert_eq!(note(repeats, 1, "read", "same", false), 1);
        assert_eq!(note(repeats, 2, "edit", "ok", true), 1);
        assert_eq!(note(repeats, 3, "read", "same", false), 1);
        assert_eq!(note(repeats, 4, "edit", "ok", true), 2);
    }
}
