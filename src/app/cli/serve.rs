//! `serve` and `reload`

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures_util::StreamExt;
use ratchetd_core::text::count;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};

use super::Session;
use super::interrupts::Interrupts;
use super::logging::{self, LogFormat};
use crate::app::daemon::Daemon;
use crate::config::{Config, DaemonRole};
use crate::store::Topic;

const RELOAD_PATIENCE: Duration = Duration::from_secs(60);

/// A daemon's answer to `reload`.
#[derive(Serialize, Deserialize)]
struct Reloaded {
    daemon: String,
    refusal: Option<String>,
}

pub async fn serve(
    path: &Path,
    duty: DaemonRole,
    log_format: Option<LogFormat>,
) -> anyhow::Result<()> {
    let (mut interrupts, mut hangups) = (Interrupts::new()?, signal(SignalKind::hangup())?);
    let mut config = Arc::new(Config::load(path)?);
    let log = logging::for_daemon(config.redactor(), log_format);
    loop {
        let mut daemon = tokio::select! {
            daemon = Daemon::start(config.clone(), duty) => daemon?,
            () = interrupts.next() => return Ok(()),
        };
        let mut restored = pin!(daemon.store().daemons().restart_requested().await?);
        let mut reloads = daemon.store().daemons().queries(Topic::Reload).await?;
        loop {
            let question = tokio::select! {
                () = interrupts.next() => {
                    tracing::info!("stopping: runs are handed back at their next step, or at once on a second signal");
                    daemon.stop(interrupts.next()).await;
                    tracing::info!("stopped");
                    return Ok(());
                }
                () = &mut restored => break,
                () = daemon.until_repaired() => {
                    daemon.start_afresh().await;
                    continue;
                }
                Some(question) = reloads.next() => Some(question),
                _ = hangups.recv() => None,
            };
            let read = Config::load(path).map(Arc::new);
            let new = read.as_ref().ok().cloned();
            new.iter().for_each(|new| log.keep_out(new.redactor()));
            let result = daemon.reload(read.map_err(Into::into)).await;
            config = new.filter(|_| result.is_ok()).unwrap_or(config);
            if let Some(question) = question {
                let refusal = result
                    .err()
                    .map(|error| config.redactor().redact(&format!("{error:#}")));
                question
                    .answer(&Reloaded {
                        daemon: daemon.id().to_owned(),
                        refusal,
                    })
                    .await;
            }
        }
        tracing::info!("starting again, on a restored store");
        daemon.stop(async {}).await;
    }
}

pub async fn reload(session: &Session) -> anyhow::Result<()> {
    let daemons = session.store.daemons().list().await?.len();
    ensure!(
        daemons > 0,
        "no daemon is running; `ratchetd serve` reads the files as it starts"
    );
    let work = ask_to_reload(session, daemons);
    session
        .operator()
        .audited("reload", "every daemon", work)
        .await
}

async fn ask_to_reload(
    Session {
        store, terminal, ..
    }: &Session,
    daemons: usize,
) -> anyhow::Result<()> {
    let answers: Vec<Reloaded> = store
        .daemons()
        .ask(Topic::Reload, daemons, RELOAD_PATIENCE)
        .await?;
    for Reloaded { daemon, refusal } in &answers {
        match refusal {
            None => terminal.say(format!("{daemon} has the new settings.")),
            Some(why) => terminal.remark(format!("{daemon} keeps its old settings:\n{why}")),
        }
    }
    let reloaded = answers
        .iter()
        .filter(|answer| answer.refusal.is_none())
        .count();
    ensure!(
        reloaded == daemons,
        "{reloaded} of {} reloaded",
        count(daemons, "daemon")
    );
    Ok(())
}
