//! What is wrong with a configuration, and where.

use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct Problem {
    file: PathBuf,
    line: Option<usize>,
    message: String,
    /// It does not depend on what any other file says.
    is_in_syntax: bool,
}

impl Problem {
    pub fn at_line(self, line: impl Into<Option<usize>>) -> Self {
        Self {
            line: line.into(),
            ..self
        }
    }

    /// It may only follow from another file's mistake.
    pub(super) fn in_meaning(self) -> Self {
        Self {
            is_in_syntax: false,
            ..self
        }
    }

    pub fn in_file(file: &Path, message: impl Into<String>) -> Self {
        Self {
            file: file.to_owned(),
            line: None,
            message: message.into(),
            is_in_syntax: true,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file.display(), self.message)
    }
}

#[derive(Debug, Default, thiserror::Error)]
#[error("{}", ratchetd_core::text::join(.0, "\n"))]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub(super) fn push(&mut self, problem: Problem) {
        self.0.push(problem);
    }

    /// Keeps the value, or notes the problem so that checking can go on.
    pub(super) fn note<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.push(problem)).ok()
    }

    /// Without those that may only follow from a file that could not be read.
    pub(super) fn in_syntax(mut self) -> Self {
        self.0.retain(|problem| problem.is_in_syntax);
        self
    }

    pub(super) fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() {
            Ok(value)
        } else {
            Err(self)
        }
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}
