//! A model as a harness keeps it: where it is, how to speak to it and what it costs. It holds no key.

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::BaseUrl;
use crate::conversation::Usage;

/// Everything that is needed to call a model, except its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelSettings {
    /// The model's name under `[models]`.
    pub alias: String,
    pub api: Api,
    /// The vendor's name for it.
    pub name: String,
    pub base_url: BaseUrl,
    pub price: Option<Price>,
    pub timeout: Duration,
    pub stream: bool,
    /// Whether it can read images.
    pub images: bool,
    pub context_tokens: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    pub max_tokens_field: MaxTokensField,
    pub temperature: Option<f64>,
    /// Further fields for every request's body, such as a vendor's reasoning effort.
    pub extra: serde_json::Map<String, serde_json::Value>,
}

/// The protocol that the model's server speaks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
}

impl Api {
    /// The default for `base_url`.
    pub fn vendor_url(self) -> BaseUrl {
        BaseUrl::known(match self {
            Self::OpenaiChat | Self::OpenaiResponses => "https://api.openai.com/v1",
            Self::Anthropic => "https://api.anthropic.com/v1",
        })
    }
}

/// The request field that limits output. OpenAI's reasoning models reject `max_tokens`, and Ollama reads no other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MaxTokensField {
    #[default]
    MaxTokens,
    MaxCompletionTokens,
}

/// Prices in dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: f64,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
    output: f64,
}

impl Price {
    pub fn is_valid(&self) -> bool {
        let prices = [
            Some(self.input),
            self.cached_input,
            self.cache_write,
            Some(self.output),
        ];
        prices
            .into_iter()
            .flatten()
            .all(|price| price.is_finite() && price >= 0.0)
    }

    /// Returns the cost of `usage` in dollars. A cache price that is not set follows from the price of input.
    pub fn of(&self, usage: &Usage, api: Api) -> f64 {
        let cache_write_factor = match api {
            Api::Anthropic => 1.25,
            Api::OpenaiChat | Api::OpenaiResponses => 1.0,
        };
        let charges = [
            (usage.input, self.input),
            (usage.cached_input, self.cached_input.unwrap_or(self.input)),
            (
                usage.cache_write,
                self.cache_write.unwrap_or(self.input * cache_write_factor),
            ),
            (usage.output, self.output),
        ];
        charges
            .into_iter()
            .map(|(tokens, price)| tokens as f64 * price)
            .sum::<f64>()
            / 1e6
    }
}
