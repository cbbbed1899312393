//! A finding as a reviewer reports it.

use serde::{Deserialize, Serialize};

use crate::text::join;

/// A claim that one line is wrong. It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub path: String,
    pub line: u64,
    /// The line's text, if no other line of the file has it. It identifies the place after the line has moved.
    pub anchor: Option<String>,
    pub body: String,
    /// The text that replaces the line. An empty one deletes it.
    pub suggestion: Option<String>,
    /// The program and the arguments of a command that fails because of the fault.
    pub reproduce: Option<Vec<String>>,
}

impl Finding {
    /// Returns the text of the line `number` of `file`, for [`Self::anchor`].
    pub fn anchor_in(file: &str, number: u64) -> Option<String> {
        let lines = || file.lines().map(str::trim);
        let line = lines().nth(usize::try_from(number).ok()?.checked_sub(1)?)?;
        let is_unique = lines().filter(|other| *other == line).count() == 1;
        (is_unique && !line.is_empty()).then(|| line.to_owned())
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.path, self.line)
    }

    /// Returns `file` with the suggestion in place of the line. The line's own ending is kept.
    pub fn apply_suggestion(&self, file: &str) -> String {
        let Some(suggestion) = &self.suggestion else {
            return file.to_owned();
        };
        let mut changed = String::new();
        for (number, line) in (1..).zip(file.split_inclusive('\n')) {
            if number != self.line {
                changed += line;
            } else if !suggestion.is_empty() {
                let ending = &line[line.trim_end_matches(['\r', '\n']).len()..];
                let separator = if ending.is_empty() { "\n" } else { ending };
                changed += &join(suggestion.lines(), separator);
                changed += ending;
            }
        }
        changed
    }

    /// Whether it plainly says what `other` said. The judge decides the cases that are not plain.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        let is_same_line = self.anchor.is_some() && self.anchor == other.anchor;
        // A new command may show a second fault in the same line.
        let has_new_evidence = self.reproduce.is_some() && self.reproduce != other.reproduce;
        let is_same_claim = words(&self.body) == words(&other.body);
        self.path == other.path && (is_same_claim || is_same_line) && !has_new_evidence
    }
}

/// Evens out case and spacing. The spaces at both ends make a search in the result match only whole words.
pub(crate) fn words(text: &str) -> String {
    format!(" {} ", join(text.to_lowercase().split_whitespace(), " "))
}
