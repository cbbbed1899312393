//! `[telemetry]`: where word of each ended run goes. Nothing does unless it is set.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ratchetd_core::harness::BaseUrl;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Secret;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Telemetry {
    /// An OTLP receiver over HTTP, with or without `/v1/traces`.
    pub otlp_url: Option<BaseUrl>,
    pub otlp_headers: BTreeMap<String, Secret>,
    /// Whether traces hold requests, answers and tool results.
    pub include_content: bool,
    /// Gets a line of JSON for each ended run.
    pub outcomes_file: Option<PathBuf>,
}

impl Telemetry {
    pub fn describe(&self) -> Vec<String> {
        let content = if self.include_content {
            "with"
        } else {
            "without"
        };
        let traces = self
            .otlp_url
            .iter()
            .map(|url| format!("traces go to {url}, {content} prompts and answers"));
        traces
            .chain(
                self.outcomes_file
                    .iter()
                    .map(|file| format!("outcomes go to {}", file.display())),
            )
            .collect()
    }
}
