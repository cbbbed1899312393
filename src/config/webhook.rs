//! `[webhooks.<name>]`: how events at `/hooks/<name>` are signed, or where results are sent.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Secret, check_name};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub secret: Secret,
    /// Also accepted, and also signed with, while `secret` replaces it.
    pub previous_secret: Option<Secret>,
    /// The header that has the body's HMAC-SHA256. Without it, the scheme is Standard Webhooks.
    pub header: Option<String>,
    /// With this, it sends results and receives nothing.
    pub url: Option<Secret>,
}

impl Webhook {
    pub(super) fn validate(&self, name: &str, mut refuse: impl FnMut(&str, &str)) {
        if ["slack", "github"].contains(&name) {
            refuse("secret", "this webhook's name is taken by a route of ratchetd's own; rename it");
        }
        if self.header.as_ref().is_some_and(|header| check_name(header.trim()).is_err()) {
            refuse("header", "a header's name is letters, digits and `-`");
        }
    }
}
