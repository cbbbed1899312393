//! Parses a TOML file, and points at the line of each mistake.
//!
//! A problem never quotes the line itself, which may hold a secret.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue};

use super::explain::{MISSING_FIELD, UNKNOWN_FIELD, explain};
use super::{Problem, Problems, read_text};

const MAX_PARSE_ERRORS: usize = 50;

type ParseError = serde_path_to_error::Error<toml::de::Error>;

/// A file's path and text. The text is kept so that a problem found later can still be given its line.
#[derive(Clone)]
pub struct SourceFile {
    path: PathBuf,
    pub text: String,
}

impl SourceFile {
    /// Reads a file. `missing_hint` tells the operator what to do if it does not exist.
    pub fn read(path: &Path, missing_hint: &str) -> Result<Self, Problem> {
        let to_problem = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => {
                Problem::in_file(path, format!("no such file; {missing_hint}"))
            }
            _ => Problem::in_file(path, format!("cannot be read: {error}")),
        };
        let path = std::path::absolute(path).map_err(to_problem)?;
        let text = read_text(&path).map_err(to_problem)?;
        Ok(Self { path, text })
    }

    /// Treats `text` as if it had been read from `path`.
    pub fn from_text(path: &Path, text: &str) -> Self {
        Self {
            path: path.to_owned(),
            text: text.to_owned(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder from which relative paths in this file start.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Parses the file, or records all of its mistakes and returns `None`.
    ///
    /// Serde stops at its first error, so the key at fault is removed and the rest is parsed again.
    pub fn parse<T: DeserializeOwned>(&self, problems: &mut Problems) -> Option<T> {
        let parsed = DeTable::parse(&self.text);
        let mut table = problems
            .record(parsed.map_err(|error| self.parse_problem("not valid TOML: ", &error)))?;
        let mut removed = RemovedKeys::default();
        while removed.0.len() < MAX_PARSE_ERRORS {
            let deserializer = toml::Deserializer::from(table.clone());
            let error = match serde_path_to_error::deserialize(deserializer) {
                Ok(value) => return removed.0.is_empty().then_some(value),
                Err(error) => error,
            };
            if !removed.caused(&error) {
                problems.push(self.parse_problem(&removed.key_prefix(&error), error.inner()));
            }
            let path: Vec<&Segment> = error.path().iter().collect();
            remove_key(table.get_mut(), &path)?;
            removed.0.push(error.path().to_string());
        }
        None
    }

    /// Returns a top-level value as the file has it, before defaults and validation.
    pub fn raw_value(&self, key: &str) -> Option<toml::Value> {
        self.text.parse::<toml::Table>().ok()?.remove(key)
    }

    /// Describes a problem with the value at `key`, such as `on.slack[0].channel`.
    pub fn problem(&self, key: &str, message: impl fmt::Display) -> Problem {
        Problem::in_file(&self.path, format!("{key}: {message}"))
            .at_line(self.line_of(key))
            .dependent()
    }

    fn parse_problem(&self, prefix: &str, error: &toml::de::Error) -> Problem {
        let line = error.span().map(|span| self.line_at(span.start));
        let message = format!("{prefix}{}", explain(error.message()));
        Problem::in_file(&self.path, message).at_line(line)
    }

    /// Finds the line of `key`, or of its nearest parent that the file has.
    fn line_of(&self, key: &str) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let mut value = &root;
        let mut line = None;
        for part in key.split(['.', '[', ']']).filter(|part| !part.is_empty()) {
            let by_index = || value.get(part.parse::<usize>().ok()?);
            let Some(child) = value.get(part).or_else(by_index) else {
                break;
            };
            value = child.get_ref();
            line = Some(self.line_at(child.span().start));
        }
        line
    }

    fn line_at(&self, offset: usize) -> usize {
        let before = self.text.bytes().take(offset);
        before.filter(|byte| *byte == b'\n').count() + 1
    }
}

/// The keys that [`SourceFile::parse`] has removed so far, such as `on.slack[0].channel`.
#[derive(Default)]
struct RemovedKeys(Vec<String>);

impl RemovedKeys {
    /// Whether a removal caused `error`, which is then not the operator's mistake.
    fn caused(&self, error: &ParseError) -> bool {
        let path = error.path();
        let any_starts_with = |prefix: String| self.0.iter().any(|key| key.starts_with(&prefix));
        let lost_key = if is_at_root(error) {
            !self.0.is_empty()
        } else {
            any_starts_with(format!("{path}."))
        };
        let lost_item = any_starts_with(format!("{path}["));
        lost_item || (lost_key && error.inner().message().starts_with(MISSING_FIELD))
    }

    /// Returns the `key: ` that starts the message for `error`, or nothing if it would mislead or be repeated.
    fn key_prefix(&self, error: &ParseError) -> String {
        let path = error.path().to_string();
        // After an item is removed from a list, the indexes of the later items no longer match the file.
        let is_in_shortened_list = self
            .0
            .iter()
            .filter_map(|key| key.strip_suffix(']')?.rsplit_once('['))
            .any(|(list, _)| path.starts_with(list));
        let message_names_key = error.inner().message().starts_with(UNKNOWN_FIELD);
        if is_at_root(error) || is_in_shortened_list || message_names_key {
            String::new()
        } else {
            format!("{path}: ")
        }
    }
}

fn is_at_root(error: &ParseError) -> bool {
    error.path().iter().next().is_none()
}

/// Removes the value at `path`, or its nearest parent that exists. Returns `None` if nothing was removed.
fn remove_key(table: &mut DeTable<'_>, path: &[&Segment]) -> Option<()> {
    let [Segment::Map { key }, rest @ ..] = path else {
        return None;
    };
    let removed_below = match (table.get_mut(key.as_str())?.get_mut(), rest) {
        (DeValue::Table(inner), _) => remove_key(inner, rest),
        (DeValue::Array(items), [Segment::Seq { index }, rest @ ..]) => {
            // The parser's array cannot remove an item, so it is rebuilt.
            let mut kept: Vec<_> = items.iter().cloned().collect();
            let removed_from_item = match kept.get_mut(*index)?.get_mut() {
                DeValue::Table(inner) => remove_key(inner, rest),
                _ => None,
            };
            if removed_from_item.is_none() {
                kept.remove(*index);
            }
            *items = kept.into_iter().collect();
            Some(())
        }
        _ => None,
    };
    if removed_below.is_none() {
        table.remove(key.as_str())?;
    }
    Some(())
}
