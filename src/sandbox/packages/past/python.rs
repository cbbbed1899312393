//! Cuts a Python project's page off by each file's `upload-time`.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::response::Response;
use html5gum::{Token, Tokenizer};
use ratchetd_core::event::Timestamp;
use regex::regex;
use serde_json::{Value, json};
use url::Url;

use super::{listing, parse_time};
use crate::sandbox::Past;
use crate::sandbox::packages::Gateway;
use crate::sandbox::packages::index::{Ecosystem, Index, percent_decode};
use crate::sandbox::packages::python::{ACCEPT_JSON, file_name, normalize_name};
use crate::sandbox::packages::request::{Failure, Package};
use crate::sandbox::packages::upstream::Page;

/// The keys of a file that a page in HTML has as `data-` attributes.
const ATTRIBUTES: [&str; 3] = ["requires-python", "upload-time", "yanked"];
/// A detected set-up asks for this version of pip to install dependency groups, which projects had before it came out.
const PIP_FOR_GROUPS: (&str, &str) = ("pip", "25.1");

/// A wheel or a source archive that a project's page links to.
#[derive(Clone)]
pub struct File {
    pub url: Url,
    version: String,
    published: Option<Timestamp>,
    /// The file as a page in JSON describes it.
    entry: Value,
}

pub async fn serve_page(
    gateway: &Gateway<'_>,
    past: &Past,
    index: &Index,
    project: &str,
    wants_json: bool,
) -> Result<Response, Failure> {
    let files = files(gateway, past, index, project).await?;
    if !wants_json {
        let links: String = files.iter().map(File::to_html).collect();
        return Ok(listing("text/html", format!("<!DOCTYPE html>\n{links}")));
    }
    let page = json!({
        "meta": { "api-version": "1.0" },
        "name": normalize_name(project),
        "versions": BTreeSet::from_iter(files.iter().map(|file| &file.version)),
        "files": Vec::from_iter(files.iter().map(|file| &file.entry)),
    });
    let content_type = "application/vnd.pypi.simple.v1+json";
    Ok(listing(content_type, page.to_string()))
}

/// Fails for a release that is not in the past.
pub async fn check_release(
    gateway: &Gateway<'_>,
    past: &Past,
    index: &Index,
    release: &Package,
) -> Result<(), Failure> {
    let files = files(gateway, past, index, &release.name).await?;
    let mut versions = files.iter().map(|file| &file.version);
    if versions.any(|version| Some(version) == release.version.as_ref()) {
        Ok(())
    } else {
        Err(Failure::NotFound)
    }
}

/// Returns the project's files that are in the past. A project that has none did not exist yet.
pub async fn files(
    gateway: &Gateway<'_>,
    past: &Past,
    index: &Index,
    project: &str,
) -> Result<Vec<File>, Failure> {
    let project = normalize_name(project);
    let url = index.join(&format!("{project}/"));
    let cache = &gateway.cache.dated_python_files;
    let all = match cache.get(&url).await {
        Some(all) => all,
        None => {
            let package = Package::named(&project);
            let download = gateway.download(index, &package, url.clone(), ACCEPT_JSON);
            let all = Arc::new(parse_page(&download.await?.read().await?));
            cache.insert(url, all.clone()).await;
            all
        }
    };
    let is_own = past.is_own(Ecosystem::Python, &project);
    let is_shown = |file: &&File| {
        let is_our_tool = !is_own && (project.as_str(), file.version.as_str()) == PIP_FOR_GROUPS;
        is_our_tool || past.shows(Ecosystem::Python, &project, &file.version, file.published)
    };
    let shown: Vec<File> = all.iter().filter(is_shown).cloned().collect();
    if shown.is_empty() {
        return Err(Failure::NotFound);
    }
    Ok(shown)
}

fn parse_page(page: &Page) -> Vec<File> {
    let entries = match serde_json::from_slice::<Value>(&page.body) {
        Ok(json) => json["files"].as_array().cloned().unwrap_or_default(),
        Err(_) => entries_in_html(&page.body),
    };
    let file = |mut entry: Value| {
        let url = page.url.join(entry["url"].as_str()?).ok()?;
        let name = percent_decode(file_name(url.path()));
        let version = version_of_file(&name)?.to_owned();
        entry["url"] = url.as_str().into();
        entry["filename"] = name.into();
        Some(File {
            published: entry["upload-time"].as_str().and_then(parse_time),
            url,
            version,
            entry,
        })
    };
    entries.into_iter().filter_map(file).collect()
}

fn entries_in_html(page: &[u8]) -> Vec<Value> {
    let entry = |token: Token| {
        let Token::StartTag(tag) = token else {
            return None;
        };
        let attribute = |name: &str| {
            let value = tag.attributes.get(name.as_bytes())?;
            Some(String::from_utf8_lossy(value).into_owned())
        };
        let href = attribute("href")?;
        let (url, fragment) = href.split_once('#').unwrap_or((&href, ""));
        let mut entry = json!({ "url": url, "hashes": {} });
        if let Some((algorithm, hash)) = fragment.split_once('=') {
            entry["hashes"][algorithm] = hash.into();
        }
        for key in ATTRIBUTES {
            match attribute(&format!("data-{key}")) {
                Some(reason) if key == "yanked" && reason.is_empty() => entry[key] = true.into(),
                Some(value) => entry[key] = value.into(),
                None => {}
            }
        }
        Some(entry)
    };
    Tokenizer::new(page).flatten().filter_map(entry).collect()
}

fn version_of_file(name: &str) -> Option<&str> {
    if name.ends_with(".whl") {
        return name.split('-').nth(1);
    }
    let source = regex!(r"^.*-([0-9].*)\.(?:tar\.gz|tar\.bz2|zip)$");
    Some(source.captures(name)?.get(1)?.as_str())
}

impl File {
    fn to_html(&self) -> String {
        let escape = |text: &str| {
            let text = text.replace('&', "&amp;").replace('"', "&quot;");
            text.replace('<', "&lt;").replace('>', "&gt;")
        };
        let mut url = self.url.clone();
        if let Some(hash) = self.entry["hashes"]["sha256"].as_str() {
            url.set_fragment(Some(&format!("sha256={hash}")));
        }
        let mut attributes = format!("href=\"{}\"", escape(url.as_str()));
        for key in ATTRIBUTES {
            match &self.entry[key] {
                Value::String(value) => attributes += &format!(" data-{key}=\"{}\"", escape(value)),
                Value::Bool(true) => attributes += &format!(" data-{key}=\"\""),
                _ => {}
            }
        }
        let name = self.entry["filename"].as_str().unwrap_or_default();
        format!("<a {attributes}>{}</a>\n", escape(name))
    }
}
