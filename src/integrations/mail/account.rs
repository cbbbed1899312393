//! One of `[mailboxes]`, and how to log in to it.

use std::time::Duration;

use ratchetd_core::fault::Fault;
use secrecy::SecretString;

use crate::config::Mailbox;

pub(super) const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Account {
    pub(super) name: String,
    pub settings: Mailbox,
}

pub(super) enum Login {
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

    /// Read afresh each time, since a token lasts about an hour.
    pub(super) fn login(&self) -> Result<Login, Fault> {
        let login = match (&self.settings.oauth_token, &self.settings.password) {
            (Some(token), _) => token.read().map(Login::Token),
            (None, Some(password)) => password.read().map(Login::Password),
            (None, None) => return Err(self.misconfigured("there is no password")),
        };
        login.map_err(|error| self.misconfigured(error))
    }

    /// The PEM text of `ca`.
    pub(super) fn own_certificates(&self) -> Result<Option<Vec<u8>>, Fault> {
        let read = self.settings.ca.as_ref().map(std::fs::read).transpose();
        read.map_err(|error| self.misconfigured(format!("`ca` cannot be read: {error}")))
    }

    pub(super) fn misconfigured(&self, cause: impl ToString) -> Fault {
        Fault::permanent(
            cause.to_string(),
            format!("Check [mailboxes.{}].", self.name),
        )
    }
}
