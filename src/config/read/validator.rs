//! Checks the values of a parsed file, and records a problem for each that is wrong.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use ratchetd_core::harness::Template;
use ratchetd_core::text::suggest;

use super::{Problems, SourceFile};

/// Records the problems of one file. Every `key` is relative to the table that is being validated.
pub struct Validator<'a> {
    source: &'a SourceFile,
    problems: &'a mut Problems,
    /// The current table and a dot, such as `on.slack[0].`. It is empty at the top of the file.
    prefix: String,
}

impl<'a> Validator<'a> {
    pub fn new(source: &'a SourceFile, problems: &'a mut Problems) -> Self {
        Self {
            source,
            problems,
            prefix: String::new(),
        }
    }

    /// The folder from which the file's relative paths start.
    pub fn folder(&self) -> &'a Path {
        self.source.folder()
    }

    /// Returns a validator for a table inside the current one.
    pub fn table(&mut self, name: impl Display) -> Validator<'_> {
        Validator {
            source: self.source,
            problems: self.problems,
            prefix: format!("{}{name}.", self.prefix),
        }
    }

    /// Calls `validate` for each table of the array named `list`.
    pub fn each<T>(
        &mut self,
        list: &str,
        items: impl IntoIterator<Item = T>,
        mut validate: impl FnMut(T, &mut Validator<'_>),
    ) {
        for (index, item) in items.into_iter().enumerate() {
            validate(item, &mut self.table(format!("{list}[{index}]")));
        }
    }

    pub fn reject(&mut self, key: &str, message: impl Display) {
        let key = format!("{}{key}", self.prefix);
        self.problems.push(self.source.problem(&key, message));
    }

    /// Rejects `key` unless `condition` is true.
    pub fn require(&mut self, condition: bool, key: &str, message: &str) {
        if !condition {
            self.reject(key, message);
        }
    }

    /// Rejects `key` if `result` is an error.
    pub fn require_ok<T>(&mut self, key: &str, result: Result<T, impl Display>) {
        if let Err(message) = result {
            self.reject(key, message);
        }
    }

    /// Rejects `key` if any of its texts is empty or only whitespace.
    pub fn require_text<'t>(&mut self, key: &str, texts: impl IntoIterator<Item = &'t String>) {
        if texts.into_iter().any(|text| text.trim().is_empty()) {
            self.reject(key, "has empty text; fill it in or remove it");
        }
    }

    /// Rejects `key` if its template is empty, or has a placeholder that is not in `names`.
    pub fn require_template(&mut self, key: &str, template: &Template, names: &[&str]) {
        self.require_ok(key, template.validate(names));
    }

    /// Returns the entry `[heading.name]` that `key` refers to, or rejects `key` if `entries` has none.
    pub fn look_up<'t, T>(
        &mut self,
        key: &str,
        heading: &str,
        entries: &'t BTreeMap<String, T>,
        name: &str,
    ) -> Option<&'t T> {
        let entry = entries.get(name);
        if entry.is_none() {
            let suggestion = suggest(name, entries.keys().map(String::as_str));
            self.reject(key, format!("there is no [{heading}.{name}]; {suggestion}"));
        }
        entry
    }
}
