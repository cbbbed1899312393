//! Calls Gitea's REST API. URLs come from the configuration, never from a payload.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::BaseUrl;
use reqwest::header::AUTHORIZATION;
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::SecretString;
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use super::GITEA;
use super::logs::JobIds;
use super::response::ApiResponse;
use crate::net::json::some_text;
use crate::ports::{Services, not_configured};
use crate::{config, net};

/// Gitea runs git to answer some calls, often on a small machine.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Client {
    http: reqwest::Client,
    pub(super) site: BaseUrl,
    pub(super) token: SecretString,
    pub(super) signing_key: Option<config::Secret>,
    pub(super) job_ids: JobIds,
    login: OnceCell<String>,
}

impl Client {
    pub fn new(settings: &config::Gitea) -> anyhow::Result<Self> {
        Ok(Self {
            http: net::client(settings.url.url())?,
            site: settings.url.clone(),
            token: settings.token.read().context("gitea.token")?,
            signing_key: settings.signing_key.clone(),
            job_ids: JobIds::default(),
            login: OnceCell::new(),
        })
    }

    pub fn from_services(services: &Services) -> Result<&Arc<Self>, Fault> {
        let client = services.clients.get();
        client.ok_or_else(|| not_configured(GITEA.service.id))
    }

    /// Returns the name that our comments appear under. It is never `None`: a token that may not ask gets a fault,
    /// because Gitea has no other way to tell our own comments from a person's.
    pub async fn login(&self) -> Result<Option<&str>, Fault> {
        let login = self.login.get_or_try_init(|| self.fetch_login()).await?;
        Ok(Some(login))
    }

    pub fn has_looked_up_login(&self) -> bool {
        self.login.initialized()
    }

    /// Returns what [`Self::login`] found, without asking Gitea.
    pub fn known_login(&self) -> Option<&str> {
        self.login.get().map(String::as_str)
    }

    async fn fetch_login(&self) -> Result<String, Fault> {
        let account = self.fetch(self.api_url(&["user"])).await?.into_json()?;
        some_text(&account["login"]).ok_or_else(|| Fault::transient("Gitea named no account"))
    }

    /// Returns the URL of `path` under the API.
    pub(super) fn api_url(&self, path: &[&str]) -> Url {
        self.site.join(["api", "v1"].iter().chain(path).copied())
    }

    /// Returns the URL of `path` under the repository.
    pub(super) fn url(&self, repo: &Repository, path: &[&str]) -> Url {
        let (owner, name) = repo.name.owner_and_name();
        self.api_url(&[&["repos", owner, name], path].concat())
    }

    pub(super) async fn get(&self, repo: &Repository, path: &[&str]) -> Result<Value, Fault> {
        self.fetch(self.url(repo, path)).await?.into_json()
    }

    pub(super) async fn get_if_found(
        &self,
        repo: &Repository,
        path: &[&str],
    ) -> Result<Option<Value>, Fault> {
        let response = self.fetch(self.url(repo, path)).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        response.into_json().map(Some)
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
        self.call(method, url, Some(&body)).await?.into_json()
    }

    pub(super) async fn fetch(&self, url: Url) -> Result<ApiResponse, Fault> {
        self.call(Method::GET, url, None).await
    }

    /// Sends a GET with no token, to see what anybody can.
    pub(super) async fn fetch_as_visitor(&self, url: Url) -> Result<ApiResponse, Fault> {
        let request_line = format!("GET {}", url.path());
        send(request_line, self.http.get(url)).await
    }

    pub(super) async fn call(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<ApiResponse, Fault> {
        let request_line = format!("{method} {}", url.path());
        let token = net::secret_header("token ", &self.token)?;
        let mut request = self.http.request(method, url).header(AUTHORIZATION, token);
        if let Some(body) = body {
            request = request.json(body);
        }
        send(request_line, request).await
    }
}

async fn send(request_line: String, request: RequestBuilder) -> Result<ApiResponse, Fault> {
    let http = net::send(GITEA.service.name, request.timeout(TIMEOUT)).await?;
    Ok(ApiResponse { request_line, http })
}
