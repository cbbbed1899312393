//! Calls GitHub's REST and GraphQL APIs. URLs come from the configuration, never from a payload.

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::BaseUrl;
use reqwest::header::{ACCEPT, AUTHORIZATION, IF_NONE_MATCH};
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use super::credentials::Credentials;
use super::response::ApiResponse;
use crate::ports::{GitAccess, Services, not_configured};
use crate::{config, net};

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_CACHE_BYTES: u64 = 32 << 20;
/// A cached response is taken to need this much besides its body.
const CACHE_ENTRY_OVERHEAD_BYTES: u32 = 4096;
const CACHE_IDLE_TIME: Duration = Duration::from_secs(3600);

pub struct Client {
    http: reqwest::Client,
    pub(super) api: BaseUrl,
    pub(super) git_url: String,
    pub(super) credentials: Credentials,
    pub(super) signing_key: Option<config::Secret>,
    login: OnceCell<Option<String>>,
    /// The last response to each GET that had an ETag. Asking whether it has changed costs none of the rate limit.
    pub(super) etag_cache: Cache<Url, Arc<net::Response>>,
}

impl Client {
    pub fn new(settings: &config::Github) -> anyhow::Result<Self> {
        let etag_cache = Cache::builder()
            .weigher(|_, response: &Arc<net::Response>| {
                response.body.len() as u32 + CACHE_ENTRY_OVERHEAD_BYTES
            })
            .max_capacity(MAX_CACHE_BYTES)
            .time_to_idle(CACHE_IDLE_TIME)
            .build();
        Ok(Self {
            http: net::client(settings.api_url.url())?,
            api: settings.api_url.clone(),
            git_url: settings.git_url(),
            credentials: Credentials::new(settings.auth().map_err(anyhow::Error::msg)?)?,
            signing_key: settings.signing_key.clone(),
            login: OnceCell::new(),
            etag_cache,
        })
    }

    pub fn from_services(services: &Services) -> Result<&Arc<Self>, Fault> {
        services
            .clients
            .get()
            .ok_or_else(|| not_configured("github"))
    }

    /// Returns the name that our comments appear under, or `None` if the token is not allowed to ask.
    pub async fn login(&self) -> Result<Option<&str>, Fault> {
        let login = self.login.get_or_try_init(|| self.fetch_login()).await?;
        Ok(login.as_deref())
    }

    pub fn has_looked_up_login(&self) -> bool {
        self.login.initialized()
    }

    /// Returns what [`Self::login`] found, without asking GitHub.
    pub fn known_login(&self) -> Option<&str> {
        self.login.get()?.as_deref()
    }

    async fn fetch_login(&self) -> Result<Option<String>, Fault> {
        let (path, field, suffix) = match &self.credentials {
            Credentials::Token(_) => ("user", "login", ""),
            Credentials::App(_) => ("app", "slug", "[bot]"),
        };
        let response = self.get_as_ourselves(self.api.join([path])).await?;
        let is_denied = matches!(
            response.status(),
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND
        );
        let account = match response.into_json() {
            Err(Fault::Permanent { .. }) if is_denied => return Ok(None),
            result => result?,
        };
        Ok(account[field]
            .as_str()
            .map(|name| format!("{name}{suffix}")))
    }

    /// Returns the URL of `path` under the repository.
    pub(super) fn url(&self, repo: &Repository, path: &[&str]) -> Url {
        let (owner, name) = repo.name.owner_and_name();
        self.api
            .join(["repos", owner, name].iter().chain(path).copied())
    }

    pub(super) async fn get(&self, repo: &Repository, path: &[&str]) -> Result<Value, Fault> {
        let url = self.url(repo, path);
        self.call(Method::GET, repo, url, None).await?.into_json()
    }

    /// Sends `body` to `path` under the repository, and returns the JSON of the response.
    pub(super) async fn write(
        &self,
        method: Method,
        repo: &Repository,
        path: &[&str],
        body: Value,
    ) -> Result<Value, Fault> {
        let url = self.url(repo, path);
        self.call(method, repo, url, Some(&body)).await?.into_json()
    }

    /// Returns the whole response. A query that is refused gets status 200 too, and the response's `errors` say why.
    pub(super) async fn graphql(
        &self,
        repo: &Repository,
        query: &str,
        variables: Value,
    ) -> Result<Value, Fault> {
        // An Enterprise Server has GraphQL beside `/api/v3`, and not under it.
        let mut url = self.api.join(["graphql"]);
        url.set_path(&url.path().replace("/v3/graphql", "/graphql"));
        let body = json!({ "query": query, "variables": variables });
        let response = self.call(Method::POST, repo, url, Some(&body)).await?;
        response.into_graphql()
    }

    /// Calls with the configured token, or as the App itself and not as one of its installations.
    pub(super) async fn get_as_ourselves(&self, url: Url) -> Result<ApiResponse, Fault> {
        let token = self.credentials.own_token()?;
        self.send(Method::GET, url, &token, None).await
    }

    /// Calls with the token for `repo`. If GitHub refuses an installation's token, it tries once more with a new one.
    pub(super) async fn call(
        &self,
        method: Method,
        repo: &Repository,
        url: Url,
        body: Option<&Value>,
    ) -> Result<ApiResponse, Fault> {
        let token = self.token(repo).await?;
        let response = self.send(method.clone(), url.clone(), &token, body).await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.forget_token(repo).await {
            let new_token = self.token(repo).await?;
            return self.send(method, url, &new_token, body).await;
        }
        Ok(response)
    }

    pub(super) async fn send(
        &self,
        method: Method,
        url: Url,
        token: &SecretString,
        body: Option<&Value>,
    ) -> Result<ApiResponse, Fault> {
        let request_line = format!("{method} {}", url.path());
        let mut request = self
            .http
            .request(method.clone(), url.clone())
            .timeout(TIMEOUT)
            .header(AUTHORIZATION, net::secret_header("Bearer ", token)?)
            .header(ACCEPT, "application/vnd.github+json")
            .header("X-GitHub-Api-Version", "2022-11-28");
        if let Some(body) = body {
            request = request.json(body);
        }
        let http = if method == Method::GET {
            self.send_with_etag(url, request).await?
        } else {
            net::send("GitHub", request).await?
        };
        Ok(ApiResponse { request_line, http })
    }

    /// Sends a GET, and answers it from the cache if GitHub says that nothing has changed.
    async fn send_with_etag(
        &self,
        url: Url,
        mut request: RequestBuilder,
    ) -> Result<net::Response, Fault> {
        let cached = self.etag_cache.get(&url).await;
        if let Some(etag) = cached.as_ref().and_then(|cached| cached.header("etag")) {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let response = net::send("GitHub", request).await?;
        if response.status == StatusCode::NOT_MODIFIED
            && let Some(cached) = cached
        {
            let mut cached = Arc::unwrap_or_clone(cached);
            cached.headers.extend(response.headers);
            return Ok(cached);
        }
        if response.status == StatusCode::OK && response.header("etag").is_some() {
            self.etag_cache
                .insert(url, Arc::new(response.clone()))
                .await;
        }
        Ok(response)
    }
}
