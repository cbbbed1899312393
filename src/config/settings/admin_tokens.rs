//! `[admin_tokens.<name>]`: a token for the dashboard and the API that belongs to one person or program.

use schemars::JsonSchema;
use serde::Deserialize;

use super::secret::Secret;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AdminToken {
    /// A secret of 16 characters or more, which no other token has.
    pub token: Secret,
    /// Lets it read everything, and change nothing.
    #[serde(default)]
    pub read_only: bool,
}
