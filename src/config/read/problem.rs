//! What is wrong with a configuration, and where.

use std::fmt;
use std::path::{Path, PathBuf};

/// One mistake, which is shown as `file:line: message`.
#[derive(Debug)]
pub struct Problem {
    file: PathBuf,
    line: Option<usize>,
    message: String,
    /// Whether it is a mistake whatever the other files say, as a syntax error is.
    is_independent: bool,
}

impl Problem {
    pub fn in_file(file: &Path, message: impl Into<String>) -> Self {
        Self {
            file: file.to_owned(),
            line: None,
            message: message.into(),
            is_independent: true,
        }
    }

    pub fn at_line(self, line: impl Into<Option<usize>>) -> Self {
        Self {
            line: line.into(),
            ..self
        }
    }

    /// Marks it as a problem that a mistake in another file may have caused.
    pub(super) fn dependent(self) -> Self {
        Self {
            is_independent: false,
            ..self
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.display();
        match self.line {
            Some(line) => write!(f, "{file}:{line}: {}", self.message),
            None => write!(f, "{file}: {}", self.message),
        }
    }
}

/// The problems in the order in which they were found. They are shown one to a line.
#[derive(Debug, Default, thiserror::Error)]
#[error("{}", ratchetd_core::text::join(.0, "\n"))]
pub struct Problems(Vec<Problem>);

impl Problems {
    pub(in crate::config) fn push(&mut self, problem: Problem) {
        self.0.push(problem);
    }

    /// Returns the value, or records the problem so that validation can go on.
    pub(in crate::config) fn record<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.push(problem)).ok()
    }

    /// Drops the problems that may only follow from a file that could not be parsed.
    pub(in crate::config) fn only_independent(mut self) -> Self {
        self.0.retain(|problem| problem.is_independent);
        self
    }

    /// Returns `value` if no problem was found.
    pub(in crate::config) fn into_result<T>(self, value: T) -> Result<T, Self> {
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
