//! The record of one command. Its fields are public, in `runs show --json` and `feedback_record.jsonl`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::event::Timestamp;
use crate::text::{join, tail};

const MAX_FILES_SHOWN: usize = 3;
const MAX_REFUSALS_SHOWN: usize = 8;

/// Everything in it is redacted already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandRecord {
    pub command_id: String,
    /// The failed command that this one tries again.
    pub parent_command_id: Option<String>,
    pub command: Vec<String>,
    /// This is relative to the top of the workspace.
    pub cwd: String,
    pub note: Option<String>,
    pub started_at: Timestamp,
    pub duration_ms: u64,
    /// This is `None` after a time-out, a signal or a failed start, and then `error` says which.
    pub exit_code: Option<i32>,
    pub error: Option<String>,
    pub stdout_tail: String,
    pub stderr_tail: String,
    /// What it asked a package index for, such as `npm left-pad 1.3.0`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub downloads: Vec<String>,
    /// The hosts and requests that the proxy refused it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<String>,
}

impl CommandRecord {
    /// A command that has not run yet. `history` has the run's earlier commands.
    pub fn new(
        command_id: String,
        started_at: Timestamp,
        command: Vec<String>,
        cwd: String,
        note: Option<String>,
        history: &[Self],
    ) -> Self {
        let cwd = if cwd.is_empty() { ".".to_owned() } else { cwd };
        let last_try = history
            .iter()
            .rfind(|earlier| earlier.command == command && earlier.cwd == cwd);
        let parent_command_id = match last_try {
            Some(last) if !last.succeeded() => Some(last.command_id.clone()),
            _ => None,
        };
        Self {
            command_id,
            parent_command_id,
            command,
            cwd,
            note,
            started_at,
            duration_ms: 0,
            exit_code: None,
            error: None,
            stdout_tail: String::new(),
            stderr_tail: String::new(),
            downloads: Vec::new(),
            refused: Vec::new(),
        }
    }

    pub fn succeeded(&self) -> bool {
        self.exit_code == Some(0)
    }

    pub fn ending(&self) -> String {
        match (self.exit_code, &self.error) {
            (Some(code), _) => format!("exit code {code}"),
            (None, error) => format!(
                "no exit code: {}",
                error.as_deref().unwrap_or("it did not run")
            ),
        }
    }

    /// How it ended, and the end of its output.
    pub fn failure_summary(&self) -> String {
        let output = if self.stderr_tail.trim().is_empty() {
            &self.stdout_tail
        } else {
            &self.stderr_tail
        };
        match output.trim() {
            "" => self.ending(),
            output => format!("{}: {}", self.ending(), tail(output, 300)),
        }
    }

    /// What the sandbox refused a command that failed. It is often the real cause.
    pub fn refusals(&self) -> Option<String> {
        if self.succeeded() {
            return None;
        }
        let outputs = [&self.stderr_tail, &self.stdout_tail].into_iter();
        let files = outputs.flat_map(|output| denied_files(output));
        let mut refusals = BTreeSet::from_iter(self.refused.iter().cloned());
        refusals.extend(
            files
                .take(MAX_FILES_SHOWN)
                .map(|path| format!("the file {path}")),
        );
        (!refusals.is_empty()).then(|| join(refusals.iter().take(MAX_REFUSALS_SHOWN), "; "))
    }

    /// The outcome as a model reads it. It holds no time and no ID, so that the same outcome reads the same.
    pub fn report(&self) -> String {
        self.report_with(&self.stdout_tail, &self.stderr_tail)
    }

    /// Does as [`Self::report`], with more of the output than the record holds.
    pub fn report_with(&self, stdout: &str, stderr: &str) -> String {
        let streams = [("stdout", stdout), ("stderr", stderr)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty());
        let mut report = self.ending();
        for (name, text) in streams {
            report += &format!("\n--- {name} ---\n{}", text.trim_end());
        }
        if !self.succeeded() && !self.refused.is_empty() {
            report += &format!("\n[the sandbox refused {}]", join(&self.refused, "; "));
        }
        report
    }
}

/// The paths that `output` says could not be read or written.
fn denied_files(output: &str) -> impl Iterator<Item = &str> {
    static DENIED_FILE: LazyLock<Regex> = LazyLock::new(|| {
        let path = r#"(/[^\s:'"`‘’]+)"#;
        let denied = "(?:[Pp]ermission denied|Read-only file system)";
        let path_first = format!(r#"{path}['"`’]?:\s+{denied}"#);
        let path_last = format!(r#"{denied}[:,] (?:\w+ )?['"]{path}"#);
        Regex::new(&format!("{path_first}|{path_last}")).expect("the pattern is valid")
    });
    DENIED_FILE.captures_iter(output).map(|found| {
        let (_, [path]) = found.extract();
        path
    })
}
