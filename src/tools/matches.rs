//! Finds the lines of a text that match a pattern, with the lines around them.

use regex::{Regex, RegexBuilder};

use crate::workspace::Error;

pub(super) const MAX_MATCHES: usize = 100;
const MAX_CONTEXT_LINES: usize = 50;
/// How much of a long line is shown on each side of the start of its match.
const SHOWN_BYTES: usize = 200;

pub(super) struct Matcher {
    pattern: Regex,
    context_lines: usize,
}

pub(super) struct Line<'a> {
    pub number: usize,
    /// Where `text` starts in the whole text, in bytes.
    pub offset: usize,
    pub text: &'a str,
    pub is_match: bool,
    /// Whether the line starts a group, which is a match with the lines around it.
    pub starts_group: bool,
}

impl Matcher {
    pub fn new(pattern: &str, ignores_case: bool, context_lines: usize) -> Result<Self, Error> {
        let pattern = RegexBuilder::new(pattern)
            .case_insensitive(ignores_case)
            .size_limit(2 << 20)
            .build()
            .map_err(|error| Error::Refused(format!("the pattern is not valid: {error}")))?;
        Ok(Self {
            pattern,
            context_lines: context_lines.min(MAX_CONTEXT_LINES),
        })
    }

    /// Returns the first `limit` matches and the lines around them, each line once.
    pub fn find<'a>(&self, text: &'a str, limit: usize) -> Vec<Line<'a>> {
        let lines = Vec::from_iter(text.lines());
        let matches = (0..lines.len()).filter(|index| self.pattern.is_match(lines[*index]));
        let mut found: Vec<Line<'_>> = Vec::new();
        for index in matches.take(limit) {
            let last_shown = found.last().map(|line| line.number);
            let first = index
                .saturating_sub(self.context_lines)
                .max(last_shown.unwrap_or(0));
            let around = lines
                .iter()
                .enumerate()
                .take(index + self.context_lines + 1);
            for (index, line) in around.skip(first) {
                let at = self.pattern.find(line).map(|found| found.start());
                let start = line.floor_char_boundary(at.unwrap_or(0).saturating_sub(SHOWN_BYTES));
                let end = line.floor_char_boundary(at.unwrap_or(SHOWN_BYTES) + SHOWN_BYTES);
                found.push(Line {
                    number: index + 1,
                    offset: line.as_ptr().addr() - text.as_ptr().addr() + start,
                    text: &line[start..end],
                    is_match: at.is_some(),
                    starts_group: self.context_lines > 0
                        && index == first
                        && last_shown != Some(index),
                });
            }
        }
        found
    }
}

/// The lines of a search's result, within its limits.
pub(super) struct Listing {
    text: String,
    matches: usize,
    max_bytes: usize,
    pub is_full: bool,
}

impl Listing {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            text: String::new(),
            matches: 0,
            max_bytes,
            is_full: false,
        }
    }

    /// Adds a line as grep shows it: a colon after its place marks a match, and a dash a line around one.
    pub fn add_line(&mut self, place: &str, line: &Line<'_>) {
        if line.starts_group && !self.text.is_empty() {
            self.add("--", false);
        }
        let mark = if line.is_match { ':' } else { '-' };
        self.add(&format!("{place}{mark} {}", line.text), line.is_match);
    }

    pub fn add(&mut self, line: &str, is_match: bool) {
        self.matches += usize::from(is_match);
        self.is_full |= self.matches > MAX_MATCHES || self.text.len() + line.len() > self.max_bytes;
        if !self.is_full {
            self.text += line;
            self.text.push('\n');
        }
    }

    /// `advice` says how to see the matches that did not fit.
    pub fn finish(mut self, advice: &str) -> String {
        if self.is_full {
            return format!("{}[there are more matches; {advice}]", self.text);
        }
        match self.text.pop() {
            Some(_) => self.text,
            None => "[no matches]".to_owned(),
        }
    }
}
