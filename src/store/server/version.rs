//! Checks that a `nats-server` is new enough to be trusted with data.

use std::path::Path;

use anyhow::{Context, bail};
use semver::Version;
use tokio::process::Command;

pub const PROGRAM: &str = "nats-server";
/// Older servers lose acknowledged writes in a crash, or let two writers win one compare-and-set.
pub const MIN_VERSION: Version = Version::new(2, 10, 27);

/// Runs the program at `path` to ask for its version.
pub async fn check_binary(path: &Path) -> anyhow::Result<()> {
    let name = path.display().to_string();
    let output = Command::new(path)
        .arg("--version")
        .output()
        .await
        .with_context(|| format!("cannot run {name}"))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let version = printed.split_whitespace().last().unwrap_or_default();
    require_supported(&name, version.trim_start_matches('v'))
}

/// `name` says in the error which server is meant.
pub fn require_supported(name: &str, version: &str) -> anyhow::Result<()> {
    match Version::parse(version) {
        Ok(found) if found >= MIN_VERSION => Ok(()),
        Ok(found) => {
            bail!(
                "{name} is version {found}, which can lose data; use {PROGRAM} {MIN_VERSION} or later"
            )
        }
        Err(_) => bail!(
            "{name} does not give a version as {PROGRAM} does; use {PROGRAM} {MIN_VERSION} or later"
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
        .map(|version| require_supported("x", version).is_ok());
        assert_eq!(supported, [false, false, false, true, true, true, false]);
    }
}
