//! Reads `NAME=value` lines. Nothing in a value is expanded, since a secret may well hold a `$`.

use std::collections::BTreeMap;
use std::path::Path;

use secrecy::SecretString;

use crate::config::read::{Problem, Problems, SourceFile};

/// The variables that the file gives a value, by name.
pub type Variables = BTreeMap<String, SecretString>;

pub(super) fn read(path: &Path, problems: &mut Problems) -> Variables {
    let mut variables = Variables::new();
    let Some(source) = problems.record(SourceFile::read(path, "create it, or remove `env_file`"))
    else {
        return variables;
    };
    for (number, line) in (1..).zip(source.text.split(['\n', '\r'])) {
        let mistake = match parse_line(line) {
            Ok(None | Some((_, ""))) => continue,
            Ok(Some((name, value))) => match variables.insert(name.to_owned(), value.into()) {
                None => continue,
                Some(_) => "an earlier line sets this variable too; keep one",
            },
            Err(mistake) => mistake,
        };
        problems.push(Problem::in_file(path, mistake).at_line(number));
    }
    variables
}

pub(super) fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Returns the name and the value, or `None` for a blank line or a comment.
fn parse_line(line: &str) -> Result<Option<(&str, &str)>, &'static str> {
    let line = line.trim();
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let assignment = line.strip_prefix("export ").unwrap_or(line);
    match assignment.split_once('=') {
        Some((name, value)) if is_variable_name(name.trim()) => {
            Ok(Some((name.trim(), parse_value(value)?)))
        }
        _ => Err("write NAME=value, on one line"),
    }
}

/// Removes the quotes around a value, and the comment after it.
fn parse_value(text: &str) -> Result<&str, &'static str> {
    let trimmed = text.trim();
    match trimmed.chars().next() {
        Some(quote @ ('"' | '\'')) => match trimmed[1..].split_once(quote) {
            Some((value, rest)) if rest.is_empty() || rest.trim().starts_with('#') => Ok(value),
            _ => Err(
                "close the quotes at the end of the line; a value of several lines needs { file = … }",
            ),
        },
        Some('“' | '‘') => Err("these are curly quotes; use straight ones, or none"),
        _ => {
            // A `#` starts a comment only after whitespace.
            let comment_starts = [" #", "\t#"].into_iter().filter_map(|mark| text.find(mark));
            let end = comment_starts.min().unwrap_or(text.len());
            Ok(text[..end].trim())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_spelling_gives_the_same_value() {
        for line in [
            "A=x$y#z=",
            " export A = x$y#z= \t# note",
            "A='x$y#z='",
            "A=\"x$y#z=\" # note",
        ] {
            assert_eq!(parse_line(line), Ok(Some(("A", "x$y#z="))), "{line}");
        }
        assert_eq!(parse_line("A= # fill this in"), Ok(Some(("A", ""))));
        for line in ["A", "A: x", "A=\"x", "A='x'y", "A=“x”"] {
            assert!(parse_line(line).is_err(), "{line}");
        }
    }
}
