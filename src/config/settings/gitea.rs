//! `[gitea]`: a Gitea or Forgejo server, our account on it, and how its events arrive.

use std::time::Duration;

use ratchetd_core::harness::BaseUrl;
use schemars::JsonSchema;
use serde::Deserialize;

use super::secret::{Secret, SecretResolver, SecretUse};
use crate::config::read::{Validator, values};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gitea {
    /// The address of the site, such as "https://git.example.com". It may have a path.
    pub url: BaseUrl,
    /// The token of the bot's account.
    pub token: Secret,
    /// Verifies events that arrive as webhooks.
    pub webhook_secret: Option<Secret>,
    /// How often to poll for events. Polling needs no address that the server can reach.
    #[serde(default, deserialize_with = "values::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub poll: Option<Duration>,
    /// A private SSH key with no passphrase, which signs commits.
    pub signing_key: Option<Secret>,
}

impl Gitea {
    /// Whether the table says how events arrive.
    pub fn gets_events(&self) -> bool {
        self.webhook_secret.is_some() || self.poll.is_some()
    }

    pub(super) fn resolve_secrets(&mut self, resolver: &mut SecretResolver<'_>) {
        resolver.add(
            "gitea.webhook_secret",
            SecretUse::Intake,
            &mut self.webhook_secret,
        );
        resolver.add("gitea.token", SecretUse::Always, [&mut self.token]);
        resolver.add(
            "gitea.signing_key",
            SecretUse::Always,
            &mut self.signing_key,
        );
    }

    pub(super) fn validate(&self, look_back: Duration, validator: &mut Validator<'_>) {
        let url = self.url.url();
        validator.require(
            !url.path().ends_with("/api/v1") && url.query().is_none() && url.fragment().is_none(),
            "gitea.url",
            "write the address of the site's front page, without /api/v1, `?` or `#`",
        );
        validator.require(
            self.webhook_secret.is_none() || !look_back.is_zero(),
            "gitea.webhook_secret",
            "needs missed_events.look_back above 0s, or a restart can lose a review, a label or a failed status; \
             raise it",
        );
        validator.require(
            self.poll.is_none_or(|poll| poll < look_back),
            "gitea.poll",
            "must be shorter than missed_events.look_back, which limits how far back it reads",
        );
    }
}
