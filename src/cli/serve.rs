//! `serve`

use std::path::Path;
use std::sync::Arc;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::logging::{self, LogFormat};
use crate::config::{Config, Duty};
use crate::daemon::Daemon;

pub async fn serve(path: &Path, duty: Duty, log_format: Option<LogFormat>) -> anyhow::Result<()> {
    let config = Arc::new(Config::load(path)?);
    logging::for_daemon(config.redactor(), log_format);
    let mut interrupts = Interrupts::new()?;
    loop {
        let daemon = tokio::select! {
            daemon = Daemon::start(config.clone(), duty) => daemon?,
            () = interrupts.next() => return Ok(()),
        };
        let restored = daemon.store().asked_to_restart().await?;
        tokio::select! {
            () = interrupts.next() => {
                tracing::info!("stopping: runs are handed back at their next step, or at once on a second signal");
                daemon.stop(interrupts.next()).await;
                tracing::info!("stopped");
                return Ok(());
            }
            () = restored => {
                tracing::info!("starting again, on a restored store");
                daemon.stop(async {}).await;
            }
        }
    }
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
