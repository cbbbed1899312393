//! Reads a server's errors, and classifies them by what the caller should do next.

use std::sync::LazyLock;
use std::time::Duration;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::ModelSettings;
use ratchetd_core::text::excerpt;
use regex::Regex;
use serde_json::Value;

use crate::net::Response;

const MAX_WORDS_BYTES: usize = 16 << 10;

const BILLING_CODES: [&str; 5] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_",
    "_spend_limit_",
    "_usage_limit_",
];
/// These are narrow, because the message of a mere rate limit may well mention billing.
const BILLING_PHRASES: [&str; 2] = ["credit balance is too low", "api usage limits"];
/// Groq checks what its model wrote, and reports a mistake in it as the request's.
const BAD_OUTPUT_CODES: [&str; 3] = [
    "tool_use_failed",
    "json_validate_failed",
    "output_parse_failed",
];

/// The ways in which servers say that a request does not fit the context.
static OVERFLOW: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        r"context_length_exceeded|exceed_context_size|request_too_large|contextwindowexceeded",
        r"context.(length|window|size|limit).{0,40}(exceed|overflow|is only|not enough)",
        r"(exceed|overflow|(longer|greater|larger) than).{0,60}context.(length|window|size|limit)",
        r"context length of only",
        r"maximum (context|model|prompt|input|allowed input) length|max_model_len",
        r"(prompt|input)( is| was)? too long|is too long and exceeds",
        r"(input|prompt) (token count|tokens?|length).{0,60}exceed",
        r"exceeded model token limit|reduce the length of the messages|range of input length",
        r"max_new_tokens. must be <=|prompt exceeds max length|more than max tokens allowed",
    ];
    Regex::new(&signs.join("|")).expect("the pattern is valid")
});

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the request is larger than the model's context")]
    ContextFull {
        /// What to report if the request cannot be shortened, where the limit is not simply the model's window.
        other_limit: Option<Fault>,
    },
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// Why a response holds no reply.
#[derive(Debug)]
pub enum Failure {
    /// The server reported an error, by its status or in this body.
    Reported(Value),
    /// The text completes the sentence "the model sent …".
    Malformed(&'static str),
    /// The server ended the answer early, for this reason.
    BrokenOff(String),
}

/// Fails if `body` reports an error. That can follow HTTP 200, in the body or in the middle of a stream.
pub fn check_for_error(body: &Value) -> Result<(), Failure> {
    if let Some(error) = body["x_groq"]["error"].as_str() {
        return Err(Failure::Reported(error.into()));
    }
    if body["error"].is_null() && body["type"] != "error" && body["object"] != "error" {
        Ok(())
    } else {
        Err(Failure::Reported(body.clone()))
    }
}

/// An error as a server describes it.
pub struct Refusal {
    status: u16,
    /// What an operator is shown.
    message: String,
    /// Its type, code and details, as one text.
    codes: String,
    /// All that it says, in lower case.
    words: String,
    /// Whether the server itself says to try again, if it says.
    should_retry: Option<bool>,
    wait: Option<Duration>,
}

impl Refusal {
    pub fn read(body: &Value, response: &Response) -> Self {
        // Gemini wraps its error in a list, and some servers do not wrap it at all.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").unwrap_or(body);
        let mut message = match error["message"].as_str().or(error.as_str()) {
            // Ollama quotes what its model wrote, which may be reasoning, and the message can reach the requester.
            Some(message) => excerpt(message.split(": raw=").next().unwrap_or(message), 400),
            None => response.excerpt(),
        };
        // OpenRouter says only that its provider failed, and quotes the provider here.
        if let Some(quoted) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {}", excerpt(quoted, 400));
        }
        let mut words = String::new();
        collect_words(error, &mut words);
        if words.is_empty() {
            words.clone_from(&message);
        }
        let advice = response.header("x-should-retry");
        Self {
            status: status_of(error, response),
            message,
            codes: format!("{} {} {}", error["type"], error["code"], error["details"]),
            words: words.to_lowercase(),
            should_retry: advice.map(|advice| advice == "true"),
            wait: response.retry_after(),
        }
    }

    pub fn words(&self) -> &str {
        &self.words
    }

    pub fn is_about_key(&self) -> bool {
        matches!(self.status, 401 | 403)
    }

    /// Whether it is about what the model wrote, which is paid for, and which the next try may get right.
    pub fn is_about_output(&self) -> bool {
        self.has_code(&BAD_OUTPUT_CODES)
    }

    /// Whether the same conversation might be accepted in another form.
    pub fn may_be_about_form(&self) -> bool {
        let is_invalid = match self.status {
            400 | 404 | 415 | 422 | 501 => true,
            // Bedrock has a permission of its own for streams.
            403 => self.words.contains("withresponsestream"),
            // llama.cpp answers so when its chat template refuses the roles, and when its model reads no images.
            500 => self.says(&["must alternate", "not supported"]),
            _ => false,
        };
        is_invalid && !self.is_overflow() && !self.is_about_output() && !self.is_about_billing()
    }

    pub fn classify(self, model: &ModelSettings) -> Error {
        let cause = format!(
            "the model {} answered {}: {}",
            model.name,
            self.status,
            self.message.trim_end_matches('.')
        );
        if self.is_about_billing() {
            let cure = "Add credit to the model's account, or raise its limit.";
            return Fault::permanent(cause, cure).into();
        }
        if self.is_overflow() {
            let other_limit = self
                .cure_for_other_limit(model)
                .map(|cure| Fault::permanent(cause, cure));
            return Error::ContextFull { other_limit };
        }
        if self.is_worth_retrying() {
            return match self.wait {
                Some(wait) => Fault::Throttled { cause, wait }.into(),
                None => Fault::Transient { cause }.into(),
            };
        }
        let settings = if self.is_about_key() {
            "api_key"
        } else if model.reasoning_effort.is_some() && self.says(&["effort", "reasoning", "think"]) {
            "reasoning_effort"
        } else if self.says(&["temperature"]) {
            "temperature"
        } else if self.says(&["max_tokens", "max_output_tokens", "max_completion_tokens"]) {
            "max_output_tokens"
        } else {
            "api, name and base_url"
        };
        let cure = format!("Check {settings} under [models.{}].", model.alias);
        Fault::permanent(cause, cure).into()
    }

    fn cure_for_other_limit(&self, model: &ModelSettings) -> Option<String> {
        if self.says(&["request too large"]) {
            Some("Raise the account's limit on tokens a minute, or use another model.".to_owned())
        } else if self.says(&["tokens' is too large"]) {
            Some(format!(
                "Set a lower max_output_tokens under [models.{}].",
                model.alias
            ))
        } else {
            None
        }
    }

    fn is_about_billing(&self) -> bool {
        self.status == 402 || self.has_code(&BILLING_CODES) || self.says(&BILLING_PHRASES)
    }

    fn is_overflow(&self) -> bool {
        match self.status {
            413 => true,
            // A request that is larger than a whole minute's allowance will never get its turn. Any other 429 passes,
            // however many tokens it speaks of.
            429 => self.says(&["request too large"]),
            _ => !self.is_about_output() && OVERFLOW.is_match(&self.words),
        }
    }

    fn is_worth_retrying(&self) -> bool {
        if self.is_about_output() {
            return true;
        }
        // Groq answers 498 when it has no capacity.
        let is_passing = matches!(self.status, 200..300 | 408 | 409 | 424 | 429 | 498..);
        self.should_retry.unwrap_or(is_passing)
    }

    fn has_code(&self, codes: &[&str]) -> bool {
        codes.iter().any(|code| self.codes.contains(code))
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }
}

/// After HTTP 200, only the error itself can say which status it would have had.
fn status_of(error: &Value, response: &Response) -> u16 {
    let status = response.status.as_u16();
    if !response.status.is_success() {
        return status;
    }
    for field in ["code", "status_code"] {
        if let Ok(code @ 400..600) = error[field].to_string().trim_matches('"').parse() {
            return code;
        }
    }
    let kind = format!("{} {}", error["type"], error["code"]);
    if kind.contains("invalid_") {
        400
    } else {
        status
    }
}

/// Adds every text in `value` to `words`, except where the server only repeats the request or the model's output.
fn collect_words(value: &Value, words: &mut String) {
    match value {
        Value::String(text) => {
            let room = MAX_WORDS_BYTES.saturating_sub(words.len());
            words.push_str(&text[..text.floor_char_boundary(room)]);
            words.push(' ');
        }
        Value::Array(items) => {
            for item in items {
                collect_words(item, words);
            }
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                if !matches!(key.as_str(), "input" | "failed_generation") {
                    collect_words(field, words);
                }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
