//! Holds what proves who we are to GitHub: a token, or an App's key.

use std::time::Duration;

use anyhow::Context;
use chrono::Utc;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use moka::future::Cache;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::config::GithubAuth;

/// An installation's token lasts an hour. One is never handed out near its end.
const TOKEN_CACHE_TIME: Duration = Duration::from_secs(45 * 60);

pub(super) enum Credentials {
    Token(SecretString),
    App(Box<App>),
}

pub(super) struct App {
    id: String,
    key: EncodingKey,
    /// The installation tokens that are still good to use.
    pub tokens: Cache<Repository, SecretString>,
}

impl Credentials {
    pub(super) fn new(settings: GithubAuth<'_>) -> anyhow::Result<Self> {
        match settings {
            GithubAuth::Token(token) => Ok(Self::Token(token.read().context("github.token")?)),
            GithubAuth::App { id, private_key } => {
                let pem = private_key.read().context("github.private_key")?;
                let app = App::new(id, &pem).context(
                    "github.private_key is not an RSA key; use the .pem file that GitHub gave you",
                )?;
                Ok(Self::App(Box::new(app)))
            }
        }
    }

    pub(super) fn is_app(&self) -> bool {
        matches!(self, Self::App(_))
    }

    /// Returns the configured token, or one that stands for the App itself and not for one of its installations.
    pub(super) fn own_token(&self) -> Result<SecretString, Fault> {
        match self {
            Self::Token(token) => Ok(token.clone()),
            Self::App(app) => app.jwt(),
        }
    }
}

impl App {
    /// Returns `None` if `pem` is not a key that can sign.
    fn new(id: &str, pem: &SecretString) -> Option<Self> {
        // In an environment file, a key's line ends are often written as `\n`.
        let pem = pem.expose_secret().replace("\\n", "\n");
        let app = Self {
            id: id.to_owned(),
            key: EncodingKey::from_rsa_pem(pem.as_bytes()).ok()?,
            tokens: Cache::builder().time_to_live(TOKEN_CACHE_TIME).build(),
        };
        // A public key parses too, and fails only when it is used to sign.
        app.jwt().ok()?;
        Some(app)
    }

    fn jwt(&self) -> Result<SecretString, Fault> {
        let now = Utc::now().timestamp();
        // The token is dated a minute back, and ends short of the ten-minute limit, in case the clocks differ.
        let claims = json!({ "iss": self.id, "iat": now - 60, "exp": now + 540 });
        let jwt = jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &self.key);
        jwt.map(SecretString::from).map_err(|_| {
            Fault::permanent(
                "cannot sign with the App's key",
                "Check private_key under [github].",
            )
        })
    }
}
