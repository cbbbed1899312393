//! What git needs of an account: our token, and the addresses by which Gitea links a commit to someone.

use async_trait::async_trait;
use ratchetd_core::event::{RepoName, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Author;
use secrecy::SecretString;

use super::client::Client;
use crate::config::Secret;
use crate::integrations::forge::rest::identity;
use crate::net::json::{some_text, text};
use crate::ports::GitAccess;

#[async_trait]
impl GitAccess for Client {
    fn git_url(&self, repo: &RepoName) -> String {
        let (owner, name) = repo.owner_and_name();
        self.site.join([owner, &format!("{name}.git")]).into()
    }

    async fn token(&self, _repo: &Repository) -> Result<SecretString, Fault> {
        Ok(self.token.clone())
    }

    async fn forget_token(&self, _repo: &Repository) -> bool {
        false
    }

    fn signing_key(&self) -> Option<&Secret> {
        self.signing_key.as_ref()
    }

    /// Gitea verifies a signature against an account's activated addresses, so this is the primary one.
    async fn own_identity(&self) -> Result<Option<Author>, Fault> {
        let account = self.fetch(self.api_url(&["user"])).await?.into_json()?;
        Ok(identity(text(&account["login"]), text(&account["email"])))
    }
}

impl Client {
    /// The site chooses the domain of its no-reply addresses, and tells it only by showing such an address.
    pub(super) async fn no_reply_identity(&self, login: &str) -> Result<Option<Author>, Fault> {
        let url = self.api_url(&["users", login]);
        // A visitor is never shown the real address.
        let as_visitor = self.fetch_as_visitor(url.clone()).await?;
        if as_visitor.http.is_worth_retrying() {
            return Err(as_visitor.fault());
        }
        let account = as_visitor.http.json();
        if let Some(address) = some_text(&account["email"]) {
            return Ok(identity(text(&account["login"]), &address));
        }
        let Some(account) = self.fetch(url).await?.into_json_if_shown()? else {
            return Ok(None);
        };
        let login = text(&account["login"]);
        let shown = text(&account["email"]);
        if shown.contains("@noreply.") {
            return Ok(identity(login, shown));
        }
        // This is the default. A site that has only an IP address takes its domain to be `localhost`.
        let host = self.site.url().domain().unwrap_or("localhost");
        Ok(identity(
            login,
            &format!("{}@noreply.{host}", login.to_lowercase()),
        ))
    }
}
