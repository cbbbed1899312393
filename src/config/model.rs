//! `[models.<name>]`

use std::num::NonZeroU32;
use std::time::Duration;

use ratchetd_core::harness::{
    Api, BaseUrl, MaxTokensField, ModelSettings, Price, positive_duration,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Secret;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    api: Api,
    name: String,
    base_url: Option<BaseUrl>,
    pub api_key: Option<Secret>,
    pub(super) price: Option<Price>,
    #[serde(default = "default_timeout", deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    timeout: Duration,
    #[serde(default)]
    stream: bool,
    images: Option<bool>,
    /// Its context window. With this, a conversation is shortened before it overflows, and not after.
    pub(super) context_tokens: Option<NonZeroU32>,
    max_output_tokens: Option<NonZeroU32>,
    #[serde(default)]
    max_tokens_field: MaxTokensField,
    temperature: Option<f64>,
    #[serde(default)]
    extra: serde_json::Map<String, serde_json::Value>,
}

fn default_timeout() -> Duration {
    Duration::from_secs(600)
}

impl Model {
    pub fn settings(&self, alias: &str) -> ModelSettings {
        ModelSettings {
            alias: alias.to_owned(),
            api: self.api,
            name: self.name.trim().to_owned(),
            base_url: self
                .base_url
                .clone()
                .unwrap_or_else(|| self.api.vendor_url()),
            price: self.price,
            timeout: self.timeout,
            stream: self.stream,
            // Behind Chat Completions there may be any model at all.
            images: self.images.unwrap_or(self.api != Api::OpenaiChat),
            context_tokens: self.context_tokens,
            max_output_tokens: self.max_output_tokens,
            max_tokens_field: self.max_tokens_field,
            temperature: self.temperature,
            extra: self.extra.clone(),
        }
    }
}
