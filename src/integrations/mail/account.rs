//! One of `[mailboxes]`, and how to log in to it.

use std::time::Duration;

use ratchetd_core::fault::Fault;
use secrecy::SecretString;

use crate::config::Mailbox;

/// An IMAP or SMTP server has this long for each exchange.
pub(super) const SERVER_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Account {
    name: String,
    pub settings: Mailbox,
}

pub(super) enum Credential {
    Password(SecretString),
    Token(SecretString),
}

impl Account {
    pub fn new(name: &str, settings: &Mailbox) -> Self {
        Self {
            name: name.to_owned(),
            settings: settings.clone(),
        }
    }

    /// Reads the secret again on each call, since a token lasts about an hour.
    pub(super) fn credential(&self) -> Result<Credential, Fault> {
        let credential = match (&self.settings.oauth_token, &self.settings.password) {
            (Some(token), _) => token.read().map(Credential::Token),
            (None, Some(password)) => password.read().map(Credential::Password),
            (None, None) => return Err(self.misconfigured("there is no password")),
        };
        credential.map_err(|error| self.misconfigured(error))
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
