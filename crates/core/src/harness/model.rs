//! A model as a harness keeps it: where it is, how to speak to it and what it costs. It holds no key.

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::BaseUrl;
use crate::conversation::Usage;

/// A model without its key, as a harness keeps it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelSettings {
    /// Its name in the configuration.
    pub alias: String,
    pub api: Api,
    pub name: String,
    pub base_url: BaseUrl,
    pub price: Option<Price>,
    pub timeout: Duration,
    pub stream: bool,
    pub images: bool,
    pub context_tokens: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    pub max_tokens_field: MaxTokensField,
    pub temperature: Option<f64>,
    /// Further fields for every request's body, such as a vendor's reasoning effort.
    pub extra: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
}

impl Api {
    pub fn vendor_url(self) -> BaseUrl {
        BaseUrl::known(match self {
            Self::OpenaiChat | Self::OpenaiResponses => "https://api.openai.com/v1",
            Self::Anthropic => "https://api.anthropic.com/v1",
        })
    }
}

/// OpenAI's reasoning models refuse the first, and Ollama reads nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MaxTokensField {
    #[default]
    MaxTokens,
    MaxCompletionTokens,
}

/// Dollars per million tokens.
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
        let all = [
            Some(self.input),
            self.cached_input,
            self.cache_write,
            Some(self.output),
        ];
        all.into_iter()
            .flatten()
            .all(|price| price.is_finite() && price >= 0.0)
    }

    pub fn of(&self, usage: &Usage, api: Api) -> f64 {
        let write_premium = match api {
            Api::Anthropic => 1.25,
            Api::OpenaiChat | Api::OpenaiResponses => 1.0,
        };
        let charges = [
            (usage.input, self.input),
            (usage.cached_input, self.cached_input.unwrap_or(self.input)),
            (
                usage.cache_write,
                self.cache_write.unwrap_or(self.input * write_premium),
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
