//! Finds a `nats-server` that is new enough.

use std::path::{Path, PathBuf};

use anyhow::Context;
use etcetera::BaseStrategy;

use super::fetch;
use super::version::{MIN_VERSION, PROGRAM, check_binary};

/// Returns `configured`, or else a server on `PATH`, or else the one in the user's cache, which is fetched if needed.
pub async fn locate(configured: Option<&Path>) -> anyhow::Result<PathBuf> {
    if let Some(path) = configured {
        check_binary(path)
            .await
            .context("nats.server_bin cannot be used")?;
        return Ok(path.to_owned());
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    for path in std::env::split_paths(&folders)
        .map(|folder| folder.join(PROGRAM))
        .filter(|path| path.is_file())
    {
        match check_binary(&path).await {
            Ok(()) => return Ok(std::path::absolute(path)?),
            Err(error) => tracing::warn!("ignoring a server on PATH: {error:#}"),
        }
    }
    let advice = || {
        format!(
            "no usable {PROGRAM} was found, and none could be fetched. Install version {MIN_VERSION} or later (with your \
             package manager, or from https://nats.io/download), then put it on PATH or name it in nats.server_bin"
        )
    };
    cached_or_fetched().await.with_context(advice)
}

async fn cached_or_fetched() -> anyhow::Result<PathBuf> {
    let folder = etcetera::choose_base_strategy()?
        .cache_dir()
        .join("ratchetd");
    let path = folder.join(PROGRAM);
    if check_binary(&path).await.is_ok() {
        return Ok(path);
    }
    std::fs::create_dir_all(&folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    // The lock keeps processes that start together from each fetching a copy.
    let lock = std::fs::File::create(folder.join("fetch.lock"))?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    if check_binary(&path).await.is_err() {
        fetch::install(&path).await?;
    }
    Ok(path)
}
