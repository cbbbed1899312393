//! `[mailboxes.<name>]`: an account that is read over IMAP, and sends over SMTP.

use std::net::IpAddr;
use std::path::PathBuf;

use ratchetd_core::harness::BaseUrl;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::secret::{Secret, SecretResolver, SecretUse};
use crate::config::read::Validator;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mailbox {
    pub address: Address,
    /// The server to read from, as "imaps://host". Plain "imap://" works only for this machine.
    pub imap: Option<Server>,
    /// The server to send through, as "smtps://host", or "smtp://host" for STARTTLS.
    pub smtp: Option<Server>,
    /// The name to log in with. The default is `address`.
    user: Option<String>,
    pub password: Option<Secret>,
    /// An access token, in place of `password`. A file or a command is read again when the token expires.
    pub oauth_token: Option<Secret>,
    /// How to get access tokens with a refresh token, in place of `password`.
    pub oauth: Option<OAuth>,
    /// Set this to false for a relay that takes no login.
    #[serde(default = "default_true")]
    pub smtp_login: bool,
    #[serde(default = "default_folder")]
    pub folder: String,
    /// A PEM file of further certificates to trust.
    pub ca: Option<PathBuf>,
    /// Whether a sender must pass DMARC. Set this to false only for a server that takes no mail from outside.
    #[serde(default = "default_true")]
    pub dmarc: bool,
    /// The name with which the receiving server starts its Authentication-Results header, or "" if it writes none.
    /// A trigger needs it.
    pub authserv_id: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    /// The provider's token endpoint, such as "https://oauth2.googleapis.com/token".
    pub token_url: BaseUrl,
    pub client_id: String,
    /// A public client has none.
    pub client_secret: Option<Secret>,
    pub refresh_token: Secret,
    /// The scopes to ask for, with spaces between them. The default is those that the refresh token was given.
    pub scope: Option<String>,
}

impl OAuth {
    fn validate(&self, validator: &mut Validator<'_>) {
        let url = self.token_url.url();
        let host = url.host_str().unwrap_or_default();
        validator.require(
            url.scheme() == "https" || is_local(host.trim_matches(['[', ']'])),
            "token_url",
            "start it with https://; only this machine can be reached without TLS",
        );
        validator.require_text("client_id", [&self.client_id]);
    }
}

fn is_local(host: &str) -> bool {
    let address = host.parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

fn default_true() -> bool {
    true
}

fn default_folder() -> String {
    "INBOX".to_owned()
}

impl Mailbox {
    pub fn user(&self) -> &str {
        match &self.user {
            Some(user) => user.trim(),
            None => self.address.0.as_ref(),
        }
    }

    pub(super) fn resolve_secrets(&mut self, name: &str, resolver: &mut SecretResolver<'_>) {
        let key = |field: &str| format!("mailboxes.{name}.{field}");
        resolver.add(key("password"), SecretUse::Always, &mut self.password);
        resolver.add(key("oauth_token"), SecretUse::Always, &mut self.oauth_token);
        if let Some(oauth) = &mut self.oauth {
            let usage = SecretUse::Always;
            resolver.add(key("oauth.client_secret"), usage, &mut oauth.client_secret);
            resolver.add(
                key("oauth.refresh_token"),
                usage,
                [&mut oauth.refresh_token],
            );
        }
    }

    pub(super) fn validate(&self, validator: &mut Validator<'_>) {
        if self.imap.is_none() && self.smtp.is_none() {
            validator.reject("imap", "set this, or `smtp`, or both");
        }
        if let Some(imap) = &self.imap {
            validator.require(
                imap.scheme == "imaps" || (imap.scheme == "imap" && imap.is_local()),
                "imap",
                "start it with imaps://; only this machine can be reached without TLS",
            );
        }
        if let Some(smtp) = &self.smtp {
            validator.require(
                smtp.scheme.starts_with("smtp"),
                "smtp",
                "start it with smtps://, or with smtp:// for STARTTLS",
            );
        }
        let needs_login = self.imap.is_some() || self.smtp_login;
        match (&self.password, &self.oauth_token, &self.oauth) {
            (Some(_), None, None) | (None, Some(_), None) | (None, None, Some(_)) => {}
            (None, None, None) if !needs_login => {}
            _ => validator.reject("password", "set either this or `oauth_token` or `oauth`"),
        }
        if let Some(oauth) = &self.oauth {
            oauth.validate(&mut validator.table("oauth"));
        }
    }
}

/// One mail address.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Address(#[schemars(with = "String")] pub lettre::Address);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.trim()
            .parse()
            .map(Self)
            .map_err(|_| "write one address, such as \"ops@example.com\"")
    }
}

/// The URL of an IMAP or SMTP server.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Server {
    scheme: String,
    pub host: String,
    pub port: u16,
}

impl Server {
    /// Whether the connection uses TLS from its first byte, rather than by STARTTLS.
    pub fn has_tls(&self) -> bool {
        self.scheme.ends_with('s')
    }

    pub fn is_local(&self) -> bool {
        is_local(&self.host)
    }

    fn parse(text: &str) -> Option<Self> {
        let url = Url::parse(text.trim()).ok()?;
        if !url.username().is_empty() {
            return None;
        }
        let default_port = match url.scheme() {
            "imaps" => 993,
            "imap" => 143,
            "smtps" => 465,
            "smtp" => 587,
            _ => return None,
        };
        Some(Self {
            scheme: url.scheme().to_owned(),
            host: url.host_str()?.trim_matches(['[', ']']).to_lowercase(),
            port: url.port().unwrap_or(default_port),
        })
    }
}

impl TryFrom<String> for Server {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("write a URL without a user, such as \"imaps://imap.example.com\" or \"smtp://smtp.example.com:587\"")
    }
}
