//! The `fetch_url` tool.

use anyhow::ensure;
use encoding_rs::{Encoding, UTF_8};
use ratchetd_core::harness::HostRule;
use ratchetd_core::text::join;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::sources::Findings;
use super::{Context, Output, Tool, tool};
use crate::net::{self, guard, html};
use crate::workspace::{Error, refuse};

const FETCHED_BYTES: usize = 4 << 20;
/// Escaping can double it.
const PART_BYTES: usize = 40_000;

/// Fetches a page from one of your hosts, and gives HTML as text. A long one comes in parts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    url: String,
    /// Where to go on, as the last part said.
    offset: Option<usize>,
}

impl Tool for tool::FetchUrl {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let mut findings = Findings::default();
        let hosts = &context.harness.sources.fetch_hosts;
        let url = match Url::parse(arguments.url.trim()) {
            Ok(url)
                if url.scheme().starts_with("http")
                    && hosts.iter().any(|host| host.names(&url)) =>
            {
                url
            }
            _ => {
                let hosts = join(hosts.iter().cloned().map(String::from), ", ");
                return refuse(format!("give an http or https URL on {hosts}"));
            }
        };
        let Some((text, is_whole)) = findings.read(url.as_str(), fetch(url.clone(), hosts)).await
        else {
            return Ok(findings.into_output("pages", context.redactor));
        };
        // Redacted before it is cut, or half a secret would get through.
        let text = context.redactor.redact(&text);
        let start = text.floor_char_boundary(arguments.offset.unwrap_or(0));
        let end = text.floor_char_boundary(start + PART_BYTES);
        findings
            .items
            .push(json!({ "url": url, "text": text[start..end] }));
        if end < text.len() {
            findings.problems.push(format!(
                "this is cut short, at {end} of {} bytes; go on with offset {end}",
                text.len()
            ));
        } else if !is_whole {
            findings.problems.push(format!(
                "this is cut short, because only the first {} MiB are fetched",
                FETCHED_BYTES >> 20
            ));
        }
        Ok(findings.into_output("pages", context.redactor))
    }
}

/// Returns the page's text, and whether that is all of it.
async fn fetch(url: Url, hosts: &[HostRule]) -> anyhow::Result<(String, bool)> {
    let mut response = guard::get_listed(url, hosts).await?;
    ensure!(
        response.status().is_success(),
        "it answered {}",
        response.status()
    );
    let mut body = Vec::new();
    while body.len() <= FETCHED_BYTES
        && let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| net::unreachable("it", error))?
    {
        body.extend_from_slice(&chunk);
    }
    let kind = response
        .headers()
        .get("content-type")
        .and_then(|kind| kind.to_str().ok())
        .unwrap_or_default();
    ensure!(!body.contains(&0), "it is not text, but {kind}");
    let kind = kind.to_lowercase();
    let base = response.url().clone();
    let charset = kind
        .split_once("charset=")
        .and_then(|(_, name)| Encoding::for_label(name.trim_matches('"').as_bytes()));
    let text = charset.unwrap_or(UTF_8).decode(&body).0.into_owned();
    let is_whole = body.len() <= FETCHED_BYTES;
    if !kind.contains("html") {
        return Ok((text, is_whole));
    }
    let (text, fits) =
        tokio::task::spawn_blocking(move || html::text(&text, &base, FETCHED_BYTES)).await?;
    Ok((text, is_whole && fits))
}
