//! Calls Slack's Web API, and classifies its failures, most of which come with HTTP status 200.

use std::sync::Arc;
use std::time::Duration;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::BaseUrl;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{RequestBuilder, StatusCode};
use serde_json::Value;
use url::Url;

use super::caches::Caches;
use crate::config::{self, Secret};
use crate::net;
use crate::net::json::some_text;
use crate::ports::{Services, not_configured};

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_PAGES: usize = 500;
const MAX_WAITS_PER_PAGE: u32 = 5;
const MIN_RATE_LIMIT_WAIT: Duration = Duration::from_secs(1);
const MAX_RATE_LIMIT_WAIT: Duration = Duration::from_secs(120);

pub struct Client {
    http: reqwest::Client,
    pub api_url: BaseUrl,
    authorization: HeaderValue,
    /// The name of the setting that holds the token, for error messages.
    token_setting: &'static str,
    pub caches: Caches,
}

/// A failed call. `?` turns it into its [`Fault`].
pub struct ApiError {
    fault: Fault,
    /// Slack's name for the error, if Slack refused the call for good.
    code: Option<String>,
}

impl Client {
    pub fn new(settings: &config::Slack) -> anyhow::Result<Self> {
        Self::with_token(settings, "bot_token", &settings.bot_token)
    }

    /// Returns a client with the app-level token, which opens sockets, if Socket Mode is on.
    pub fn for_socket_mode(settings: &config::Slack) -> anyhow::Result<Option<Self>> {
        let Some(token) = &settings.app_token else {
            return Ok(None);
        };
        Self::with_token(settings, "app_token", token).map(Some)
    }

    /// Returns the client that this process has connected.
    pub fn from_services(services: &Services) -> Result<&Arc<Self>, Fault> {
        services
            .clients
            .get()
            .ok_or_else(|| not_configured("slack"))
    }

    fn with_token(
        settings: &config::Slack,
        token_setting: &'static str,
        token: &Secret,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            http: net::client(settings.api_url.url())?,
            api_url: settings.api_url.clone(),
            authorization: net::secret_header("Bearer ", &token.read()?)?,
            token_setting,
            caches: Caches::default(),
        })
    }

    /// Calls a method that takes its arguments as JSON.
    pub async fn write(&self, method: &str, arguments: &Value) -> Result<Value, ApiError> {
        let request = self
            .http
            .post(self.api_url.join([method]))
            .header(CONTENT_TYPE, "application/json; charset=utf-8")
            .body(arguments.to_string());
        self.call(method, request).await
    }

    /// Calls a method that reads. Those take their arguments as a query, and not as JSON.
    pub async fn read(&self, method: &str, arguments: &[(&str, &str)]) -> Result<Value, ApiError> {
        let request = self.http.get(self.api_url.join([method])).query(arguments);
        self.call(method, request).await
    }

    /// Returns the items under `field`, from every page.
    pub async fn read_all(
        &self,
        method: &str,
        arguments: &[(&str, &str)],
        field: &str,
    ) -> Result<Vec<Value>, Fault> {
        let mut all = Vec::new();
        let mut cursor: Option<String> = None;
        for _ in 0..MAX_PAGES {
            let mut page_arguments = arguments.to_vec();
            if let Some(cursor) = &cursor {
                page_arguments.push(("cursor", cursor));
            }
            let mut page = self.read_page(method, &page_arguments).await?;
            if let Some(items) = page[field].as_array_mut() {
                all.append(items);
            }
            cursor = some_text(&page["response_metadata"]["next_cursor"]);
            if cursor.is_none() {
                return Ok(all);
            }
        }
        Err(Fault::permanent(
            format!("Slack's {method} has over {MAX_PAGES} pages"),
            "Name channels by their IDs.",
        ))
    }

    /// Waits out a rate limit, and asks for the same page again. A list that started over could meet the limit forever.
    async fn read_page(&self, method: &str, arguments: &[(&str, &str)]) -> Result<Value, Fault> {
        for _ in 0..MAX_WAITS_PER_PAGE {
            match self.read(method, arguments).await.map_err(Fault::from) {
                Err(Fault::Throttled { wait, .. }) if wait <= MAX_RATE_LIMIT_WAIT => {
                    tokio::time::sleep(wait.max(MIN_RATE_LIMIT_WAIT)).await;
                }
                result => return result,
            }
        }
        Ok(self.read(method, arguments).await?)
    }

    /// Sends the token to `url`, so the caller must have checked that the URL is Slack's.
    pub async fn download(&self, url: Url, max_bytes: usize) -> Result<net::Response, Fault> {
        net::send_within(
            "Slack",
            self.with_credentials(self.http.get(url)),
            max_bytes,
        )
        .await
    }

    async fn call(&self, method: &str, request: RequestBuilder) -> Result<Value, ApiError> {
        let response = net::send("Slack", self.with_credentials(request)).await?;
        let body = response.json();
        if body["ok"] == true {
            return Ok(body);
        }
        Err(self.classify(method, &response, &body))
    }

    fn with_credentials(&self, request: RequestBuilder) -> RequestBuilder {
        request
            .header(AUTHORIZATION, &self.authorization)
            .timeout(TIMEOUT)
    }

    fn classify(&self, method: &str, response: &net::Response, body: &Value) -> ApiError {
        let code = body["error"].as_str();
        let cause = format!(
            "Slack answered {method} with {}",
            code.unwrap_or(response.status.as_str())
        );
        if response.status == StatusCode::TOO_MANY_REQUESTS
            || matches!(code, Some("ratelimited" | "rate_limited"))
        {
            let wait = response.retry_after().unwrap_or_default();
            return Fault::Throttled { cause, wait }.into();
        }
        let is_transient = match code {
            Some("internal_error" | "fatal_error" | "service_unavailable" | "request_timeout") => {
                true
            }
            Some(_) => false,
            None => response.status.is_success(),
        };
        if is_transient || response.is_worth_retrying() {
            return Fault::transient(cause).into();
        }
        ApiError {
            fault: Fault::permanent(cause, self.cure(method, code, body)),
            code: code.map(str::to_owned),
        }
    }

    fn cure(&self, method: &str, code: Option<&str>, body: &Value) -> String {
        let Some(code) = code else {
            return "Check api_url under [slack].".to_owned();
        };
        match code {
            "not_in_channel" | "channel_not_found" => {
                "Invite the app to the channel with /invite.".to_owned()
            }
            "messages_tab_disabled" => {
                "Turn on the Messages tab under the app's App Home.".to_owned()
            }
            "is_archived" => "Unarchive the channel, or choose another.".to_owned(),
            "invalid_auth"
            | "not_authed"
            | "token_revoked"
            | "token_expired"
            | "account_inactive"
            | "not_allowed_token_type" => {
                format!("Check {} under [slack].", self.token_setting)
            }
            "missing_scope" => {
                let scope = body["needed"].as_str().unwrap_or("for that method");
                format!("Give the app the scope {scope}, and install it again.")
            }
            _ => format!("Slack's reference for {method} explains this error."),
        }
    }
}

impl ApiError {
    /// Returns Slack's name for the error, such as `already_reacted`. A failure that is worth retrying has none.
    pub fn code(&self) -> Option<&str> {
        self.code.as_deref()
    }
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        Self { fault, code: None }
    }
}

impl From<ApiError> for Fault {
    fn from(error: ApiError) -> Self {
        error.fault
    }
}
