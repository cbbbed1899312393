//! `serve`

use std::path::Path;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::logging::{self, LogFormat};
use crate::config::Config;
use crate::daemon::Daemon;

pub async fn serve(path: &Path, log_format: Option<LogFormat>) -> anyhow::Result<()> {
    let config = Config::load(path)?;
    logging::for_daemon(config.redactor(), log_format);
    let mut interrupts = Interrupts::new()?;
    let daemon = tokio::select! {
        daemon = Daemon::start(config) => daemon?,
        () = interrupts.next() => return Ok(()),
    };
    interrupts.next().await;
    tracing::info!("stopping: runs are handed back at their next step, or at once on a second signal");
    daemon.stop(interrupts.next()).await;
    tracing::info!("stopped");
    Ok(())
}

/// SIGTERM and Ctrl-C.
pub struct Interrupts([Signal; 2]);

impl Interrupts {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
