//! `[github]`: the account or the App, and how its events arrive.

use std::time::Duration;

use ratchetd_core::harness::BaseUrl;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::{Secret, forms};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Github {
    pub webhook_secret: Option<Secret>,
    /// How often to ask for events, which needs no public address.
    #[serde(default, deserialize_with = "forms::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub poll: Option<Duration>,
    pub(super) token: Option<Secret>,
    #[serde(default, deserialize_with = "app_id")]
    #[schemars(with = "serde_json::Value")]
    app_id: Option<String>,
    pub(super) private_key: Option<Secret>,
    #[serde(default = "default_url")]
    pub api_url: BaseUrl,
    #[schemars(with = "Option<String>")]
    git_url: Option<Url>,
}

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

    /// Unless set, the host that belongs to `api_url`: an Enterprise Server's token must not go to github.com.
    pub fn git_url(&self) -> String {
        let url = match &self.git_url {
            Some(url) => url.to_string(),
            None => self
                .api_url
                .url()
                .origin()
                .ascii_serialization()
                .replacen("://api.", "://", 1),
        };
        url.trim_end_matches('/').to_owned()
    }

    pub(super) fn validate(&self, look_back: Duration, mut refuse: impl FnMut(&str, &str)) {
        if let Err(why) = self.auth() {
            refuse("github", why);
        }
        if self.poll.is_some_and(|poll| poll >= look_back) {
            refuse(
                "github.poll",
                "must be shorter than missed_events.look_back, which limits how far back it reads",
            );
        }
    }
}

/// GitHub shows an App's ID as a number and its client ID as text, and takes either.
fn app_id<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match toml::Value::deserialize(input)? {
        toml::Value::Integer(id) => Ok(Some(id.to_string())),
        toml::Value::String(id) => Ok(Some(id.trim().to_owned())),
        _ => Err(serde::de::Error::custom(
            "write the App's ID or its client ID",
        )),
    }
}

fn default_url() -> BaseUrl {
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
