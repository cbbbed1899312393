//! A secret as the configuration names it: in place, in an environment variable or in a file.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::Context;
use ratchetd_core::redact::SHORTEST_SECRET;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use secrecy::{ExposeSecret, SecretString};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::env_file::{Variables, is_variable};
use super::source::read_text;

#[derive(Clone, Debug)]
pub enum Secret {
    Inline(SecretString),
    Env(String),
    File(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the environment variable {0} is not set; export it, fill it in in the `env_file`, or use {{ file = \"path\" }}"
    )]
    Unset(String),
    #[error("cannot read the secret in {0}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    #[error("the secret is empty; give it a value")]
    Empty,
    #[error(
        "the secret is too short to be masked in what a command prints; give it {SHORTEST_SECRET} characters or more, or pass it in `env` if it is no secret"
    )]
    TooShort,
}

/// What does not look like a variable's name may be the secret itself, pasted in the wrong place.
fn shown(name: &str) -> String {
    let is_name = !name.contains(|c: char| c.is_ascii_lowercase())
        && name.matches(|c: char| c.is_ascii_digit()).count() <= 4;
    if is_name { name } else { "that is named here" }.to_owned()
}

impl Secret {
    /// The value, without the line end that editors and `echo` add.
    pub fn read(&self) -> Result<SecretString, Error> {
        let value = match self {
            Self::Inline(value) => value.expose_secret().to_owned(),
            Self::Env(name) => std::env::var(name).map_err(|_| Error::Unset(shown(name)))?,
            Self::File(path) => {
                read_text(path).map_err(|error| Error::Unreadable(path.clone(), error))?
            }
        };
        match value.trim() {
            "" => Err(Error::Empty),
            value => Ok(value.into()),
        }
    }

    /// For one of `[secrets]`, which programs get and could print.
    pub fn read_for_grant(&self) -> Result<SecretString, Error> {
        let value = self.read()?;
        if value.expose_secret().len() < SHORTEST_SECRET {
            return Err(Error::TooShort);
        }
        Ok(value)
    }

    /// For an address that holds a token.
    pub fn read_url(&self) -> anyhow::Result<Url> {
        let url = self
            .read()?
            .expose_secret()
            .parse()
            .ok()
            .filter(|url: &Url| url.scheme().starts_with("http"));
        url.context("it is not a URL; write it with https://")
    }

    pub(super) fn file(&self) -> Option<&Path> {
        if let Self::File(path) = self {
            Some(path)
        } else {
            None
        }
    }

    pub(super) fn anchor(&mut self, folder: &Path, variables: &Variables) {
        match self {
            Self::File(path) => *path = folder.join(&path),
            Self::Env(name) if std::env::var_os(&name).is_none_or(|value| value.is_empty()) => {
                if let Some(value) = variables.get(name) {
                    *self = Self::Inline(value.clone());
                }
            }
            Self::Env(_) | Self::Inline(_) => {}
        }
    }
}

impl JsonSchema for Secret {
    fn schema_name() -> Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let place = |key: &str| json_schema!({ "type": "object", "properties": { key: { "type": "string" } }, "required": [key], "additionalProperties": false });
        json_schema!({ "anyOf": [{ "type": "string" }, place("env"), place("file")] })
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Place {
            env: Option<String>,
            file: Option<PathBuf>,
        }

        let forms =
            || D::Error::custom("a secret is a string, { env = \"NAME\" } or { file = \"path\" }");
        match toml::Value::deserialize(input)? {
            toml::Value::String(value) => Ok(Self::Inline(value.into())),
            table @ toml::Value::Table(_) => {
                match Place::deserialize(table)
                    .map_err(|error| D::Error::custom(error.message()))?
                {
                    Place {
                        env: Some(name),
                        file: None,
                    } if is_variable(&name) => Ok(Self::Env(name)),
                    Place {
                        env: None,
                        file: Some(path),
                    } => Ok(Self::File(path)),
                    Place { .. } => Err(forms()),
                }
            }
            _ => Err(forms()),
        }
    }
}
