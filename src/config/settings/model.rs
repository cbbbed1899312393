//! `[models.<name>]`: a language model, and how to call it.

use std::num::NonZeroU32;
use std::time::Duration;

use ratchetd_core::harness::{
    Api, BaseUrl, MaxTokensField, ModelSettings, Price, positive_duration,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::secret::{Secret, SecretResolver, SecretUse};
use crate::config::read::Validator;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    api: Api,
    /// The vendor's name for the model.
    name: String,
    base_url: Option<BaseUrl>,
    pub api_key: Option<Secret>,
    pub(in crate::config) price: Option<Price>,
    #[serde(default = "default_timeout", deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    timeout: Duration,
    #[serde(default)]
    stream: bool,
    /// Whether the model can read images. The default is true, except with the API "openai-chat".
    images: Option<bool>,
    /// The size of the context window. With this, a conversation is shortened before it overflows, and not after.
    pub(in crate::config) context_tokens: Option<NonZeroU32>,
    max_output_tokens: Option<NonZeroU32>,
    #[serde(default)]
    max_tokens_field: MaxTokensField,
    temperature: Option<f64>,
    /// Further fields for the body of every request, such as a vendor's reasoning effort.
    #[serde(default)]
    extra: serde_json::Map<String, serde_json::Value>,
}

fn default_timeout() -> Duration {
    Duration::from_secs(600)
}

impl Model {
    /// Returns what a harness keeps of this model, which is everything but its key.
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
            // Any model may be behind Chat Completions, including one that reads only text.
            images: self.images.unwrap_or(self.api != Api::OpenaiChat),
            context_tokens: self.context_tokens,
            max_output_tokens: self.max_output_tokens,
            max_tokens_field: self.max_tokens_field,
            temperature: self.temperature,
            extra: self.extra.clone(),
        }
    }

    pub(super) fn resolve_secrets(&mut self, alias: &str, resolver: &mut SecretResolver<'_>) {
        resolver.add(
            format!("models.{alias}.api_key"),
            SecretUse::Worker,
            &mut self.api_key,
        );
    }

    pub(super) fn validate(&self, validator: &mut Validator<'_>) {
        validator.require(
            self.price.is_none_or(|price| price.is_valid()),
            "price",
            "prices are dollars per million tokens, zero or more",
        );
    }
}
