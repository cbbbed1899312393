//! Hides the later versions of the project's own Go modules. `go.mod` fixes the versions of all others.

use axum::response::Response;
use chrono::NaiveDateTime;
use regex::regex;
use url::Url;

use super::listing;
use crate::sandbox::Past;
use crate::sandbox::packages::Gateway;
use crate::sandbox::packages::index::{Ecosystem, Index};
use crate::sandbox::packages::request::{Failure, Package};

pub async fn serve(
    gateway: &Gateway<'_>,
    past: &Past,
    index: &Index,
    package: &Package,
    url: Url,
) -> Result<Response, Failure> {
    let is_own = past.is_own(Ecosystem::Go, &package.name);
    let is_list = url.path().ends_with("/@v/list");
    let is_allowed = match &package.version {
        Some(version) => shows(past, &package.name, version),
        None => is_list,
    };
    if is_own && !is_allowed {
        return Err(Failure::NotFound);
    }
    let download = gateway.download(index, package, url, "*/*").await?;
    if !is_own || !is_list {
        return Ok(download.stream());
    }
    let page = download.read().await?;
    let text = String::from_utf8_lossy(&page.body);
    let versions = text.lines().filter_map(|line| line.split(' ').next());
    let shown = versions.filter(|version| shows(past, &package.name, version));
    let lines = shown.flat_map(|version| [version, "\n"]);
    Ok(listing("text/plain", lines.collect()))
}

/// A pseudo-version holds the time of its commit.
fn shows(past: &Past, module: &str, version: &str) -> bool {
    let version = version.trim_end_matches("+incompatible");
    let stamp = regex!(r"[-.]([0-9]{14})-[0-9a-f]{12}$").captures(version);
    let time =
        stamp.and_then(|stamp| NaiveDateTime::parse_from_str(&stamp[1], "%Y%m%d%H%M%S").ok());
    let published = time.map(|time| time.and_utc());
    past.shows(Ecosystem::Go, module, version, published)
}
