//! Logs go to standard error, and every line is redacted on its way there.

use std::io::{IsTerminal, Write};
use std::sync::{Arc, PoisonError, RwLock};

use ratchetd_core::redact::Redactor;
use tracing_subscriber::EnvFilter;

const KEPT_REDACTORS: usize = 8;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn for_daemon(redactor: Redactor, format: Option<LogFormat>) -> Arc<Redacted> {
    let writer = Redacted::by(redactor);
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

/// A command reports its own progress. This is for what the store has to say, such as a fetch of its server.
pub fn for_command(redactor: Redactor) {
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter("ratchetd::store=info"))
        .with_writer(Redacted::by(redactor));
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

/// It keeps earlier settings' secrets too, since a step that began with them may still be logging.
pub struct Redacted(RwLock<Vec<Redactor>>);

impl Redacted {
    fn by(redactor: Redactor) -> Arc<Self> {
        Arc::new(Self(RwLock::new(vec![redactor])))
    }

    pub fn keep_out(&self, secrets: Redactor) {
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        all.insert(0, secrets);
        all.truncate(KEPT_REDACTORS);
    }
}

/// The subscriber writes each event whole, so no secret is split between two calls.
impl Write for &Redacted {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let redactors = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let redacted = match serde_json::from_slice(line) {
            Ok(mut event) => {
                redactors
                    .iter()
                    .for_each(|redactor| redactor.redact_json(&mut event));
                format!("{event}\n")
            }
            Err(_) => redactors.iter().fold(
                String::from_utf8_lossy(line).into_owned(),
                |text, redactor| redactor.redact(&text),
            ),
        };
        // A log that cannot be written is no reason to stop working.
        std::io::stderr().write_all(redacted.as_bytes()).ok();
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
