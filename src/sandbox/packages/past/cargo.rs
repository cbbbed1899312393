//! Cuts a crate's index entry off by each release's `pubtime`.

use axum::response::Response;
use serde::Deserialize;

use super::{listing, parse_time};
use crate::sandbox::Past;
use crate::sandbox::packages::Gateway;
use crate::sandbox::packages::cargo::prefix;
use crate::sandbox::packages::index::{Ecosystem, Index};
use crate::sandbox::packages::request::{Failure, Package};

/// One line of an index entry.
#[derive(Deserialize)]
struct Release {
    vers: String,
    pubtime: Option<String>,
}

pub async fn serve_entry(
    gateway: &Gateway<'_>,
    past: &Past,
    index: &Index,
    name: &str,
) -> Result<Response, Failure> {
    let releases = releases(gateway, past, index, name).await?;
    if releases.is_empty() {
        return Err(Failure::NotFound);
    }
    let lines = releases.into_iter().map(|(_, line)| line + "\n");
    Ok(listing("text/plain", lines.collect()))
}

/// Fails for a release that is not in the past.
pub async fn check_download(
    gateway: &Gateway<'_>,
    past: &Past,
    index: &Index,
    package: &Package,
) -> Result<(), Failure> {
    let releases = releases(gateway, past, index, &package.name).await?;
    let mut versions = releases.iter().map(|(version, _)| version);
    if versions.any(|version| Some(version) == package.version.as_ref()) {
        Ok(())
    } else {
        Err(Failure::NotFound)
    }
}

/// Returns the version and the line of each release in the past.
async fn releases(
    gateway: &Gateway<'_>,
    past: &Past,
    index: &Index,
    name: &str,
) -> Result<Vec<(String, String)>, Failure> {
    let name = name.to_lowercase();
    let url = index.join(&format!("{}/{name}", prefix(&name)));
    let package = Package::named(&name);
    let download = gateway.download(index, &package, url, "*/*").await?;
    let page = download.read().await?;
    let if_shown = |line: &str| {
        let release: Release = serde_json::from_str(line).ok()?;
        let published = release.pubtime.as_deref().and_then(parse_time);
        let is_shown = past.shows(Ecosystem::Cargo, &name, &release.vers, published);
        is_shown.then(|| (release.vers, line.to_owned()))
    };
    let text = String::from_utf8_lossy(&page.body);
    Ok(text.lines().filter_map(if_shown).collect())
}
