//! Finds the no-reply address by which GitHub links a commit to an account.

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Author;
use reqwest::{Method, StatusCode};
use secrecy::SecretString;
use serde_json::{Value, json};
use url::Url;

use super::client::Client;
use super::credentials::Credentials;
use super::paging::{Caller, List};
use super::response::ApiResponse;
use crate::integrations::forge::rest::identity;

impl Client {
    pub(super) async fn fetch_own_identity(&self) -> Result<Option<Author>, Fault> {
        // An App's account cannot own a key, and a token that may not learn its login is no person's.
        if self.credentials.is_app() || self.login().await?.is_none() {
            return Ok(None);
        }
        let response = self.get_as_ourselves(self.api.join(["user"])).await?;
        self.identity_in(response)
    }

    pub(super) async fn fetch_identity(&self, login: &str) -> Result<Option<Author>, Fault> {
        let Some(token) = self.any_token().await? else {
            return Ok(None);
        };
        let url = self.api.join(["users", login]);
        self.identity_in(self.send(Method::GET, url, &token, None).await?)
    }

    /// An App cannot read accounts as itself, but any of its installations can.
    async fn any_token(&self) -> Result<Option<SecretString>, Fault> {
        let app = match &self.credentials {
            Credentials::Token(token) => return Ok(Some(token.clone())),
            Credentials::App(app) => app,
        };
        if let Some((_, token)) = app.tokens.iter().next() {
            return Ok(Some(token));
        }
        let url = self.api.join(["app", "installations"]);
        let installations = self.list(List::new(Caller::Ourselves, url)).await?;
        let Some(installation) = installations.first() else {
            return Ok(None);
        };
        let names_only = json!({ "permissions": { "metadata": "read" } });
        let id = installation["id"].to_string();
        Ok(Some(self.installation_token(&id, &names_only).await?))
    }

    fn identity_in(&self, response: ApiResponse) -> Result<Option<Author>, Fault> {
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        Ok(no_reply_identity(&response.into_json()?, &self.git_url))
    }
}

fn no_reply_identity(account: &Value, site: &str) -> Option<Author> {
    let login = account["login"].as_str()?;
    let id = account["id"].as_u64()?;
    let site = Url::parse(site).ok()?;
    identity(
        login,
        &format!("{id}+{login}@users.noreply.{}", site.host_str()?),
    )
}
