//! The `backup` and `restore` commands.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use ratchetd_core::event::Timestamp;
use tokio::fs::File;
use tokio::io::{BufReader, BufWriter};

use super::logging;
use super::session::Session;
use crate::app::terminal::Terminal;
use crate::config::{Config, Settings};
use crate::store::{Connection, Role, Store};

const SWAP_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Writes a backup to `path`. The file appears whole or not at all, and only its owner can read it.
pub async fn backup(session: &Session, path: &Path) -> anyhow::Result<()> {
    let name = path.display();
    ensure!(
        !path.exists(),
        "{name} exists already; choose another name, or remove it"
    );
    let absolute = std::path::absolute(path)?;
    let folder = absolute.parent().unwrap_or(Path::new(""));
    let file = tempfile::NamedTempFile::new_in(folder).map_err(|error| {
        anyhow!(
            "cannot write in {}: {}; choose another folder",
            folder.display(),
            error.kind()
        )
    })?;
    let writer = BufWriter::new(File::from_std(file.reopen()?));
    session.store.backups().write(writer).await?;
    file.as_file().sync_all()?;
    let bytes = file.persist_noclobber(path)?.metadata()?.len();
    let kilobytes = bytes.div_ceil(1000);
    session
        .terminal
        .print(format!("Wrote {name}, {kilobytes} kB."));
    Ok(())
}

pub async fn restore(config: &Config, path: &Path, may_replace: bool) -> anyhow::Result<()> {
    logging::for_command(config.redactor());
    let settings = &config.settings;
    let file = File::open(path)
        .await
        .with_context(|| format!("cannot open {}", path.display()))?;
    let taken_at = if settings.nats.url.is_some() {
        restore_shared(settings, file, path).await?
    } else {
        restore_private(settings, file, path, may_replace).await?
    };
    let taken_at = taken_at.format("%F %T UTC");
    Terminal::new(config.redactor()).print(format!("The store is as it was at {taken_at}."));
    Ok(())
}

/// Restores into a shared store, which must be unused. Returns when the backup was taken.
async fn restore_shared(settings: &Settings, file: File, path: &Path) -> anyhow::Result<Timestamp> {
    with_store(settings, async |store| {
        ensure!(
            store.daemons().list().await?.is_empty(),
            "daemons are using this shared store; stop them first"
        );
        ensure!(
            store.inbox().is_unused().await?,
            "this shared store has runs; restore into an empty account"
        );
        let restored = store.backups().restore(BufReader::new(file)).await;
        restored.with_context(|| format!("cannot restore {}", path.display()))
    })
    .await
}

/// Unpacks the backup beside the private store, and then swaps it in. Returns when the backup was taken.
async fn restore_private(
    settings: &Settings,
    file: File,
    path: &Path,
    may_replace: bool,
) -> anyhow::Result<Timestamp> {
    if !may_replace {
        let is_unused = with_store(settings, async |store| {
            Ok(store.inbox().is_unused().await?)
        });
        ensure!(
            is_unused.await?,
            "this store has runs; add --replace to set it aside, in data_dir/nats"
        );
    }
    let taken_at = Connection::stage_backup(settings, BufReader::new(file))
        .await
        .with_context(|| format!("cannot restore {}", path.display()))?;
    swap_in_backup(settings).await?;
    Ok(taken_at)
}

/// Waits until the staged backup is swapped in. That happens when the server starts, whether a daemon starts it or
/// this command does.
async fn swap_in_backup(settings: &Settings) -> anyhow::Result<()> {
    let began = Instant::now();
    while Connection::has_staged_backup(settings) {
        ensure!(
            began.elapsed() < SWAP_TIMEOUT,
            "the backup is unpacked, but the store is in use; it is swapped in when the daemon next starts"
        );
        with_store(settings, async |store| {
            if Connection::has_staged_backup(settings) {
                // This fails if the daemon is already stopping, because the connection goes with it.
                store.daemons().request_restart().await.ok();
            }
            Ok(())
        })
        .await?;
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

async fn with_store<T>(
    settings: &Settings,
    work: impl AsyncFnOnce(&Store) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let connection = Connection::open(settings, Role::Command).await?;
    let result = work(&connection.store).await;
    connection.close().await;
    result
}
