//! Reads `NAME=value` lines. Nothing in a value is expanded, since a secret may well hold a `$`.

use std::collections::BTreeMap;
use std::path::Path;

use secrecy::SecretString;

use super::{Problem, Problems, Source};

/// Those that have a value.
pub type Variables = BTreeMap<String, SecretString>;

pub(super) fn read(path: &Path, problems: &mut Problems) -> Variables {
    let mut variables = Variables::new();
    let Some(source) = problems.note(Source::read(path, "create it, or remove `env_file`")) else {
        return variables;
    };
    for (number, line) in (1..).zip(source.text.split(['\n', '\r'])) {
        let mistake = match assignment(line) {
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

pub(super) fn is_variable(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn assignment(line: &str) -> Result<Option<(&str, &str)>, &'static str> {
    let line = line.trim();
    if line.is_empty() || line.starts_with('#') {
        return Ok(None);
    }
    let parts = line.strip_prefix("export ").unwrap_or(line).split_once('=');
    let (name, written) = parts
        .filter(|(name, _)| is_variable(name.trim()))
        .ok_or("write NAME=value, on one line")?;
    let value = match written.trim().chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let quoted = written.trim()[1..].split_once(quote);
            let whole = quoted.filter(|(_, rest)| rest.is_empty() || rest.trim().starts_with('#'));
            whole
                .ok_or(
                    "close the quotes at the end of the line; a value of several lines needs { file = … }",
                )?
                .0
        }
        Some('“' | '‘') => return Err("these are curly quotes; use straight ones, or none"),
        _ => [" #", "\t#"]
            .iter()
            .fold(written, |value, comment| {
                value.split(comment).next().unwrap_or_default()
            })
            .trim(),
    };
    Ok(Some((name.trim(), value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_value() {
        for line in [
            "A=x$y#z=",
            " export A = x$y#z= \t# note",
            "A='x$y#z='",
            "A=\"x$y#z=\" # note",
        ] {
            assert_eq!(assignment(line), Ok(Some(("A", "x$y#z="))), "{line}");
        }
        assert_eq!(assignment("A= # fill this in"), Ok(Some(("A", ""))));
        for line in ["A", "A: x", "A=\"x", "A='x'y", "A=“x”"] {
            assert!(assignment(line).is_err(), "{line}");
        }
    }
}
