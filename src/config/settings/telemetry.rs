//! `[telemetry]`: where the trace and the outcome of each finished run are sent. By default nothing is sent.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ratchetd_core::harness::BaseUrl;
use schemars::JsonSchema;
use serde::Deserialize;

use super::secret::{Secret, SecretResolver, SecretUse};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Telemetry {
    /// An OTLP receiver over HTTP, with or without `/v1/traces`.
    pub otlp_url: Option<BaseUrl>,
    pub otlp_headers: BTreeMap<String, Secret>,
    /// Whether traces hold requests, answers and tool results.
    pub include_content: bool,
    /// A file that gets one line of JSON for each finished run.
    pub outcomes_file: Option<PathBuf>,
}

impl Telemetry {
    /// Tells the operator what is sent and where, in one line for each destination.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(url) = &self.otlp_url {
            let with = if self.include_content {
                "with"
            } else {
                "without"
            };
            lines.push(format!("traces go to {url}, {with} prompts and answers"));
        }
        if let Some(file) = &self.outcomes_file {
            lines.push(format!("outcomes go to {}", file.display()));
        }
        lines
    }

    pub(super) fn resolve_secrets(&mut self, resolver: &mut SecretResolver<'_>) {
        for (name, value) in &mut self.otlp_headers {
            resolver.add(
                format!("telemetry.otlp_headers.{name}"),
                SecretUse::Always,
                [value],
            );
        }
    }
}
