//! What proves who we are to GitHub: a token, or an App's key.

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
const TOKEN_REUSE: Duration = Duration::from_secs(45 * 60);

pub(super) enum Auth {
    Token(SecretString),
    App(Box<App>),
}

pub(super) struct App {
    id: String,
    key: EncodingKey,
    pub tokens: Cache<Repository, SecretString>,
}

impl Auth {
    pub(super) fn new(settings: GithubAuth<'_>) -> anyhow::Result<Self> {
        match settings {
            GithubAuth::Token(token) => Ok(Self::Token(token.read().context("github.token")?)),
            GithubAuth::App { id, private_key } => {
                let app = App::new(id, &private_key.read().context("github.private_key")?);
                Ok(Self::App(Box::new(app.context(
                    "github.private_key is not an RSA key; use the .pem file that GitHub gave you",
                )?)))
            }
        }
    }
}

impl App {
    fn new(id: &str, pem: &SecretString) -> Option<Self> {
        // In an environment file, a key's line ends are often written as `\n`.
        let key =
            EncodingKey::from_rsa_pem(pem.expose_secret().replace("\\n", "\n").as_bytes()).ok()?;
        let app = Self {
            id: id.to_owned(),
            key,
            tokens: Cache::builder().time_to_live(TOKEN_REUSE).build(),
        };
        app.jwt().is_ok().then_some(app)
    }

    pub(super) fn jwt(&self) -> Result<SecretString, Fault> {
        let now = Utc::now().timestamp();
        // Dated a minute back, and short of the ten-minute limit, in case the clocks differ.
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
