//! A model as a harness keeps it: where it is, how to speak to it and what it costs. It holds no key.

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BaseUrl, Price};

/// Everything that is needed to call a model, except its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelSettings {
    /// The model's name under `[models]`.
    pub alias: String,
    pub api: Api,
    /// The vendor's name for it.
    pub name: String,
    pub base_url: BaseUrl,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloud: Option<Cloud>,
    pub price: Option<Price>,
    /// How long the server may be silent.
    pub timeout: Duration,
    pub stream: bool,
    /// Whether it can read images.
    pub images: bool,
    pub context_tokens: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    pub max_tokens_field: MaxTokensField,
    pub temperature: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<Effort>,
    /// Further fields for every request's body.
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

/// A cloud that serves a vendor's API with its own paths and its own way of taking a key.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cloud {
    Azure,
    Bedrock,
    Vertex,
}

impl Cloud {
    /// Recognises a cloud by its host's name.
    pub fn at(base_url: &BaseUrl) -> Option<Self> {
        let host = base_url.url().host_str()?;
        let is_azure = [
            ".openai.azure.",
            ".cognitiveservices.azure.",
            ".services.ai.azure.",
        ]
        .iter()
        .any(|service| host.contains(service));
        if is_azure {
            Some(Self::Azure)
        } else if host.contains("bedrock-runtime") && host.contains(".amazonaws.com") {
            Some(Self::Bedrock)
        } else if host.contains("aiplatform.") && host.ends_with(".googleapis.com") {
            Some(Self::Vertex)
        } else {
            None
        }
    }
}

/// How much a model should think before it answers. Few models take every level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// The request field that limits output. OpenAI's reasoning models reject `max_tokens`, and Ollama reads no other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MaxTokensField {
    #[default]
    MaxTokens,
    MaxCompletionTokens,
}
