//! Gets the token for a repository.

use std::sync::Arc;

use async_trait::async_trait;
use ratchetd_core::event::{RepoName, Repository};
use ratchetd_core::fault::Fault;
use reqwest::Method;
use secrecy::SecretString;
use serde_json::json;

use super::Client;
use super::credentials::{App, Auth};
use crate::ports::GitAccess;

#[async_trait]
impl GitAccess for Client {
    fn git_url(&self, repo: &RepoName) -> String {
        format!("{}/{repo}.git", self.git_url)
    }

    async fn token(&self, repo: &Repository) -> Result<SecretString, Fault> {
        match &self.auth {
            Auth::Token(token) => Ok(token.clone()),
            Auth::App(app) => {
                let token = app
                    .tokens
                    .try_get_with_by_ref(repo, Box::pin(self.installation_token(app, repo)))
                    .await;
                token.map_err(Arc::unwrap_or_clone)
            }
        }
    }

    async fn forget_token(&self, repo: &Repository) -> bool {
        match &self.auth {
            Auth::Token(_) => false,
            Auth::App(app) => app.tokens.remove(repo).await.is_some(),
        }
    }
}

impl Client {
    async fn installation_token(
        &self,
        app: &App,
        repo: &Repository,
    ) -> Result<SecretString, Fault> {
        let (jwt, (owner, name)) = (app.jwt()?, repo.name.owner_and_name());
        let installation = match repo.installation {
            Some(id) => id.to_string(),
            None => {
                let url = self.api.join(["repos", owner, name, "installation"]);
                self.send(Method::GET, url, &jwt, None).await?.into_json()?["id"].to_string()
            }
        };
        let url = self
            .api
            .join(["app", "installations", &installation, "access_tokens"]);
        let grant = self
            .send(
                Method::POST,
                url,
                &jwt,
                Some(&json!({ "repositories": [name] })),
            )
            .await?
            .into_json()?;
        grant["token"]
            .as_str()
            .map(SecretString::from)
            .ok_or_else(|| Fault::transient("GitHub granted no token"))
    }
}
