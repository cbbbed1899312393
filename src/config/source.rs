//! Reads the files that operators write, and points at the line where one is wrong.
//!
//! A problem never quotes the line itself, which may hold a secret.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};

use super::wording::explain;
use super::{Problem, Problems};

const LARGEST_FILE: u64 = 1 << 20;
const MOST_MISTAKES: usize = 50;

/// `text` without a byte-order mark, and with Unix line ends.
pub(super) fn normalized(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// A file's text, without a byte-order mark and with Unix line ends.
pub fn read_text(path: &Path) -> std::io::Result<String> {
    if std::fs::metadata(path)?.len() > LARGEST_FILE {
        return Err(std::io::Error::other(
            "it is larger than the limit of 1 MiB",
        ));
    }
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(normalized(&text)),
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => Err(
            std::io::Error::other("it is not UTF-8; save it with that encoding"),
        ),
        Err(error) => Err(error),
    }
}

#[derive(Clone)]
pub struct Source {
    path: PathBuf,
    pub text: String,
}

impl Source {
    /// `cure` says what to do about a file that is not there.
    pub fn read(path: &Path, cure: &str) -> Result<Self, Problem> {
        match std::path::absolute(path).and_then(|path| {
            Ok(Self {
                text: read_text(&path)?,
                path,
            })
        }) {
            Ok(source) => Ok(source),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Err(Problem::in_file(path, format!("no such file; {cure}")))
            }
            Err(error) => Err(Problem::in_file(path, format!("cannot be read: {error}"))),
        }
    }

    /// For text that would be at `path`.
    pub fn of(path: &Path, text: &str) -> Self {
        Self {
            path: path.to_owned(),
            text: text.to_owned(),
        }
    }

    /// Where relative paths in this file start.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Notes every mistake, by leaving each one's key out and reading the rest again.
    pub fn parse<T: DeserializeOwned>(&self, problems: &mut Problems) -> Option<T> {
        let mut note = |error: &toml::de::Error, key: String| {
            let (line, message) = (
                error.span().map(|span| self.line_at(span.start)),
                explain(error.message()),
            );
            problems.push(Problem::in_file(&self.path, key + &message).at_line(line));
        };
        let mut table = DeTable::parse(&self.text)
            .map_err(|error| note(&error, "not valid TOML: ".to_owned()))
            .ok()?;
        let mut removed: Vec<String> = Vec::new();
        while removed.len() < MOST_MISTAKES {
            let error =
                match serde_path_to_error::deserialize(toml::Deserializer::from(table.clone())) {
                    Ok(value) => return removed.is_empty().then_some(value),
                    Err(error) => error,
                };
            let (path, message) = (error.path().to_string(), error.inner().message());
            let at_root = error.path().iter().next().is_none();
            let follows_removal = removed
                .iter()
                .any(|gone| at_root || gone.starts_with(&format!("{path}.")));
            // A list's later items have moved up, so their places in it are no longer known.
            let is_shifted = removed
                .iter()
                .filter_map(|gone| gone.strip_suffix(']')?.rsplit_once('['))
                .any(|(list, _)| path.starts_with(list));
            let is_our_doing = (follows_removal && message.starts_with("missing field"))
                || removed
                    .iter()
                    .any(|gone| gone.starts_with(&format!("{path}[")));
            if !is_our_doing {
                let is_unnamed = at_root || is_shifted || message.starts_with("unknown field");
                note(
                    error.inner(),
                    if is_unnamed {
                        String::new()
                    } else {
                        format!("{path}: ")
                    },
                );
            }
            remove(table.get_mut(), &error.path().iter().collect::<Vec<_>>())?;
            removed.push(path);
        }
        None
    }

    /// A top-level value as it is written, to tell whether it has changed.
    pub fn written(&self, key: &str) -> Option<toml::Value> {
        self.text.parse::<toml::Table>().ok()?.remove(key)
    }

    /// A problem with the value at `key`, such as `on.slack[0].channel`.
    pub fn problem(&self, key: &str, message: impl fmt::Display) -> Problem {
        Problem::in_file(&self.path, format!("{key}: {message}"))
            .at_line(self.line_of(key))
            .in_meaning()
    }

    /// The line of `key`, or of as much of it as the file has.
    fn line_of(&self, key: &str) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let (mut value, mut line) = (&root, None);
        for part in key.split(['.', '[', ']']).filter(|part| !part.is_empty()) {
            let Some(child) = value
                .get(part)
                .or_else(|| value.get(part.parse::<usize>().ok()?))
            else {
                break;
            };
            (value, line) = (child.get_ref(), Some(self.line_at(child.span().start)));
        }
        line
    }

    fn line_at(&self, offset: usize) -> usize {
        self.text
            .bytes()
            .take(offset)
            .filter(|byte| *byte == b'\n')
            .count()
            + 1
    }
}

/// Takes out what `path` leads to, or as much of the way there as exists.
fn remove(table: &mut DeTable<'_>, path: &[&Segment]) -> Option<()> {
    let [Segment::Map { key }, rest @ ..] = path else {
        return None;
    };
    let inner = match (table.get_mut(key.as_str())?.get_mut(), rest) {
        (DeValue::Table(inner), _) => remove(inner, rest),
        (DeValue::Array(items), [Segment::Seq { index }, rest @ ..]) => {
            let mut kept: Vec<_> = items.iter().cloned().collect();
            let item = kept.get_mut(*index)?.get_mut();
            let within = if let DeValue::Table(inner) = item {
                remove(inner, rest)
            } else {
                None
            };
            if within.is_none() {
                kept.remove(*index);
            }
            *items = kept.into_iter().collect();
            Some(())
        }
        _ => None,
    };
    inner.or_else(|| table.remove(key.as_str()).map(drop))
}
