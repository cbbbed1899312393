//! What servers refuse: the rules that all of them have, and those of particular ones, in their own words.

use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::Api;

/// Returns the rule, of those that hold in every test, that one item of a conversation breaks.
pub fn rule_broken_by(api: Api, item: &Value) -> Option<&'static str> {
    let blocks = list(&item["content"]);
    let calls = list(&item["tool_calls"]);
    let ends_in_thinking = blocks
        .last()
        .is_some_and(|block| block["type"] == "thinking");
    let mut inner_blocks = blocks.iter().flat_map(|block| list(&block["content"]));
    if api == Api::Anthropic && ends_in_thinking {
        Some("a turn ends in thinking")
    } else if blocks.iter().any(is_huge_image) || inner_blocks.any(is_huge_image) {
        Some("an image is over 8,000 pixels on a side")
    } else if item.get("tool_calls").is_some() && calls.is_empty() {
        Some("a turn has an empty list of calls")
    } else if calls.iter().any(|call| call.get("index").is_some()) || item.get("channel").is_some()
    {
        Some("a turn has a field that only replies have")
    } else if item["type"] == "reasoning" && item["encrypted_content"].is_null() {
        Some("reasoning is named by its ID, and was not stored")
    } else {
        None
    }
}

fn is_huge_image(block: &Value) -> bool {
    let data = block["source"]["data"].as_str().unwrap_or_default();
    let size = imagesize::blob_size(&STANDARD.decode(data).unwrap());
    size.is_ok_and(|size| size.width.max(size.height) > 8_000)
}

#[derive(Clone, Copy, Debug)]
pub enum Server {
    DeepSeek,
    Mistral,
    /// One of OpenAI's models that do not reason, on the Responses API.
    OpenAiWithoutReasoning,
    /// A reasoning model on Chat Completions, for an organisation that OpenAI has not verified.
    OpenAiUnverified,
    /// A Claude model from before adaptive thinking and structured outputs.
    OlderClaude,
}

impl Server {
    pub fn refusal(self, body: &Value) -> Option<(StatusCode, Value)> {
        let messages = list(&body["messages"]);
        let lacks_reasoning = |message: &Value| {
            message["role"] == "assistant" && message.get("reasoning_content").is_none()
        };
        let is_user_after_tool =
            |pair: &[Value]| pair[0]["role"] == "tool" && pair[1]["role"] == "user";
        let message = match self {
            Self::DeepSeek if body["response_format"]["type"] == "json_schema" => {
                "This response_format type is unavailable now"
            }
            Self::DeepSeek if messages.iter().any(lacks_reasoning) => {
                "The `reasoning_content` in the thinking mode must be passed back to the API."
            }
            Self::Mistral if body.get("stream_options").is_some() => {
                let detail = json!({ "type": "extra_forbidden", "loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted" });
                let error = json!({ "object": "error", "message": { "detail": [detail] } });
                return Some((StatusCode::UNPROCESSABLE_ENTITY, error));
            }
            Self::Mistral if messages.windows(2).any(is_user_after_tool) => {
                "Unexpected role 'user' after role 'tool'"
            }
            Self::OpenAiWithoutReasoning if body.get("include").is_some() => {
                "Encrypted content is not supported with this model."
            }
            Self::OpenAiUnverified if body["stream"] == true => {
                "Your organization must be verified to stream this model."
            }
            Self::OpenAiUnverified if body.get("max_tokens").is_some() => {
                "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
            }
            Self::OlderClaude if body["thinking"]["type"] == "adaptive" => {
                "adaptive thinking is not supported on this model"
            }
            Self::OlderClaude if body["max_tokens"].as_u64() > Some(8_192) => {
                "max_tokens: 16000 > 8192, which is the maximum allowed number of output tokens"
            }
            Self::OlderClaude if body.get("output_config").is_some() => {
                "This model does not support output format."
            }
            _ => return None,
        };
        let error = json!({ "type": "invalid_request_error", "message": message });
        Some((StatusCode::BAD_REQUEST, json!({ "error": error })))
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
