//! A secret as the configuration names it: in place, in an environment variable, in a file or from a command.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Instant;

use ratchetd_core::redact::{ChangingSecrets, MIN_SECRET_LEN};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use secrecy::{ExposeSecret, SecretString};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::env_file::{Variables, is_variable_name};
use super::secret_command::SecretCommand;
use crate::config::read::read_text;

/// Returns the values that this process has got from files, commands and token endpoints.
///
/// There is one list for the process, as there is one log. A token is masked there, and by the tasks of earlier
/// settings, whichever task read it.
pub fn changing_secrets() -> &'static ChangingSecrets {
    static VALUES: LazyLock<ChangingSecrets> = LazyLock::new(ChangingSecrets::default);
    &VALUES
}

/// Where the value of a secret is. The value itself is fetched each time that it is needed.
#[derive(Clone, Debug)]
pub enum Secret {
    Inline(SecretString),
    Env(String),
    File(PathBuf),
    Command(SecretCommand),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the environment variable {0} is not set; export it, fill it in in the `env_file`, or use {{ file = \"path\" }}"
    )]
    Unset(String),
    #[error("cannot read the secret in {0}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    #[error("the command `{program}` {problem}")]
    Command { program: String, problem: String },
    #[error("the secret is empty; give it a value")]
    Empty,
    #[error(
        "the secret is too short to be masked in what a command prints; give it {MIN_SECRET_LEN} characters or more, or pass it in `env` if it is no secret"
    )]
    TooShort,
}

/// Hides text that does not look like a variable's name, since it may be the secret, pasted in the wrong place.
fn printable_variable_name(name: &str) -> String {
    let has_lowercase = name.contains(|c: char| c.is_ascii_lowercase());
    let digits = name.matches(|c: char| c.is_ascii_digit()).count();
    if has_lowercase || digits > 4 {
        "that is named here".to_owned()
    } else {
        name.to_owned()
    }
}

impl Secret {
    /// Reads the value, without the line end that editors and `echo` add.
    ///
    /// A command is run, and waited for, only until it has succeeded once. `net::Credential` runs it again.
    pub fn read(&self) -> Result<SecretString, Error> {
        let value = match self {
            Self::Inline(value) => value.expose_secret().to_owned(),
            Self::Env(name) => {
                std::env::var(name).map_err(|_| Error::Unset(printable_variable_name(name)))?
            }
            Self::File(path) => {
                read_text(path).map_err(|error| Error::Unreadable(path.clone(), error))?
            }
            Self::Command(command) => {
                return match command.last_value() {
                    Some(last) => Ok(last.value),
                    None => command.run(Instant::now()),
                };
            }
        };
        let value = match value.trim() {
            "" => return Err(Error::Empty),
            value => SecretString::from(value),
        };
        if let Some(path) = self.file() {
            Self::mask_from_now_on(&path.to_string_lossy(), &value);
        }
        Ok(value)
    }

    /// Has the redactors of every configuration mask `value`, even those that were built before.
    pub fn mask_from_now_on(source: &str, value: &SecretString) {
        changing_secrets().add(source, value);
    }

    /// Reads one of `[secrets]`. Commands get these and could print them, so the value must be long enough to mask.
    pub fn read_for_grant(&self) -> Result<SecretString, Error> {
        let value = self.read()?;
        if value.expose_secret().len() < MIN_SECRET_LEN {
            return Err(Error::TooShort);
        }
        Ok(value)
    }

    /// Reads a URL that is secret because it holds a token.
    pub fn read_url(&self) -> anyhow::Result<Url> {
        match Url::parse(self.read()?.expose_secret()) {
            Ok(url) if url.scheme().starts_with("http") => Ok(url),
            _ => anyhow::bail!("it is not a URL; write it with https://"),
        }
    }

    pub(in crate::config) fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Inline(_) | Self::Env(_) | Self::Command(_) => None,
        }
    }

    /// Makes a file or a command start from `folder`, and takes a variable that the environment lacks from `variables`.
    fn resolve(&mut self, folder: &Path, variables: &Variables) {
        match self {
            Self::File(path) => *path = folder.join(&path),
            Self::Command(command) => command.allow_in(folder),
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
        let text = json_schema!({ "type": "string" });
        let words = json_schema!({ "type": "array", "items": text, "minItems": 1 });
        let table_of = |key: &str, value: &Schema| json_schema!({ "type": "object", "properties": { key: value }, "required": [key], "additionalProperties": false });
        json_schema!({ "anyOf": [text, table_of("env", &text), table_of("file", &text), table_of("command", &words)] })
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Location {
            env: Option<String>,
            file: Option<PathBuf>,
            /// This is parsed below, since serde's error would quote a line that may hold a secret.
            command: Option<toml::Value>,
        }

        const EXPECTED: &str = "a secret is a string, { env = \"NAME\" }, { file = \"path\" } or { command = [\"program\", \"argument\"] }";
        let location = match toml::Value::deserialize(input)? {
            toml::Value::String(value) => return Ok(Self::Inline(value.into())),
            table @ toml::Value::Table(_) => {
                Location::deserialize(table).map_err(|error| D::Error::custom(error.message()))?
            }
            _ => return Err(D::Error::custom(EXPECTED)),
        };
        match (location.env, location.file, location.command) {
            (Some(name), None, None) if is_variable_name(&name) => Ok(Self::Env(name)),
            (None, Some(path), None) => Ok(Self::File(path)),
            (None, None, Some(words)) => {
                let words = Vec::<String>::deserialize(words).unwrap_or_default();
                let command =
                    SecretCommand::new(&words).ok_or_else(|| D::Error::custom(EXPECTED))?;
                Ok(Self::Command(command))
            }
            _ => Err(D::Error::custom(EXPECTED)),
        }
    }
}

/// What a secret is needed for. A daemon that does only part of the work can go without some.
#[derive(Clone, Copy)]
pub enum SecretUse {
    Always,
    /// Receiving events.
    Intake,
    /// Running agents.
    Worker,
    /// Handing to the commands that agents run.
    Commands,
}

pub struct NamedSecret {
    /// The key that holds it, such as `slack.bot_token`.
    pub key: String,
    pub usage: SecretUse,
    pub secret: Secret,
}

/// Visits each secret of the settings once, to resolve where its value is and to list it.
pub struct SecretResolver<'a> {
    folder: &'a Path,
    variables: Variables,
    resolved: Vec<NamedSecret>,
}

impl<'a> SecretResolver<'a> {
    pub fn new(folder: &'a Path, variables: Variables) -> Self {
        Self {
            folder,
            variables,
            resolved: Vec::new(),
        }
    }

    /// Resolves and lists the secret at `key`, if it is set.
    pub fn add<'s>(
        &mut self,
        key: impl Display,
        usage: SecretUse,
        secret: impl IntoIterator<Item = &'s mut Secret>,
    ) {
        for secret in secret {
            secret.resolve(self.folder, &self.variables);
            self.resolved.push(NamedSecret {
                key: key.to_string(),
                usage,
                secret: secret.clone(),
            });
        }
    }

    pub fn finish(self) -> Vec<NamedSecret> {
        self.resolved
    }
}
