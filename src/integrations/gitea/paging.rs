//! Reads a list page by page.
//!
//! Many of Gitea's lists have no `Link` header, and the server can make pages smaller than was asked. So pages are
//! counted here, until the total is reached or a page brings nothing new.

use std::cmp::Reverse;

use chrono::SecondsFormat;
use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use serde_json::Value;
use url::Url;

use super::client::Client;
use super::response::ApiResponse;
use crate::integrations::forge::rest::paging::Selection;
use crate::integrations::forge::rest::{Pages, timestamp};

pub(super) const MAX_PAGES: u32 = 200;
/// This is the most that a server gives by default.
const PAGE_SIZE: usize = 50;

/// A list to read, and how much of it.
pub(super) struct List<'a> {
    url: Url,
    selection: Selection<'a>,
    max_pages: u32,
    has_true_total: bool,
}

impl<'a> List<'a> {
    pub fn new(url: Url) -> Self {
        Self {
            url,
            selection: Selection::default(),
            max_pages: MAX_PAGES,
            has_true_total: true,
        }
    }

    /// Takes the items from this field of the body, and not from the body itself.
    pub fn items_field(mut self, field: &'a str) -> Self {
        self.selection.items_field = Some(field);
        self
    }

    /// Stops at the items whose `time_field` is before `from`. The list must come newest first.
    pub fn since(mut self, time_field: &'a str, from: Timestamp) -> Self {
        self.selection.since = Some((time_field, from));
        self
    }

    pub fn max_pages(mut self, max_pages: u32) -> Self {
        self.max_pages = max_pages;
        self
    }

    /// Ignores the total, which for some lists is only the length of the page.
    pub fn uncounted(mut self) -> Self {
        self.has_true_total = false;
        self
    }

    fn page_url(&self, number: u32) -> Url {
        let mut url = self.url.clone();
        url.query_pairs_mut()
            .append_pair("limit", &PAGE_SIZE.to_string())
            .append_pair("page", &number.to_string());
        url
    }

    fn total(&self, response: &ApiResponse) -> Option<usize> {
        let total = response.http.header("x-total-count")?.parse().ok()?;
        self.has_true_total.then_some(total)
    }
}

impl Client {
    /// Reads the list at `path` under the repository.
    pub(super) async fn list_all(
        &self,
        repo: &Repository,
        path: &[&str],
    ) -> Result<Vec<Value>, Fault> {
        self.list(List::new(self.url(repo, path))).await
    }

    /// Reads a list, and logs a warning if it is cut short.
    pub(super) async fn list(&self, list: List<'_>) -> Result<Vec<Value>, Fault> {
        let first = self.fetch(list.page_url(1)).await?;
        Ok(self
            .read_pages(&list, first)
            .await?
            .into_items(list.url.path()))
    }

    /// Does as [`Self::list`], but returns `None` unless our account can see the whole list. So what is not in the
    /// result is known to be absent.
    pub(super) async fn list_if_shown(&self, list: List<'_>) -> Result<Option<Vec<Value>>, Fault> {
        let first = self.fetch(list.page_url(1)).await?;
        if first.is_hidden() {
            return Ok(None);
        }
        let pages = self.read_pages(&list, first).await?;
        Ok((!pages.has_more).then_some(pages.items))
    }

    /// Lists the `pulls` or the `issues` in `state` that have changed `since` some time, the most recent first. Gitea
    /// lists pull requests among the issues too.
    pub(super) async fn changed_since(
        &self,
        repo: &Repository,
        collection: &str,
        state: &str,
        since: Timestamp,
        max_pages: u32,
    ) -> Result<Pages, Fault> {
        let mut list = List::new(self.url(repo, &[collection])).max_pages(max_pages);
        list.url.query_pairs_mut().append_pair("state", state);
        // Pull requests can be sorted by this time but not filtered by it, and issues the other way round.
        if collection == "pulls" {
            list.url
                .query_pairs_mut()
                .append_pair("sort", "recentupdate");
            list = list.since("updated_at", since);
        } else {
            let since = since.to_rfc3339_opts(SecondsFormat::Secs, true);
            list.url.query_pairs_mut().append_pair("since", &since);
        }
        let first = self.fetch(list.page_url(1)).await?;
        // A repository can have its issues or its pull requests turned off, and then Gitea has no such list.
        if first.is_hidden() && self.has_turned_off(repo, collection).await? {
            return Ok(Pages::default());
        }
        let mut pages = self.read_pages(&list, first).await?;
        pages
            .items
            .sort_by_key(|item| Reverse(timestamp(&item["updated_at"])));
        Ok(pages)
    }

    async fn has_turned_off(&self, repo: &Repository, collection: &str) -> Result<bool, Fault> {
        let details = self.get(repo, &[]).await?;
        let has_no_issues =
            details["has_issues"] == false || details["external_tracker"].is_object();
        Ok(details["has_pull_requests"] == false && (collection == "pulls" || has_no_issues))
    }

    async fn read_pages(&self, list: &List<'_>, first: ApiResponse) -> Result<Pages, Fault> {
        let mut pages = Pages::default();
        let mut response = first;
        let mut previous = Value::Null;
        let mut number = 1;
        loop {
            let total = list.total(&response);
            let body = response.into_json()?;
            let page = list.selection.items_in(&body);
            // A list that is not paged comes whole each time.
            if page.is_empty() || body == previous || !pages.add(page, &list.selection) {
                return Ok(pages);
            }
            if total.is_some_and(|total| pages.items.len() >= total) {
                return Ok(pages);
            }
            if number >= list.max_pages {
                pages.has_more = true;
                return Ok(pages);
            }
            number += 1;
            previous = body;
            response = self.fetch(list.page_url(number)).await?;
        }
    }
}
