//! `[models.<name>]`: a language model, and how to call it.

mod headers;
mod known;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use ratchetd_core::harness::{
    Api, BaseUrl, Cloud, Effort, MaxTokensField, ModelSettings, Price, positive_duration,
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::known::KnownModel;
use super::secret::{Secret, SecretResolver, SecretUse};
use crate::config::read::Validator;

/// Anthropic's API needs a limit on output, and this is the most that is sent if none is set.
const ANTHROPIC_DEFAULT_OUTPUT_TOKENS: u32 = 32_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    api: Api,
    /// The vendor's name for the model.
    name: String,
    base_url: Option<BaseUrl>,
    /// The cloud that serves the model. It is needed only if the host of `base_url` does not show it.
    cloud: Option<Cloud>,
    pub api_key: Option<Secret>,
    /// Further headers for every request.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// Dollars per million tokens. The default is a known model's list price.
    price: Option<Price>,
    /// How long the server may be silent.
    #[serde(default = "default_timeout", deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    timeout: Duration,
    /// Whether to ask for the reply as a stream. The default is true.
    stream: Option<bool>,
    /// Whether the model can read images. For a model that is not known, the default is true except with "openai-chat".
    images: Option<bool>,
    /// The size of the context window. With this, a conversation is shortened before it overflows, and not after.
    /// The default is a known model's.
    context_tokens: Option<NonZeroU32>,
    max_output_tokens: Option<NonZeroU32>,
    #[serde(default)]
    max_tokens_field: MaxTokensField,
    temperature: Option<f64>,
    reasoning_effort: Option<Effort>,
    /// Further fields for the body of every request.
    #[serde(default)]
    extra: serde_json::Map<String, serde_json::Value>,
}

fn default_timeout() -> Duration {
    Duration::from_secs(600)
}

impl Model {
    /// Returns what a harness keeps of this model, which is everything but its key.
    pub fn settings(&self, alias: &str) -> ModelSettings {
        let known = self.known().map(|known| known.entry);
        let known = known.as_ref();
        // Any model may be behind Chat Completions, including one that reads only text.
        let images = self
            .images
            .or(known.and_then(|entry| entry.images))
            .unwrap_or(self.api != Api::OpenaiChat);
        ModelSettings {
            alias: alias.to_owned(),
            api: self.api,
            name: self.name.trim().to_owned(),
            base_url: self.base_url(),
            cloud: self.cloud(),
            price: self.price(),
            timeout: self.timeout,
            stream: self.stream.unwrap_or(true),
            images,
            context_tokens: self.context_tokens(),
            max_output_tokens: self
                .max_output_tokens
                .or(known.and_then(|entry| self.needed_output_limit(entry))),
            max_tokens_field: self.max_tokens_field,
            temperature: self.temperature,
            reasoning_effort: self.reasoning_effort,
            extra: self.extra.clone(),
        }
    }

    /// Says what was taken from the table of known models, if anything was.
    pub fn describe_lookup(&self) -> Option<String> {
        let KnownModel {
            entry,
            is_behind_gateway,
        } = self.known()?;
        let mut facts = Vec::new();
        if let (None, Some(tokens)) = (self.context_tokens, entry.input_tokens) {
            facts.push(format!("a window of {tokens} tokens"));
        }
        if let (None, Some(tokens)) = (self.max_output_tokens, self.needed_output_limit(&entry)) {
            facts.push(format!("replies of up to {tokens} tokens"));
        }
        if let (None, Some(price)) = (self.price, entry.price) {
            facts.push(price.to_string());
        }
        match (self.images, entry.images) {
            (None, Some(true)) => facts.push("reads images".to_owned()),
            (None, Some(false)) => facts.push("reads no images".to_owned()),
            _ => {}
        }
        if facts.is_empty() {
            return None;
        }
        let certainty = if is_behind_gateway {
            "assumed to be a gateway to"
        } else {
            "known as"
        };
        Some(format!(
            "{certainty} {}'s {}: {}",
            entry.provider,
            entry.name,
            facts.join("; ")
        ))
    }

    pub(in crate::config) fn price(&self) -> Option<Price> {
        self.price.or_else(|| self.known()?.entry.price)
    }

    pub(in crate::config) fn context_tokens(&self) -> Option<NonZeroU32> {
        self.context_tokens
            .or_else(|| self.known()?.entry.input_tokens)
    }

    /// Returns the model's limit on output only if a request could otherwise exceed it. Asking for the most that a
    /// model can write would take that much from its window, and from the account's rate limit.
    fn needed_output_limit(&self, entry: &known::Entry) -> Option<NonZeroU32> {
        let limit = entry.output_tokens?;
        (self.api == Api::Anthropic && limit.get() < ANTHROPIC_DEFAULT_OUTPUT_TOKENS)
            .then_some(limit)
    }

    fn known(&self) -> Option<KnownModel> {
        known::look_up(&self.base_url(), self.cloud(), self.name.trim())
    }

    fn base_url(&self) -> BaseUrl {
        self.base_url
            .clone()
            .unwrap_or_else(|| self.api.vendor_url())
    }

    fn cloud(&self) -> Option<Cloud> {
        self.cloud.or_else(|| Cloud::at(self.base_url.as_ref()?))
    }

    pub(super) fn resolve_secrets(&mut self, alias: &str, resolver: &mut SecretResolver<'_>) {
        resolver.add(
            format!("models.{alias}.api_key"),
            SecretUse::Worker,
            &mut self.api_key,
        );
        headers::resolve_secrets(alias, &mut self.headers, resolver);
    }

    pub(super) fn validate(&self, validator: &mut Validator<'_>) {
        validator.require(
            self.price.is_none_or(|price| price.is_valid()),
            "price",
            "prices are dollars per million tokens, zero or more",
        );
        // Without a URL, the cloud's key would be sent to the vendor.
        validator.require(
            self.cloud.is_none() || self.base_url.is_some(),
            "cloud",
            "a cloud has no default address; set `base_url`",
        );
        let cloud_of_host = self.base_url.as_ref().and_then(Cloud::at);
        validator.require(
            cloud_of_host.is_none() || cloud_of_host == self.cloud(),
            "cloud",
            "`base_url` belongs to another cloud; remove this key",
        );
        let base_url = self.base_url();
        let path = base_url.url().path();
        validator.require(
            !["/chat/completions", "/responses", "/v1/messages"].iter().any(|method| path.ends_with(method)),
            "base_url",
            "ratchetd adds the method's path itself; leave out /chat/completions, /responses or /messages",
        );
        validator.require(
            self.api != Api::Anthropic
                || self.cloud() != Some(Cloud::Vertex)
                || path.contains("/locations/"),
            "base_url",
            "on Vertex, end it with /v1/projects/PROJECT/locations/REGION",
        );
        headers::validate(&self.headers, validator);
    }
}
