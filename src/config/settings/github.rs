//! `[github]`: the account or the App, and how its events arrive.

use std::time::Duration;

use ratchetd_core::harness::BaseUrl;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::secret::{Secret, SecretResolver, SecretUse};
use crate::config::read::{Validator, values};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Github {
    /// Verifies events that arrive as webhooks.
    pub webhook_secret: Option<Secret>,
    /// How often to poll for events. Polling needs no public address.
    #[serde(default, deserialize_with = "values::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub poll: Option<Duration>,
    /// An account's token. Set either this, or `app_id` and `private_key`.
    token: Option<Secret>,
    #[serde(default, deserialize_with = "deserialize_app_id")]
    #[schemars(with = "serde_json::Value")]
    app_id: Option<String>,
    private_key: Option<Secret>,
    #[serde(default = "default_api_url")]
    pub api_url: BaseUrl,
    /// Where repositories are cloned from. The default is the host of `api_url`.
    #[schemars(with = "Option<String>")]
    git_url: Option<Url>,
    /// A private SSH key with no passphrase, which signs commits.
    pub signing_key: Option<Secret>,
}

/// How the daemon signs in to GitHub.
pub enum GithubAuth<'a> {
    Token(&'a Secret),
    App {
        id: &'a str,
        private_key: &'a Secret,
    },
}

impl Github {
    pub fn auth(&self) -> Result<GithubAuth<'_>, &'static str> {
        match (&self.token, &self.app_id, &self.private_key) {
            (Some(token), None, None) => Ok(GithubAuth::Token(token)),
            (None, Some(id), Some(private_key)) => Ok(GithubAuth::App { id, private_key }),
            _ => Err("set either `token`, or both `app_id` and `private_key`"),
        }
    }

    /// The default follows `api_url`, because an Enterprise Server's token must not be sent to github.com.
    pub fn git_url(&self) -> String {
        let url = match &self.git_url {
            Some(url) => url.to_string(),
            None => {
                let api_origin = self.api_url.url().origin().ascii_serialization();
                api_origin.replacen("://api.", "://", 1)
            }
        };
        url.trim_end_matches('/').to_owned()
    }

    /// Whether the table says how events arrive.
    pub fn gets_events(&self) -> bool {
        self.webhook_secret.is_some() || self.poll.is_some()
    }

    pub(super) fn resolve_secrets(&mut self, resolver: &mut SecretResolver<'_>) {
        resolver.add(
            "github.webhook_secret",
            SecretUse::Intake,
            &mut self.webhook_secret,
        );
        resolver.add("github.token", SecretUse::Always, &mut self.token);
        resolver.add(
            "github.private_key",
            SecretUse::Always,
            &mut self.private_key,
        );
        resolver.add(
            "github.signing_key",
            SecretUse::Always,
            &mut self.signing_key,
        );
    }

    pub(super) fn validate(&self, look_back: Duration, validator: &mut Validator<'_>) {
        validator.require_ok("github", self.auth());
        validator.require(
            self.poll.is_none_or(|poll| poll < look_back),
            "github.poll",
            "must be shorter than missed_events.look_back, which limits how far back it reads",
        );
    }
}

/// GitHub shows an App's ID as a number and its client ID as text, and accepts either.
fn deserialize_app_id<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match toml::Value::deserialize(input)? {
        toml::Value::Integer(id) => Ok(Some(id.to_string())),
        toml::Value::String(id) => Ok(Some(id.trim().to_owned())),
        _ => Err(serde::de::Error::custom(
            "write the App's ID or its client ID",
        )),
    }
}

fn default_api_url() -> BaseUrl {
    BaseUrl::known("https://api.github.com")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_goes_to_the_host_that_issued_the_token() {
        let git_url = |api_url: &str| toml::from_str::<Github>(api_url).unwrap().git_url();
        assert_eq!(git_url(""), "https://github.com");
        assert_eq!(
            git_url("api_url = 'https://git.example.com/api/v3'"),
            "https://git.example.com"
        );
    }
}
