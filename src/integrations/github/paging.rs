//! Reads a list page by page, following its `Link` header. Some lists go by page number, and some only by cursor.

use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use reqwest::Method;
use secrecy::SecretString;
use serde_json::Value;
use url::Url;

use super::client::Client;
use super::response::ApiResponse;
use crate::integrations::forge::rest::Pages;
use crate::integrations::forge::rest::paging::Selection;

pub(super) const MAX_PAGES: u32 = 100;
const PAGE_SIZE: usize = 100;

/// Says which token a list is read with.
#[derive(Clone, Copy)]
pub(super) enum Caller<'a> {
    /// The configured token, or the App itself.
    Ourselves,
    /// The token for this repository.
    Repo(&'a Repository),
    Token(&'a SecretString),
}

/// A list to read, and how much of it.
pub(super) struct List<'a> {
    caller: Caller<'a>,
    url: Url,
    selection: Selection<'a>,
    max_pages: u32,
}

impl<'a> List<'a> {
    pub fn new(caller: Caller<'a>, url: Url) -> Self {
        Self {
            caller,
            url,
            selection: Selection::default(),
            max_pages: MAX_PAGES,
        }
    }

    /// Takes the items from this field of the body, and not from the body itself.
    pub fn items_field(mut self, field: &'a str) -> Self {
        self.selection.items_field = Some(field);
        self
    }

    /// Stops at the items whose `time_field` is before `from`. The list must come newest first.
    ///
    /// The time is not put in the URL, so that the next search can still be answered with "not modified".
    pub fn since(mut self, time_field: &'a str, from: Timestamp) -> Self {
        self.selection.since = Some((time_field, from));
        self
    }

    pub fn max_pages(mut self, max_pages: u32) -> Self {
        self.max_pages = max_pages;
        self
    }
}

impl Client {
    /// Reads the list at `path` under the repository.
    pub(super) async fn list_all(
        &self,
        repo: &Repository,
        path: &[&str],
    ) -> Result<Vec<Value>, Fault> {
        self.list(List::new(Caller::Repo(repo), self.url(repo, path)))
            .await
    }

    /// Reads a list, and logs a warning if it is cut short.
    pub(super) async fn list(&self, list: List<'_>) -> Result<Vec<Value>, Fault> {
        let pages = self.read_pages(&list).await?;
        Ok(pages.into_items(list.url.path()))
    }

    /// Lists the `pulls` or the `issues` in `state` that have changed `since` some time, the most recent first. GitHub
    /// lists pull requests among the issues too.
    pub(super) async fn changed_since(
        &self,
        repo: &Repository,
        collection: &str,
        state: &str,
        since: Timestamp,
        max_pages: u32,
    ) -> Result<Pages, Fault> {
        let mut url = self.url(repo, &[collection]);
        url.query_pairs_mut()
            .append_pair("state", state)
            .append_pair("sort", "updated")
            .append_pair("direction", "desc");
        let list = List::new(Caller::Repo(repo), url)
            .since("updated_at", since)
            .max_pages(max_pages);
        self.read_pages(&list).await
    }

    async fn read_pages(&self, list: &List<'_>) -> Result<Pages, Fault> {
        let mut first = list.url.clone();
        first
            .query_pairs_mut()
            .append_pair("per_page", &PAGE_SIZE.to_string());
        let mut pages = Pages::default();
        let mut url = first.clone();
        for _ in 0..list.max_pages {
            let response = self.get_page(list.caller, url.clone()).await?;
            let links = response.http.header("link").unwrap_or_default();
            let next = next_page(&first, links);
            let body = response.into_json()?;
            let page = list.selection.items_in(&body);
            let is_all_recent = pages.add(page, &list.selection);
            if next.is_none() && page.len() == PAGE_SIZE {
                // The ETag does not cover the link, so "not modified" would hide a page that comes to follow this one.
                self.etag_cache.invalidate(&url).await;
            }
            match next {
                Some(next) if is_all_recent => url = next,
                _ => return Ok(pages),
            }
        }
        pages.has_more = true;
        Ok(pages)
    }

    async fn get_page(&self, caller: Caller<'_>, url: Url) -> Result<ApiResponse, Fault> {
        match caller {
            Caller::Ourselves => self.get_as_ourselves(url).await,
            Caller::Repo(repo) => self.call(Method::GET, repo, url, None).await,
            Caller::Token(token) => self.send(Method::GET, url, token, None).await,
        }
    }
}

/// Returns the URL of the next page. Only the query is taken from the link, so that the token goes nowhere else.
fn next_page(first: &Url, links: &str) -> Option<Url> {
    let (target, _) = links
        .split('<')
        .filter_map(|link| link.split_once('>'))
        .find(|(_, attributes)| attributes.contains("rel=\"next\""))?;
    let link = first.join(target).ok()?;
    let is_in_link = |key: &str| link.query_pairs().any(|(link_key, _)| link_key == key);
    let kept_pairs = first.query_pairs().filter(|(key, _)| !is_in_link(key));
    let mut next = first.clone();
    next.query_pairs_mut()
        .clear()
        .extend_pairs(kept_pairs)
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
