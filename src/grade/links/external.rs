//! Requests the links to other sites that a change adds.

use std::collections::{BTreeMap, HashSet};

use futures_util::{StreamExt, stream};
use ratchetd_core::harness::Links;
use url::Url;

use super::page::Target;
use super::site::PageLink;
use crate::net::guard;

const MAX_EXTERNAL_LINKS: usize = 100;
const MAX_CONCURRENT_REQUESTS: usize = 8;

pub enum Reachability {
    Works,
    Broken(String),
    /// The site answered with an error that says nothing about the page. Many sites turn robots away.
    Unknown(String),
}

/// Checks each HTTP URL that is among the `new` links and not among the `old`.
pub async fn check_added(
    settings: &Links,
    old: &[PageLink],
    new: &[PageLink],
) -> Vec<Reachability> {
    let known: HashSet<&Target> = old.iter().map(|old| &old.link.target).collect();
    let mut added = BTreeMap::new();
    for PageLink { page, link } in new {
        if !known.contains(&link.target)
            && let Target::Url(url) = &link.target
            && let Ok(url) = Url::parse(url)
            && matches!(url.scheme(), "http" | "https")
        {
            added
                .entry(url)
                .or_insert_with(|| format!("{page}:{}", link.line));
        }
    }
    let mut requests = Vec::new();
    for (index, (url, location)) in added.into_iter().enumerate() {
        requests.push(check_url(settings, index, url, location));
    }
    stream::iter(requests)
        .buffered(MAX_CONCURRENT_REQUESTS)
        .collect()
        .await
}

/// `index` is the URL's position among those that were added, and `location` is its page and line.
async fn check_url(settings: &Links, index: usize, url: Url, location: String) -> Reachability {
    let link = format!("{location}: {url}");
    if index >= MAX_EXTERNAL_LINKS {
        return Reachability::Broken(format!(
            "{link}: a change may add {MAX_EXTERNAL_LINKS} outside links at most"
        ));
    }
    let status = match guard::get(url, &settings.hosts).await {
        Ok(response) => response.status(),
        Err(error) => return Reachability::Broken(format!("{link}: {error}")),
    };
    match status.as_u16() {
        200..300 => Reachability::Works,
        404 | 410 => Reachability::Broken(format!("{link}: it answers {status}")),
        _ => Reachability::Unknown(format!("{link}: it answers {status}")),
    }
}
