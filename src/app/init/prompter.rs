//! Gets one answer for `init`: from a flag, or else from a question on the terminal, or else the default.

use std::io::Write;

use anyhow::{Context, ensure};
use ratchetd_core::harness::BaseUrl;
use ratchetd_core::text::join;

use crate::app::terminal::Terminal;

/// Reads an answer, or says what is wrong with it.
type Parser<T> = fn(&str) -> Result<T, String>;

pub struct Prompter {
    pub is_interactive: bool,
    /// Whether standard output is kept for the command's own result.
    pub keeps_stdout_clear: bool,
}

impl Prompter {
    /// Returns a prompter that takes the default without asking, unless `is_relevant`.
    pub fn only_if(&self, is_relevant: bool) -> Self {
        Self {
            is_interactive: self.is_interactive && is_relevant,
            ..*self
        }
    }

    /// Tells the user something that may help with an answer.
    pub fn tell(&self, text: String) {
        if self.keeps_stdout_clear {
            Terminal::default().eprint(text);
        } else {
            Terminal::default().print(text);
        }
    }

    /// Parses the value that `--flag` gave. Without one, it asks `question` until the answer is valid.
    pub fn ask<T>(
        &self,
        flag: &str,
        given: Option<String>,
        question: &str,
        default: &str,
        parse: Parser<T>,
    ) -> anyhow::Result<T> {
        if let Some(given) = given {
            return parse_flag(flag, &given, parse);
        }
        if !self.is_interactive {
            return parse_flag(flag, default, parse);
        }
        loop {
            write!(std::io::stderr(), "{question} [{default}] ")?;
            let mut line = String::new();
            let bytes_read = std::io::stdin().read_line(&mut line)?;
            ensure!(bytes_read > 0, "the input ended, so nothing was written");
            let answer = match line.trim() {
                "" => default,
                typed => typed,
            };
            match parse(answer) {
                Ok(answer) => return Ok(answer),
                Err(problem) => writeln!(std::io::stderr(), "{problem}")?,
            }
        }
    }
}

pub fn parse_flag<T>(flag: &str, value: &str, parse: Parser<T>) -> anyhow::Result<T> {
    parse(value.trim())
        .map_err(anyhow::Error::msg)
        .with_context(|| format!("--{flag}"))
}

pub fn one_of<T>(
    text: &str,
    choices: &'static [T],
    name_of: impl Fn(&T) -> String,
) -> Result<&'static T, String> {
    let text = text.trim();
    let found = choices
        .iter()
        .find(|choice| name_of(choice).eq_ignore_ascii_case(text));
    found.ok_or_else(|| {
        let names = join(choices.iter().map(name_of), ", ");
        format!("{text:?} is not one of {names}")
    })
}

pub fn parse_url(text: &str) -> Result<BaseUrl, String> {
    BaseUrl::try_from(text.to_owned()).map_err(str::to_owned)
}

pub fn parse_non_empty(text: &str) -> Result<String, String> {
    if text.is_empty() {
        return Err("it is empty".to_owned());
    }
    Ok(text.to_owned())
}
