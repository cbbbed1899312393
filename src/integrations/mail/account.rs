//! One of `[mailboxes]`, and how to log in to it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ratchetd_core::fault::Fault;
use secrecy::{ExposeSecret, SecretString};

use super::oauth::OAuthClient;
use crate::config::Mailbox;
use crate::net::Credential;

/// An IMAP or SMTP server has this long for each exchange.
pub(super) const SERVER_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Account {
    name: String,
    pub settings: Mailbox,
    login_source: Option<LoginSource>,
}

enum LoginSource {
    Password(Credential),
    Token(Credential),
    RefreshToken(Arc<OAuthClient>),
}

/// What a server is given to log in.
pub(super) enum Login {
    Password(SecretString),
    Token(SecretString),
}

/// Why an exchange with a server failed.
pub(super) enum Failure {
    /// Nothing was done, so the exchange can be repeated with a new password or token.
    LoginRefused(Fault),
    Other(Fault),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Other(fault)
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        let (Failure::LoginRefused(fault) | Failure::Other(fault)) = failure;
        fault
    }
}

impl Account {
    pub fn new(name: &str, settings: &Mailbox, data_dir: &Path) -> Self {
        let credential =
            |key: &str, secret| Credential::lazy(format!("mailboxes.{name}.{key}"), secret);
        let login_source = match (&settings.password, &settings.oauth_token) {
            (Some(password), _) => Some(LoginSource::Password(credential("password", password))),
            (None, Some(token)) => Some(LoginSource::Token(credential("oauth_token", token))),
            (None, None) => OAuthClient::new(name, settings, data_dir)
                .map(|client| LoginSource::RefreshToken(Arc::new(client))),
        };
        Self {
            name: name.to_owned(),
            settings: settings.clone(),
            login_source,
        }
    }

    /// Runs `exchange` with the current login. If that is refused and a newer one can be had, it runs once more.
    pub(super) async fn with_login<T, F>(&self, exchange: impl Fn(Login) -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let Some(source) = &self.login_source else {
            return Err(self.misconfigured("there is no password"));
        };
        let secret = source.current().await?;
        match exchange(source.login(secret.clone())).await {
            Err(Failure::LoginRefused(fault)) => match source.replacement(secret).await? {
                Some(secret) => Ok(exchange(source.login(secret)).await?),
                None => Err(fault),
            },
            result => Ok(result?),
        }
    }

    /// Reads the extra root certificates that `ca` names, if it is set.
    pub(super) fn ca_pem(&self) -> Result<Option<Vec<u8>>, Fault> {
        let Some(path) = &self.settings.ca else {
            return Ok(None);
        };
        let pem = std::fs::read(path)
            .map_err(|error| self.misconfigured(format!("`ca` cannot be read: {error}")))?;
        Ok(Some(pem))
    }

    pub(super) fn misconfigured(&self, cause: impl ToString) -> Fault {
        Fault::permanent(
            cause.to_string(),
            format!("Check [mailboxes.{}].", self.name),
        )
    }
}

impl LoginSource {
    async fn current(&self) -> Result<SecretString, Fault> {
        match self {
            Self::Password(credential) | Self::Token(credential) => credential.current().await,
            Self::RefreshToken(client) => client.access_token(None).await,
        }
    }

    /// Returns a secret other than the `refused` one, if there is any.
    async fn replacement(&self, refused: SecretString) -> Result<Option<SecretString>, Fault> {
        let secret = match self {
            Self::Password(credential) | Self::Token(credential) => {
                if !credential.renew(&refused).await? {
                    return Ok(None);
                }
                credential.current().await?
            }
            Self::RefreshToken(client) => client.access_token(Some(refused.clone())).await?,
        };
        let is_new = secret.expose_secret() != refused.expose_secret();
        Ok(is_new.then_some(secret))
    }

    fn login(&self, secret: SecretString) -> Login {
        match self {
            Self::Password(_) => Login::Password(secret),
            Self::Token(_) | Self::RefreshToken(_) => Login::Token(secret),
        }
    }
}
