//! Prints text that came from users, repositories and models, so that it cannot move the cursor or show a secret.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr, stdout};

use ratchetd_core::redact::Redactor;
use ratchetd_core::text::excerpt;
use serde::Serialize;

const GREEN: &str = "\u{1b}[32m";
const RED: &str = "\u{1b}[31m";
const RESET: &str = "\u{1b}[0m";

#[derive(Default)]
pub struct Terminal {
    pub redactor: Redactor,
}

impl Terminal {
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor }
    }

    /// Prints a line to standard output.
    pub fn print(&self, text: impl AsRef<str>) {
        write(stdout(), &self.safe_line(text.as_ref()));
    }

    /// Prints a line to standard error, which keeps progress and errors out of a pipe.
    pub fn eprint(&self, text: impl AsRef<str>) {
        write(stderr(), &self.safe_line(text.as_ref()));
    }

    pub fn warn(&self, text: impl Display) {
        self.eprint(format!("warning: {text}"));
    }

    /// Prints a line that starts with `label`, which is green or red if colour is wanted.
    pub fn print_status(&self, is_good: bool, label: &str, rest: &str) {
        let rest = self.safe_line(rest);
        let line = if wants_colour() {
            let colour = if is_good { GREEN } else { RED };
            format!("{colour}{label}{RESET}{rest}")
        } else {
            format!("{label}{rest}")
        };
        write(stdout(), &line);
    }

    pub fn print_json(&self, value: &impl Serialize) -> serde_json::Result<()> {
        let mut value = serde_json::to_value(value)?;
        self.redactor.redact_json(&mut value);
        write(stdout(), &format!("{value}\n"));
        Ok(())
    }

    /// Prints one JSON object a line.
    pub fn print_json_lines(
        &self,
        items: impl IntoIterator<Item = impl Serialize>,
    ) -> serde_json::Result<()> {
        for item in items {
            self.print_json(&item)?;
        }
        Ok(())
    }

    /// Prints text that a program will read, such as a patch. That must still apply, so only configured secrets are
    /// masked, and control characters are kept when the output is piped.
    pub fn print_verbatim(&self, text: &str) {
        let text = self.redactor.mask(text);
        if stdout().is_terminal() {
            write(stdout(), &escape_controls(&text));
        } else {
            write(stdout(), &text);
        }
    }

    /// Prints an agent's answer. Only configured secrets are masked, because an answer may document a `password=`.
    pub fn print_answer(&self, answer: &str) {
        let line = escape_controls(&self.redactor.mask(answer)) + "\n";
        write(stdout(), &line);
    }

    /// Prints a table in which each column is as wide as its widest cell.
    pub fn print_table<const N: usize>(
        &self,
        heading: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let mut table = vec![Vec::from(heading.map(str::to_owned))];
        table.extend(rows.into_iter().map(Vec::from));
        self.print_rows(&table);
    }

    /// Prints a table whose number of columns is known only at run time. The first row is the heading.
    pub fn print_rows(&self, table: &[Vec<String>]) {
        let mut widths = vec![0; table.first().map_or(0, Vec::len)];
        for row in table {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        for row in table {
            let mut line = String::new();
            for (cell, &width) in row.iter().zip(&widths) {
                line += &format!("{cell:width$}  ");
            }
            self.print(line.trim_end());
        }
    }

    /// Shortens `text` for a table's cell. It is redacted before it is cut, or half a secret would get through.
    pub fn excerpt(&self, text: &str, limit: usize) -> String {
        excerpt(&self.redactor.redact(text), limit)
    }

    fn safe_line(&self, text: &str) -> String {
        escape_controls(&self.redactor.redact(text)) + "\n"
    }
}

fn wants_colour() -> bool {
    let is_turned_off = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let is_unsupported = std::env::var_os("TERM").is_some_and(|kind| kind == "dumb");
    stdout().is_terminal() && !is_turned_off && !is_unsupported
}

/// Ignores failures, because a closed pipe, as after `| head`, is not an error.
fn write(mut stream: impl Write, text: &str) {
    stream.write_all(text.as_bytes()).ok();
}

/// Replaces control characters, and characters that reorder text, with visible escapes.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let is_control = c.is_control() && !matches!(c, '\n' | '\t');
        if reorders_text || is_control {
            escaped.extend(c.escape_unicode());
        } else {
            escaped.push(c);
        }
    }
    escaped
}
