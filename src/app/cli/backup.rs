//! `backup` and `restore`

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tokio::io::{BufReader, BufWriter};

use super::{Session, logging};
use crate::app::terminal::Terminal;
use crate::config::{Config, Settings};
use crate::store::{Connection, Role, Store};

const SWAP_PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(250);

/// The file appears whole or not at all, and only its owner can read it.
pub async fn backup(
    Session {
        store, terminal, ..
    }: &Session,
    path: &Path,
) -> anyhow::Result<()> {
    let name = path.display();
    ensure!(
        !path.exists(),
        "{name} exists already; choose another name, or remove it"
    );
    let folder = std::path::absolute(path)?
        .parent()
        .map(Path::to_owned)
        .unwrap_or_default();
    let file = tempfile::NamedTempFile::new_in(&folder).map_err(|error| {
        anyhow::anyhow!(
            "cannot write in {}: {}; choose another folder",
            folder.display(),
            error.kind()
        )
    })?;
    store
        .backups()
        .write(BufWriter::new(tokio::fs::File::from_std(file.reopen()?)))
        .await?;
    file.as_file().sync_all()?;
    let size = file.persist_noclobber(path)?.metadata()?.len();
    terminal.say(format!("Wrote {name}, {} kB.", size.div_ceil(1000)));
    Ok(())
}

pub async fn restore(config: &Config, path: &Path, may_replace: bool) -> anyhow::Result<()> {
    logging::for_command(config.redactor());
    let (settings, terminal) = (&config.settings, Terminal::new(config.redactor()));
    let file = tokio::fs::File::open(path)
        .await
        .with_context(|| format!("cannot open {}", path.display()))?;
    let (file, failed) = (BufReader::new(file), || {
        format!("cannot restore {}", path.display())
    });
    let taken_at = if settings.nats.url.is_some() {
        with_store(settings, async |store| {
            ensure!(
                store.daemons().list().await?.is_empty(),
                "daemons are using this shared store; stop them first"
            );
            ensure!(
                store.inbox().is_unused().await?,
                "this shared store has runs; restore into an empty account"
            );
            store.backups().restore(file).await.with_context(failed)
        })
        .await?
    } else {
        ensure!(
            may_replace
                || with_store(settings, async |store| Ok(store
                    .inbox()
                    .is_unused()
                    .await?))
                .await?,
            "this store has runs; add --replace to set it aside, in data_dir/nats"
        );
        let taken_at = Connection::stage_backup(settings, file)
            .await
            .with_context(failed)?;
        swap(settings).await?;
        taken_at
    };
    terminal.say(format!(
        "The store is as it was at {}.",
        taken_at.format("%F %T UTC")
    ));
    Ok(())
}

/// Starting the server makes the swap, whether a daemon does that or this command does.
async fn swap(settings: &Settings) -> anyhow::Result<()> {
    let began = Instant::now();
    while Connection::has_staged_backup(settings) {
        ensure!(
            began.elapsed() < SWAP_PATIENCE,
            "the backup is unpacked, but the store is in use; it is swapped in when the daemon next starts"
        );
        with_store(settings, async |store| {
            if Connection::has_staged_backup(settings) {
                // A daemon that is stopping already takes the connection with it.
                store.daemons().request_restart().await.ok();
            }
            Ok(())
        })
        .await?;
        tokio::time::sleep(POLL).await;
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
