//! The `serve` command, which runs the daemon and handles its signals, and the `reload` command.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures_util::StreamExt;
use ratchetd_core::text::count;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

use super::interrupts::Interrupts;
use super::logging::{self, LogFormat, RedactingWriter};
use super::session::Session;
use crate::app::daemon::Daemon;
use crate::config::{Config, DaemonRole};
use crate::store::Topic;

const RELOAD_TIMEOUT: Duration = Duration::from_secs(60);

/// A daemon's answer to `reload`.
#[derive(Serialize, Deserialize)]
struct ReloadAnswer {
    daemon: String,
    /// Why the daemon kept its old settings, if it did.
    refusal: Option<String>,
}

pub async fn serve(
    path: &Path,
    role: DaemonRole,
    log_format: Option<LogFormat>,
) -> anyhow::Result<()> {
    let mut interrupts = Interrupts::new()?;
    let mut hangups = signal(SignalKind::hangup())?;
    let mut config = Arc::new(Config::load(path)?);
    let log = logging::for_daemon(config.redactor(), log_format);
    // The daemon starts again each time a backup is restored.
    loop {
        let mut daemon = tokio::select! {
            daemon = Daemon::start(config.clone(), role) => daemon?,
            () = interrupts.next() => return Ok(()),
        };
        let mut restart_requested = pin!(daemon.store().daemons().restart_requested().await?);
        let mut reload_queries = daemon.store().daemons().queries(Topic::Reload).await?;
        loop {
            tokio::select! {
                () = interrupts.next() => {
                    tracing::info!("stopping: runs are handed back at their next step, or at once on a second signal");
                    daemon.stop(interrupts.next()).await;
                    tracing::info!("stopped");
                    return Ok(());
                }
                () = &mut restart_requested => break,
                () = daemon.until_repaired() => daemon.restart_after_repair().await,
                Some(query) = reload_queries.next() => {
                    let answer = reload_daemon(&mut daemon, path, &log).await;
                    query.answer(&answer).await;
                }
                _ = hangups.recv() => {
                    reload_daemon(&mut daemon, path, &log).await;
                }
            }
        }
        tracing::info!("starting again, on a restored store");
        config = daemon.config();
        daemon.stop(async {}).await;
    }
}

async fn reload_daemon(daemon: &mut Daemon, path: &Path, log: &RedactingWriter) -> ReloadAnswer {
    let loaded = Config::load(path);
    if let Ok(config) = &loaded {
        log.add_redactor(config.redactor());
    }
    let refusal = match daemon.reload(loaded).await {
        Ok(()) => None,
        Err(error) => Some(daemon.config().redactor().redact(&format!("{error:#}"))),
    };
    ReloadAnswer {
        daemon: daemon.id().to_owned(),
        refusal,
    }
}

pub async fn reload(session: &Session) -> anyhow::Result<()> {
    let daemon_count = session.store.daemons().list().await?.len();
    ensure!(
        daemon_count > 0,
        "no daemon is running; `ratchetd serve` reads the files as it starts"
    );
    let work = ask_to_reload(session, daemon_count);
    session
        .operator()
        .audited("reload", "every daemon", work)
        .await
}

async fn ask_to_reload(session: &Session, daemon_count: usize) -> anyhow::Result<()> {
    let terminal = &session.terminal;
    let answers: Vec<ReloadAnswer> = session
        .store
        .daemons()
        .ask(Topic::Reload, daemon_count, RELOAD_TIMEOUT)
        .await?;
    let mut reloaded = 0;
    for ReloadAnswer { daemon, refusal } in answers {
        match refusal {
            None => {
                terminal.print(format!("{daemon} has the new settings."));
                reloaded += 1;
            }
            Some(reason) => terminal.eprint(format!("{daemon} keeps its old settings:\n{reason}")),
        }
    }
    ensure!(
        reloaded == daemon_count,
        "{reloaded} of {} reloaded",
        count(daemon_count, "daemon")
    );
    Ok(())
}
