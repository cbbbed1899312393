//! Gets the token for a repository. An App exchanges its key for the token of an installation.

use std::sync::Arc;

use async_trait::async_trait;
use ratchetd_core::event::{RepoName, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Author;
use reqwest::Method;
use secrecy::SecretString;
use serde_json::{Value, json};

use super::client::Client;
use super::credentials::Credentials;
use crate::config::Secret;
use crate::ports::GitAccess;

#[async_trait]
impl GitAccess for Client {
    fn git_url(&self, repo: &RepoName) -> String {
        format!("{}/{repo}.git", self.git_url)
    }

    async fn token(&self, repo: &Repository) -> Result<SecretString, Fault> {
        match &self.credentials {
            Credentials::Token(token) => Ok(token.clone()),
            Credentials::App(app) => {
                let fetch = Box::pin(self.token_for_repo(repo));
                let token = app.tokens.try_get_with_by_ref(repo, fetch).await;
                token.map_err(Arc::unwrap_or_clone)
            }
        }
    }

    async fn forget_token(&self, repo: &Repository) -> bool {
        match &self.credentials {
            Credentials::Token(_) => false,
            Credentials::App(app) => app.tokens.remove(repo).await.is_some(),
        }
    }

    fn signing_key(&self) -> Option<&Secret> {
        self.signing_key.as_ref()
    }

    async fn own_identity(&self) -> Result<Option<Author>, Fault> {
        self.fetch_own_identity().await
    }
}

impl Client {
    /// Asks for a token of the App's `installation`, which can do no more than `limits` allow.
    pub(super) async fn installation_token(
        &self,
        installation: &str,
        limits: &Value,
    ) -> Result<SecretString, Fault> {
        let url = self
            .api
            .join(["app", "installations", installation, "access_tokens"]);
        let jwt = self.credentials.own_token()?;
        let response = self.send(Method::POST, url, &jwt, Some(limits)).await?;
        match response.into_json()?["token"].as_str() {
            Some(token) => Ok(token.into()),
            None => Err(Fault::transient("GitHub granted no token")),
        }
    }

    /// Asks for a token that is good for `repo` alone.
    async fn token_for_repo(&self, repo: &Repository) -> Result<SecretString, Fault> {
        let installation = match repo.installation {
            Some(id) => id.to_string(),
            None => {
                let url = self.url(repo, &["installation"]);
                let installation = self.get_as_ourselves(url).await?.into_json()?;
                installation["id"].to_string()
            }
        };
        let (_, name) = repo.name.owner_and_name();
        let limits = json!({ "repositories": [name] });
        self.installation_token(&installation, &limits).await
    }
}
