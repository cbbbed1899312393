//! Logs go to standard error, and every line is redacted on its way there.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, PoisonError, RwLock};

use ratchetd_core::redact::Redactor;
use tracing_subscriber::EnvFilter;

const MAX_REDACTORS: usize = 8;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn for_daemon(redactor: Redactor, format: Option<LogFormat>) -> Arc<RedactingWriter> {
    let writer = RedactingWriter::new(redactor);
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter("error,ratchetd=info"))
        .with_writer(writer.clone());
    let default = if std::io::stderr().is_terminal() {
        LogFormat::Text
    } else {
        LogFormat::Json
    };
    match format.unwrap_or(default) {
        LogFormat::Text => logs.with_target(false).with_ansi(false).try_init().ok(),
        LogFormat::Json => logs.json().flatten_event(true).try_init().ok(),
    };
    writer
}

/// Logs only the store's messages, such as a download of its server. A command reports its own progress.
pub fn for_command(redactor: Redactor) {
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter("ratchetd::store=info"))
        .with_writer(RedactingWriter::new(redactor));
    logs.without_time()
        .with_level(false)
        .with_target(false)
        .with_ansi(false)
        .try_init()
        .ok();
}

fn filter(default: &str) -> EnvFilter {
    EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default))
}

/// Writes to standard error. It also hides the secrets of earlier settings, because a step that began with them may
/// still be logging.
pub struct RedactingWriter {
    /// The newest comes first.
    redactors: RwLock<Vec<Redactor>>,
}

impl RedactingWriter {
    fn new(redactor: Redactor) -> Arc<Self> {
        Arc::new(Self {
            redactors: RwLock::new(vec![redactor]),
        })
    }

    pub fn add_redactor(&self, redactor: Redactor) {
        let mut redactors = self
            .redactors
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        redactors.insert(0, redactor);
        redactors.truncate(MAX_REDACTORS);
    }

    fn redact(&self, line: &[u8]) -> String {
        let redactors = self
            .redactors
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        if let Ok(mut event) = serde_json::from_slice(line) {
            for redactor in redactors.iter() {
                redactor.redact_json(&mut event);
            }
            return format!("{event}\n");
        }
        let mut text = String::from_utf8_lossy(line).into_owned();
        for redactor in redactors.iter() {
            text = redactor.redact(&text);
        }
        text
    }
}

/// The subscriber writes each event whole, so no secret is split between two calls.
impl Write for &RedactingWriter {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let redacted = self.redact(line);
        // A log that cannot be written is no reason to stop working.
        std::io::stderr().write_all(redacted.as_bytes()).ok();
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
