//! A secret that a program prints, such as `gcloud auth print-access-token`.
//!
//! The program is not confined. So it runs only once it has been given a folder, and only the loading of
//! `ratchetd.toml` gives it one.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ratchetd_core::redact::Redactor;
use ratchetd_core::text::excerpt;
use regex::{Captures, regex};
use secrecy::SecretString;

use super::secret::{Error, Secret, changing_secrets};
use crate::os::short_command;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ERROR_LEN: usize = 600;

/// Clones share one result, and never run the program at the same time.
#[derive(Clone)]
pub struct SecretCommand {
    program: String,
    arguments: Vec<String>,
    folder: Option<PathBuf>,
    /// This is locked for as long as the program runs.
    last_run: Arc<Mutex<Option<FinishedRun>>>,
    last_value: Arc<Mutex<Option<PrintedValue>>>,
}

struct FinishedRun {
    at: Instant,
    result: Result<SecretString, String>,
}

#[derive(Clone)]
pub struct PrintedValue {
    pub at: Instant,
    pub value: SecretString,
}

impl SecretCommand {
    /// Returns `None` if `words` names no program.
    pub(super) fn new(words: &[String]) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        if program.trim().is_empty() {
            return None;
        }
        Some(Self {
            program: program.clone(),
            arguments: arguments.to_vec(),
            folder: None,
            last_run: Arc::default(),
            last_value: Arc::default(),
        })
    }

    pub(super) fn allow_in(&mut self, folder: &Path) {
        self.folder = std::path::absolute(folder.join(".")).ok();
    }

    /// Returns what the program printed when it last succeeded. This never waits for a run.
    pub fn last_value(&self) -> Option<PrintedValue> {
        lock(&self.last_value).clone()
    }

    /// Runs the program and blocks until it ends. If a run has ended since `asked_at`, its result is used instead.
    pub fn run(&self, asked_at: Instant) -> Result<SecretString, Error> {
        let mut last_run = lock(&self.last_run);
        let result = match &*last_run {
            Some(run) if run.at > asked_at => run.result.clone(),
            _ => {
                let result = self.execute();
                let at = Instant::now();
                if let Ok(value) = &result {
                    let source = format!("{} {:?}", self.program, self.arguments);
                    Secret::mask_from_now_on(&source, value);
                    let value = value.clone();
                    *lock(&self.last_value) = Some(PrintedValue { at, value });
                }
                *last_run = Some(FinishedRun {
                    at,
                    result: result.clone(),
                });
                result
            }
        };
        // The arguments are left out, because one of them may be a secret.
        result.map_err(|problem| Error::Command {
            program: hide_tokens(self.program.split(' ').next().unwrap_or_default()),
            problem,
        })
    }

    /// The error completes the sentence "the command …".
    fn execute(&self) -> Result<SecretString, String> {
        let Some(folder) = &self.folder else {
            return Err("is not run, because only ratchetd.toml may name one".to_owned());
        };
        let mut command = if self.program.contains('/') {
            Command::new(folder.join(&self.program))
        } else {
            Command::new(&self.program)
        };
        command.args(&self.arguments).current_dir(folder);
        let output = match short_command::run(&mut command, TIMEOUT) {
            Err(short_command::Error::NotFound) if self.program.contains(' ') => {
                return Err("was not found; write each argument as a string of its own".to_owned());
            }
            output => output.map_err(|error| error.to_string())?,
        };
        if !output.status.success() {
            return Err(describe_failure(&output));
        }
        match str::from_utf8(&output.stdout).map(str::trim) {
            Ok("") => Err("printed nothing; it must print the secret".to_owned()),
            Ok(value) => Ok(value.into()),
            Err(_) => Err("printed something that is not UTF-8".to_owned()),
        }
    }
}

impl fmt::Debug for SecretCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretCommand").finish_non_exhaustive()
    }
}

/// Quotes the program's error output, which usually says how to sign in, without anything that could be the secret.
fn describe_failure(output: &Output) -> String {
    let printed = String::from_utf8_lossy(&output.stdout);
    let redactor = Redactor::new([printed.trim().into()], Vec::new());
    let redactor = redactor.following(changing_secrets());
    let complaint = hide_tokens(&redactor.redact(&String::from_utf8_lossy(&output.stderr)));
    match excerpt(complaint.trim(), MAX_ERROR_LEN).as_str() {
        "" => format!("failed ({}); run it by hand to see why", output.status),
        complaint => format!("failed ({}): {complaint}", output.status),
    }
}

/// Hides each long word that has a digit. A program that fails can show a token that we have never seen.
fn hide_tokens(text: &str) -> String {
    let hide = |word: &Captures<'_>| {
        let is_token = regex!(r"[A-Za-z0-9_+=~-]{16,}")
            .find_iter(&word[0])
            .any(|part| part.as_str().contains(|c: char| c.is_ascii_digit()));
        if is_token { "[redacted]" } else { &word[0] }.to_owned()
    };
    regex!(r"[A-Za-z0-9_+=~./-]{16,}")
        .replace_all(text, hide)
        .into_owned()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_from_anywhere_but_the_main_configuration_is_not_run() {
        let words = serde_json::json!({ "command": ["echo", "a-value"] });
        let secret: Secret = serde_json::from_value(words).unwrap();
        assert_eq!(
            secret.read().unwrap_err().to_string(),
            "the command `echo` is not run, because only ratchetd.toml may name one"
        );
    }
}
