//! Finds a `nats-server` that is new enough.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use etcetera::BaseStrategy;
use semver::Version;
use tokio::process::Command;

use super::fetch;

/// Older servers lose acknowledged writes in a crash, or let two writers win one compare-and-set.
const OLDEST: Version = Version::new(2, 10, 27);
pub(super) const PROGRAM: &str = "nats-server";

/// `configured`, else one on `PATH`, else the one in the user's cache, which is fetched if need be.
pub async fn locate(configured: Option<&Path>) -> anyhow::Result<PathBuf> {
    if let Some(path) = configured {
        check(path)
            .await
            .context("nats.server_bin cannot be used")?;
        return Ok(path.to_owned());
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    for path in std::env::split_paths(&folders)
        .map(|folder| folder.join(PROGRAM))
        .filter(|path| path.is_file())
    {
        match check(&path).await {
            Ok(()) => return Ok(std::path::absolute(path)?),
            Err(error) => tracing::warn!("passing over a server on PATH: {error:#}"),
        }
    }
    let advice = || {
        format!(
            "no usable {PROGRAM} was found, and none could be fetched. Install version {OLDEST} or later (with your \
             package manager, or from https://nats.io/download), then put it on PATH or name it in nats.server_bin"
        )
    };
    cached().await.with_context(advice)
}

async fn cached() -> anyhow::Result<PathBuf> {
    let folder = etcetera::choose_base_strategy()?
        .cache_dir()
        .join("ratchetd");
    let path = folder.join(PROGRAM);
    if check(&path).await.is_ok() {
        return Ok(path);
    }
    std::fs::create_dir_all(&folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    // Processes that start together fetch once between them.
    let lock = std::fs::File::create(folder.join("fetch.lock"))?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
    if check(&path).await.is_err() {
        fetch::to(&path).await?;
    }
    Ok(path)
}

pub(super) async fn check(path: &Path) -> anyhow::Result<()> {
    let name = path.display().to_string();
    let output = Command::new(path)
        .arg("--version")
        .output()
        .await
        .with_context(|| format!("cannot run {name}"))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    require_supported(
        &name,
        printed
            .split_whitespace()
            .last()
            .unwrap_or_default()
            .trim_start_matches('v'),
    )
}

pub fn require_supported(name: &str, version: &str) -> anyhow::Result<()> {
    match Version::parse(version) {
        Ok(found) if found >= OLDEST => Ok(()),
        Ok(found) => {
            bail!("{name} is version {found}, which can lose data; use {PROGRAM} {OLDEST} or later")
        }
        Err(_) => bail!(
            "{name} does not give a version as {PROGRAM} does; use {PROGRAM} {OLDEST} or later"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let supported = [
            "2.9.99",
            "2.10.26",
            "2.10.27-RC.1",
            "2.10.27",
            "2.100.0",
            "3.0.0",
            "",
        ]
        .map(|v| require_supported("x", v).is_ok());
        assert_eq!(supported, [false, false, false, true, true, true, false]);
    }
}
