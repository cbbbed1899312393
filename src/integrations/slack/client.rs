//! Calls Slack's Web API, whose failures are mostly HTTP 200.

use std::time::Duration;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::BaseUrl;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{RequestBuilder, StatusCode};
use serde_json::Value;

use super::caches::Caches;
use crate::config::{self, Secret};
use crate::net;
use crate::net::json::some_text;

const TIMEOUT: Duration = Duration::from_secs(20);
const MOST_PAGES: usize = 500;
/// For one page.
const MOST_WAITS: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// What to do when a page meets a rate limit.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnLimit {
    Fail,
    /// And ask for that page again. Starting from the top could meet the same limit for ever.
    Wait,
}

pub struct Client {
    http: reqwest::Client,
    pub(super) api: BaseUrl,
    authorization: HeaderValue,
    token_key: &'static str,
    pub(super) caches: Caches,
}

impl Client {
    pub fn new(settings: &config::Slack) -> anyhow::Result<Self> {
        Self::with_token(settings, "bot_token", &settings.bot_token)
    }

    /// The one that opens sockets, if Socket Mode is on.
    pub fn for_sockets(settings: &config::Slack) -> anyhow::Result<Option<Self>> {
        settings
            .app_token
            .as_ref()
            .map(|token| Self::with_token(settings, "app_token", token))
            .transpose()
    }

    fn with_token(
        settings: &config::Slack,
        token_key: &'static str,
        token: &Secret,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            http: net::client(settings.api_url.url())?,
            api: settings.api_url.clone(),
            authorization: net::secret_header("Bearer ", &token.read()?)?,
            token_key,
            caches: Caches::default(),
        })
    }

    pub(super) async fn write(&self, method: &str, arguments: &Value) -> Result<Value, Fault> {
        let request = self
            .http
            .post(self.api.join([method]))
            .header(CONTENT_TYPE, "application/json; charset=utf-8");
        self.call(method, request.body(arguments.to_string())).await
    }

    /// Methods that read take a query, not JSON.
    pub(super) async fn read(
        &self,
        method: &str,
        arguments: &[(&str, &str)],
    ) -> Result<Value, Fault> {
        self.call(
            method,
            self.http.get(self.api.join([method])).query(arguments),
        )
        .await
    }

    /// The elements under `field`, from every page.
    pub(super) async fn read_all(
        &self,
        method: &str,
        arguments: &[(&str, &str)],
        field: &str,
        on_limit: OnLimit,
    ) -> Result<Vec<Value>, Fault> {
        let (mut all, mut cursor) = (Vec::new(), None::<String>);
        for _ in 0..MOST_PAGES {
            let paged: Vec<_> = arguments
                .iter()
                .copied()
                .chain(cursor.as_deref().map(|cursor| ("cursor", cursor)))
                .collect();
            let mut page = self.read_page(method, &paged, on_limit).await?;
            all.extend(
                page[field]
                    .as_array_mut()
                    .map(std::mem::take)
                    .unwrap_or_default(),
            );
            cursor = some_text(&page["response_metadata"]["next_cursor"]);
            if cursor.is_none() {
                return Ok(all);
            }
        }
        Err(Fault::permanent(
            format!("Slack's {method} has over {MOST_PAGES} pages"),
            "Name channels by their IDs.",
        ))
    }

    async fn read_page(
        &self,
        method: &str,
        arguments: &[(&str, &str)],
        on_limit: OnLimit,
    ) -> Result<Value, Fault> {
        for _ in 0..MOST_WAITS {
            match self.read(method, arguments).await {
                Err(Fault::Throttled { wait, .. })
                    if on_limit == OnLimit::Wait && wait <= LONGEST_WAIT =>
                {
                    tokio::time::sleep(wait).await;
                }
                result => return result,
            }
        }
        self.read(method, arguments).await
    }

    pub(super) async fn download(
        &self,
        url: url::Url,
        limit: usize,
    ) -> Result<net::Response, Fault> {
        net::send_within(
            "Slack",
            self.http
                .get(url)
                .header(AUTHORIZATION, &self.authorization)
                .timeout(TIMEOUT),
            limit,
        )
        .await
    }

    async fn call(&self, method: &str, request: RequestBuilder) -> Result<Value, Fault> {
        let response = net::send(
            "Slack",
            request
                .header(AUTHORIZATION, &self.authorization)
                .timeout(TIMEOUT),
        )
        .await?;
        let body = response.json();
        if body["ok"] == true {
            return Ok(body);
        }
        let error = body["error"].as_str();
        let cause = format!(
            "Slack answered {method} with {}",
            error.unwrap_or(response.status.as_str())
        );
        if response.status == StatusCode::TOO_MANY_REQUESTS
            || matches!(error, Some("ratelimited" | "rate_limited"))
        {
            return Err(Fault::Throttled {
                cause,
                wait: response.retry_after().unwrap_or_default(),
            });
        }
        let cure = match error {
            _ if response.is_worth_retrying() => return Err(Fault::Transient { cause }),
            Some("internal_error" | "fatal_error" | "service_unavailable" | "request_timeout") => {
                return Err(Fault::Transient { cause });
            }
            None if response.status.is_success() => return Err(Fault::Transient { cause }),
            None => "Check api_url under [slack].".to_owned(),
            Some("not_in_channel" | "channel_not_found") => {
                "Invite the app to the channel with /invite.".to_owned()
            }
            Some("is_archived") => "Unarchive the channel, or choose another.".to_owned(),
            Some(
                "invalid_auth"
                | "not_authed"
                | "token_revoked"
                | "token_expired"
                | "account_inactive"
                | "not_allowed_token_type",
            ) => {
                format!("Check {} under [slack].", self.token_key)
            }
            Some("missing_scope") => {
                format!(
                    "Give the app the scope {}, and install it again.",
                    body["needed"].as_str().unwrap_or("for that method")
                )
            }
            Some(_) => format!("Slack's reference for {method} explains this error."),
        };
        Err(Fault::Permanent { cause, cure })
    }
}

/// Whether Slack refused a call with one of these errors.
pub(super) fn is_error(fault: &Fault, errors: &[&str]) -> bool {
    matches!(fault, Fault::Permanent { cause, .. } if errors.iter().any(|error| cause.ends_with(error)))
}
