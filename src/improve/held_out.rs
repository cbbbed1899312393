//! Keeps the answers to unseen cases out of what a proposer is shown.
//!
//! A backtest's cases are commits of one repository. A seen run that starts at a later commit can therefore read the
//! change, the tests and the message of an unseen case.

use std::collections::HashSet;

use ratchetd_core::trial::{Case, is_seen};
use regex::regex;

/// A shorter line, such as `} else {`, gives nothing away.
const MIN_LINE_BYTES: usize = 12;
/// A tool may put this many characters before a line, as a path and a line number.
const MAX_PREFIX_CHARS: usize = 300;
const WITHHELD: &str = "[withheld]\n";

/// The lines that the real commits of the unseen cases added, and the lines of their requests.
pub struct HeldOutLines<'a>(HashSet<&'a str>);

impl<'a> HeldOutLines<'a> {
    pub fn of(cases: &'a [Case]) -> Self {
        let mut lines = HashSet::new();
        for case in cases.iter().filter(|case| !is_seen(&case.thread)) {
            let Some(hidden) = &case.hidden else {
                continue;
            };
            let added = hidden
                .diff
                .lines()
                .filter_map(|line| line.strip_prefix('+'));
            let asked = case.request.lines().chain([hidden.subject.as_str()]);
            lines.extend(added.chain(asked).map(str::trim));
        }
        lines.retain(|line| line.len() >= MIN_LINE_BYTES);
        Self(lines)
    }

    /// Replaces each line of `text` that ends with a held-out line, or that quotes one.
    pub fn withhold(&self, text: &str) -> String {
        let lines = text.split_inclusive('\n');
        let is_held_out = |line: &str| self.is_in(line) || self.is_quoted_in(line);
        lines
            .map(|line| if is_held_out(line) { WITHHELD } else { line })
            .collect()
    }

    /// A tool's arguments are JSON, in which many lines of code become one string.
    fn is_quoted_in(&self, line: &str) -> bool {
        let literals = regex!(r#""(?:[^"\\]|\\.)*""#).find_iter(line);
        let mut strings = literals.flat_map(|found| serde_json::from_str::<String>(found.as_str()));
        strings.any(|string| string.lines().any(|line| self.is_in(line)))
    }

    fn is_in(&self, line: &str) -> bool {
        let line = line.trim();
        let mut starts = line.char_indices().take(MAX_PREFIX_CHARS);
        starts.any(|(start, _)| self.0.contains(&line[start..]))
    }
}
