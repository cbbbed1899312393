//! A package index, and the credentials that the daemon holds for it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use ratchetd_core::project::Sources;
use secrecy::SecretString;
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ecosystem {
    Python,
    Npm,
    Cargo,
    Go,
}

#[derive(Clone)]
pub struct Index {
    pub ecosystem: Ecosystem,
    /// The URL ends in `/`, and holds no credentials.
    pub url: Url,
    /// The value of the `Authorization` header.
    pub authorization: Option<SecretString>,
    /// Whether it replaces the package manager's own index, rather than adding to it.
    pub replaces_default: bool,
    /// For npm, the one scope that it serves, such as `@acme`.
    pub scope: Option<String>,
    /// Whether it may be at a private address. Only the operator can point the daemon at one.
    pub may_be_private: bool,
}

impl Ecosystem {
    pub fn name(self) -> &'static str {
        match self {
            Self::Python => "pip",
            Self::Npm => "npm",
            Self::Cargo => "cargo",
            Self::Go => "go",
        }
    }
}

pub fn basic_auth(user: &str, password: &str) -> SecretString {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).into()
}

pub fn percent_decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Index {
    /// Returns `None` unless `text` is an HTTP URL. Credentials in it are moved to `authorization`.
    pub fn parse(ecosystem: Ecosystem, text: &str, replaces_default: bool) -> Option<Self> {
        let mut url = Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))).ok()?;
        if !matches!(url.scheme(), "http" | "https") {
            return None;
        }
        let password = url.password().unwrap_or_default();
        let has_credentials = !url.username().is_empty() || !password.is_empty();
        let authorization = has_credentials
            .then(|| basic_auth(&percent_decode(url.username()), &percent_decode(password)));
        url.set_username("").ok()?;
        url.set_password(None).ok()?;
        Some(Self {
            ecosystem,
            url,
            authorization,
            replaces_default,
            scope: None,
            may_be_private: true,
        })
    }

    /// Returns the indexes of `ecosystem` that a repository names.
    pub fn from_repository(sources: &Sources, ecosystem: Ecosystem) -> Vec<Self> {
        let named: Vec<(Option<&String>, &String)> = match ecosystem {
            Ecosystem::Python => sources.python.iter().map(|url| (None, url)).collect(),
            Ecosystem::Cargo => sources.cargo.iter().map(|url| (None, url)).collect(),
            Ecosystem::Npm => sources
                .npm
                .iter()
                .map(|(scope, url)| (scope.as_ref(), url))
                .collect(),
            Ecosystem::Go => Vec::new(),
        };
        let index = |(scope, url): (Option<&String>, &String)| {
            Some(Self {
                scope: scope.cloned(),
                may_be_private: false,
                ..Self::parse(ecosystem, url, false)?
            })
        };
        named.into_iter().filter_map(index).collect()
    }

    /// Whether `url` has this index's host and port.
    pub fn is_on_host_of(&self, url: &Url) -> bool {
        self.url.host() == url.host()
            && self.url.port_or_known_default() == url.port_or_known_default()
    }

    /// Returns the decoded path of `url` relative to this index, if it is under it.
    pub fn relative_path(&self, url: &Url) -> Option<String> {
        url.as_str()
            .strip_prefix(self.url.as_str())
            .map(percent_decode)
    }

    /// Returns the URL of `path` under this index. `path` consists of validated names, so joining cannot fail.
    pub fn join(&self, path: &str) -> Url {
        let joined = self.url.join(&format!("./{path}"));
        joined.unwrap_or_else(|_| self.url.clone())
    }
}
