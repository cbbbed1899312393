//! Reads a list page by page, as its `Link` header leads. Some lists go by page number, and some only by cursor.

use chrono::SubsecRound;
use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use reqwest::Method;
use secrecy::SecretString;
use serde_json::Value;
use url::Url;

use super::Client;
use super::client::instant;
use crate::net::json::items;

pub(super) const MOST_PAGES: u32 = 100;
const PAGE: usize = 100;

pub(super) struct List<'a> {
    /// Whose token asks. With none, the App itself or the configured token does.
    pub repo: Option<&'a Repository>,
    /// It asks in place of any other.
    pub token: Option<&'a SecretString>,
    pub url: Url,
    /// What holds the items, if the body itself does not.
    pub field: Option<&'a str>,
    /// For a list that comes newest first: each item's time, and how far back to read. The URL holds no time, so
    /// that it can be answered with "not modified".
    pub since: Option<(&'a str, Timestamp)>,
    pub most_pages: u32,
}

impl<'a> List<'a> {
    pub fn of(repo: &'a Repository, url: Url) -> Self {
        Self {
            repo: Some(repo),
            token: None,
            url,
            field: None,
            since: None,
            most_pages: MOST_PAGES,
        }
    }
}

impl Client {
    pub(super) async fn list(&self, list: List<'_>) -> Result<Vec<Value>, Fault> {
        let path = list.url.path().to_owned();
        let (items, goes_on) = self.pages(list).await?;
        if goes_on {
            tracing::warn!(
                path,
                read = items.len(),
                "a list of GitHub's is too long, and the rest is not read"
            );
        }
        Ok(items)
    }

    /// Its items, and whether it went on past `most_pages`.
    pub(super) async fn pages(&self, list: List<'_>) -> Result<(Vec<Value>, bool), Fault> {
        let List {
            repo,
            token,
            url: mut first,
            field,
            since,
            most_pages,
        } = list;
        first
            .query_pairs_mut()
            .append_pair("per_page", &PAGE.to_string());
        let (mut all, mut url) = (Vec::new(), first.clone());
        for _ in 0..most_pages {
            let answer = match (token, repo) {
                (Some(token), _) => self.send(Method::GET, url.clone(), token, None).await?,
                (None, Some(repo)) => self.call(Method::GET, repo, url.clone(), None).await?,
                (None, None) => self.get_as_ourselves(url.clone()).await?,
            };
            let next = answer
                .response
                .header("link")
                .and_then(|links| next_page(&first, links));
            let body = answer.into_json()?;
            let (page, before) = (items(field.map_or(&body, |field| &body[field])), all.len());
            let is_recent = |item: &&Value| {
                since.is_none_or(|(time, since)| {
                    instant(&item[time]) >= Some(since.trunc_subsecs(0))
                })
            };
            all.extend(page.iter().filter(is_recent).cloned());
            if next.is_none() && page.len() == PAGE {
                // The ETag does not cover the link, so "not modified" would hide a page that comes to follow this one.
                self.remembered.invalidate(&url).await;
            }
            match next {
                Some(next) if all.len() - before == page.len() => url = next,
                _ => return Ok((all, false)),
            }
        }
        Ok((all, true))
    }
}

/// Only the query is taken from the link, so that the token goes nowhere else.
fn next_page(first: &Url, links: &str) -> Option<Url> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    let link = first
        .join(links.find(|(_, rest)| rest.contains("rel=\"next\""))?.0)
        .ok()?;
    let ours = first
        .query_pairs()
        .filter(|(key, _)| link.query_pairs().all(|(theirs, _)| theirs != *key));
    let mut next = first.clone();
    next.query_pairs_mut()
        .clear()
        .extend_pairs(ours)
        .extend_pairs(link.query_pairs());
    Some(next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_has_the_links_cursor_and_our_address() {
        let first = "https://git.test/api/v3/repos/a/b/issues?state=open&per_page=100"
            .parse()
            .unwrap();
        let earlier = r#"<https://else.test/repositories/5/issues?page=1>; rel="prev""#;
        let later = r#"<https://else.test/repositories/5/issues?per_page=100&after=Y3%3D&page=3>; rel="next""#;
        assert_eq!(
            next_page(&first, &format!("{earlier}, {later}"))
                .unwrap()
                .as_str(),
            "https://git.test/api/v3/repos/a/b/issues?state=open&per_page=100&after=Y3%3D&page=3"
        );
        assert_eq!(next_page(&first, earlier), None);
    }
}
