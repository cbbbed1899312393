//! `[mailboxes.<name>]`: an account that is read over IMAP, and sends over SMTP.

use std::net::IpAddr;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::Secret;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mailbox {
    pub address: Address,
    /// "imaps://host". Only this machine can be reached by "imap://".
    pub imap: Option<Server>,
    /// "smtps://host", or "smtp://host" for STARTTLS.
    pub smtp: Option<Server>,
    user: Option<String>,
    pub password: Option<Secret>,
    /// It is read at each connection, so another program can keep a file fresh.
    pub oauth_token: Option<Secret>,
    /// False for a relay that takes no login.
    #[serde(default = "yes")]
    pub smtp_login: bool,
    #[serde(default = "inbox")]
    pub folder: String,
    /// A PEM file of more certificates to trust.
    pub ca: Option<PathBuf>,
    /// False only for a server that takes no mail from outside.
    #[serde(default = "yes")]
    pub dmarc: bool,
    /// The name with which our own server starts its Authentication-Results, or "" if it writes none. A trigger needs it.
    pub authserv_id: Option<String>,
}

fn yes() -> bool {
    true
}

fn inbox() -> String {
    "INBOX".to_owned()
}

impl Mailbox {
    pub fn user(&self) -> &str {
        self.user
            .as_deref()
            .map_or(self.address.0.as_ref(), str::trim)
    }

    pub(super) fn validate(&self, mut refuse: impl FnMut(&str, &str)) {
        if self.imap.is_none() && self.smtp.is_none() {
            refuse("imap", "set this, or `smtp`, or both");
        }
        if self.imap.as_ref().is_some_and(|imap| {
            imap.scheme != "imaps" && !(imap.scheme == "imap" && imap.is_local())
        }) {
            refuse(
                "imap",
                "start it with imaps://; only this machine can be reached without TLS",
            );
        }
        if self
            .smtp
            .as_ref()
            .is_some_and(|smtp| !smtp.scheme.starts_with("smtp"))
        {
            refuse(
                "smtp",
                "start it with smtps://, or with smtp:// for STARTTLS",
            );
        }
        match (&self.password, &self.oauth_token) {
            (Some(_), None) | (None, Some(_)) => {}
            (None, None) if self.imap.is_none() && !self.smtp_login => {}
            _ => refuse("password", "set either this or `oauth_token`"),
        }
    }
}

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

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Server {
    scheme: String,
    pub host: String,
    pub port: u16,
}

impl Server {
    /// From the first byte.
    pub fn has_tls(&self) -> bool {
        self.scheme.ends_with('s')
    }

    pub fn is_local(&self) -> bool {
        self.host == "localhost"
            || self
                .host
                .parse()
                .is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

impl TryFrom<String> for Server {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read = |url: Url| {
            let usual = [("imaps", 993), ("imap", 143), ("smtps", 465), ("smtp", 587)];
            let (scheme, port) = usual
                .into_iter()
                .find(|(scheme, _)| *scheme == url.scheme())?;
            let host = url
                .host_str()
                .filter(|_| url.username().is_empty())?
                .trim_matches(['[', ']'])
                .to_lowercase();
            Some(Self {
                scheme: scheme.to_owned(),
                host,
                port: url.port().unwrap_or(port),
            })
        };
        let server = Url::parse(text.trim()).ok().and_then(read);
        server.ok_or("write a URL without a user, such as \"imaps://imap.example.com\" or \"smtp://smtp.example.com:587\"")
    }
}
