//! The tokens that open the dashboard and the API: the main one, and those of `[admin_tokens]`.

use std::io::Write;

use anyhow::Context;
use ratchetd_core::text::suggest;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::config::{Secret, Settings};

/// Every token that a daemon accepts. Checking the configuration has made sure that no two have one value.
pub struct Tokens(Vec<Token>);

pub struct Token {
    /// The main token has no name.
    pub(super) name: Option<String>,
    pub(super) is_read_only: bool,
    value: SecretString,
}

impl Tokens {
    pub fn of(settings: &Settings) -> anyhow::Result<Self> {
        let mut tokens = vec![Token::main(settings)?];
        for name in settings.admin_tokens.keys() {
            tokens.push(Token::named(settings, name)?);
        }
        Ok(Self(tokens))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Token> {
        self.0.iter()
    }

    /// Compares `given` with every token, so that the time that this takes says nothing about any of them.
    pub(super) fn find(&self, given: &str) -> Option<&Token> {
        // Hashes have one length, so a token's length is not given away either.
        let given = Sha256::digest(given.trim());
        let mut found = None;
        for token in &self.0 {
            let expected = Sha256::digest(token.value.expose_secret());
            if bool::from(given.as_slice().ct_eq(expected.as_slice())) {
                found = Some(token);
            }
        }
        found
    }
}

impl Token {
    /// Reads `admin_token`, or else the token in `data_dir`, which is generated if it is not there.
    pub fn main(settings: &Settings) -> anyhow::Result<Self> {
        let path = settings.generated_admin_token();
        if settings.admin_token.is_none() && !path.exists() {
            let mut file = tempfile::NamedTempFile::new_in(&settings.data_dir)?;
            writeln!(file, "{}", random_secret()?)?;
            // If another process got there first, its token is the one that is read below.
            file.persist_noclobber(&path).ok();
        }
        let secret = settings.admin_token.clone().unwrap_or(Secret::File(path));
        Ok(Self {
            name: None,
            is_read_only: false,
            value: secret.read()?,
        })
    }

    /// Reads the token of `[admin_tokens.<name>]`.
    pub fn named(settings: &Settings, name: &str) -> anyhow::Result<Self> {
        let table = settings.admin_tokens.get(name).with_context(|| {
            let suggestion = suggest(name, settings.admin_tokens.keys().map(String::as_str));
            format!("there is no [admin_tokens.{name}]; {suggestion}")
        })?;
        let value = table.token.read();
        Ok(Self {
            name: Some(name.to_owned()),
            is_read_only: table.read_only,
            value: value.with_context(|| format!("admin_tokens.{name}.token"))?,
        })
    }

    pub fn link(&self, address: &str) -> String {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("token", self.value.expose_secret())
            .finish();
        format!("http://{address}/?{query}")
    }

    /// Returns a hash of `text` that changes with the token's name and value, and not with its rights.
    pub(super) fn hash_with(&self, text: &str) -> String {
        let value = self.value.expose_secret();
        hex::encode(Sha256::digest(match &self.name {
            Some(name) => format!("{name}/{text}:{value}"),
            None => format!("{text}:{value}"),
        }))
    }
}

pub fn random_secret() -> anyhow::Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)
        .ok()
        .context("the system gives no random numbers")?;
    Ok(hex::encode(random))
}
