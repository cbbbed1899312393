//! Prints text that came from users, repositories and models. It cannot move the cursor or show a secret.

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use ratchetd_core::redact::Redactor;
use ratchetd_core::text::excerpt;
use serde::Serialize;

#[derive(Default)]
pub struct Terminal {
    pub redactor: Redactor,
}

impl Terminal {
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor }
    }

    pub fn say(&self, text: impl AsRef<str>) {
        write(
            std::io::stdout(),
            &(inert(&self.redactor.redact(text.as_ref())) + "\n"),
        );
    }

    /// A line that starts with `label`, in green or red where colour is wanted.
    pub fn verdict(&self, is_good: bool, label: &str, rest: &str) {
        let is_unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|kind| kind == "dumb");
        let label = match std::io::stdout().is_terminal() && !is_unwanted {
            true => format!("\u{1b}[{}m{label}\u{1b}[0m", if is_good { 32 } else { 31 }),
            false => label.to_owned(),
        };
        write(
            std::io::stdout(),
            &format!("{label}{}\n", inert(&self.redactor.redact(rest))),
        );
    }

    /// Progress and errors, which stay out of a pipe.
    pub fn remark(&self, text: impl AsRef<str>) {
        write(
            std::io::stderr(),
            &(inert(&self.redactor.redact(text.as_ref())) + "\n"),
        );
    }

    pub fn warn(&self, text: impl Display) {
        self.remark(format!("warning: {text}"));
    }

    /// For a table's cell. It is redacted before it is cut, or half a secret would get through.
    pub fn excerpt(&self, text: &str, limit: usize) -> String {
        excerpt(&self.redactor.redact(text), limit)
    }

    pub fn json(&self, value: &impl Serialize) -> serde_json::Result<()> {
        let mut value = serde_json::to_value(value)?;
        self.redactor.redact_json(&mut value);
        write(std::io::stdout(), &format!("{value}\n"));
        Ok(())
    }

    /// A patch. It has to apply, so it loses only configured secrets, and keeps its bytes when piped.
    pub fn patch(&self, patch: &str) {
        let patch = self.redactor.mask(patch);
        write(
            std::io::stdout(),
            &if std::io::stdout().is_terminal() {
                inert(&patch)
            } else {
                patch.into_owned()
            },
        );
    }

    /// An answer, which may well document a `password=`.
    pub fn answer(&self, answer: &str) {
        write(
            std::io::stdout(),
            &(inert(&self.redactor.mask(answer)) + "\n"),
        );
    }

    /// Columns as wide as their widest cell.
    pub fn table<const N: usize>(
        &self,
        heading: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let rows: Vec<[String; N]> = [heading.map(str::to_owned)]
            .into_iter()
            .chain(rows)
            .collect();
        let widths: [usize; N] = std::array::from_fn(|column| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        });
        for row in rows {
            self.say(
                row.iter()
                    .zip(widths)
                    .map(|(cell, width)| format!("{cell:width$}  "))
                    .collect::<String>()
                    .trim_end(),
            );
        }
    }
}

/// A closed pipe, as after `| head`, is no error.
fn write(mut stream: impl Write, text: &str) {
    stream.write_all(text.as_bytes()).ok();
}

/// Control characters, and those that reorder text, shown as escapes.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && !"\n\t".contains(c)) {
            shown.extend(c.escape_unicode())
        } else {
            shown.push(c)
        }
    }
    shown
}
