//! Cuts an npm package's list of versions off by its `time`.

use std::collections::BTreeMap;

use axum::response::Response;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{listing, parse_time};
use crate::sandbox::Past;
use crate::sandbox::packages::Gateway;
use crate::sandbox::packages::index::{Ecosystem, Index};
use crate::sandbox::packages::npm::{ACCEPT_FULL, read_packument};
use crate::sandbox::packages::request::{Failure, Package};

const LATEST: &str = "latest";

/// The other fields, such as `readme`, describe the newest release, so they are left out.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Packument {
    name: String,
    #[serde(rename = "dist-tags")]
    tags: BTreeMap<String, String>,
    versions: BTreeMap<String, Box<RawValue>>,
    time: BTreeMap<String, Value>,
}

/// Serves the list of a package's versions, or the manifest of the one that a `version` or a tag names.
pub async fn serve_metadata(
    gateway: &Gateway<'_>,
    past: &Past,
    index: &Index,
    name: &str,
    version: Option<&str>,
) -> Result<Response, Failure> {
    let packument = read(gateway, past, index, name).await?;
    let json = match version {
        Some(version) => {
            let version = packument.tags.get(version).map_or(version, String::as_str);
            let manifest = packument.versions.get(version).ok_or(Failure::NotFound)?;
            manifest.get().to_owned()
        }
        None => serde_json::to_string(&packument).unwrap_or_default(),
    };
    Ok(listing("application/json", json))
}

/// Fails for a release of the project's own that is not in the past. To check others too would cost a large download
/// for each line of a lock file.
pub async fn check_download(
    gateway: &Gateway<'_>,
    past: &Past,
    index: &Index,
    package: &Package,
) -> Result<(), Failure> {
    if !past.is_own(Ecosystem::Npm, &package.name) {
        return Ok(());
    }
    let packument = read(gateway, past, index, &package.name).await?;
    match &package.version {
        Some(version) if packument.versions.contains_key(version) => Ok(()),
        _ => Err(Failure::NotFound),
    }
}

async fn read(
    gateway: &Gateway<'_>,
    past: &Past,
    index: &Index,
    name: &str,
) -> Result<Packument, Failure> {
    // The abbreviated form has no dates.
    let page = read_packument(gateway, index, name, ACCEPT_FULL).await?;
    let Packument {
        mut tags,
        mut versions,
        mut time,
        ..
    } = serde_json::from_slice(&page.body).unwrap_or_default();
    versions.retain(|version, _| {
        let published = time.get(version).and_then(Value::as_str);
        past.shows(
            Ecosystem::Npm,
            name,
            version,
            published.and_then(parse_time),
        )
    });
    time.retain(|version, _| versions.contains_key(version));
    tags.retain(|_, version| versions.contains_key(version));
    if !tags.contains_key(LATEST) {
        let parsed = versions.keys().flat_map(|version| Version::parse(version));
        let newest = parsed.max_by_key(|version| (version.pre.is_empty(), version.clone()));
        tags.insert(
            LATEST.to_owned(),
            newest.ok_or(Failure::NotFound)?.to_string(),
        );
    }
    Ok(Packument {
        name: name.to_owned(),
        tags,
        versions,
        time,
    })
}
