//! Sorts a model's failures into those that pass with time and those that do not.

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::ModelSettings;
use ratchetd_core::text::excerpt;
use serde_json::Value;

use crate::net::Response;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the request is larger than the model's context")]
    ContextFull,
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// Why a response holds no reply.
#[derive(Debug)]
pub enum Failure {
    /// The server said so, by its status or in the body.
    Reported(Value),
    Malformed(&'static str),
}

/// An error can follow HTTP 200, in the body or in the middle of a stream.
pub fn unless_reported(body: Value) -> Result<Value, Failure> {
    if body["error"].is_null() && body["type"] != "error" {
        Ok(body)
    } else {
        Err(Failure::Reported(body))
    }
}

const OUT_OF_MONEY: [&str; 7] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_",
    "_spend_limit_",
    "_usage_limit_",
    "credit balance is too low",
    "api usage limits",
];
const OUT_OF_CONTEXT: [&str; 7] = [
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "prompt is too long",
    "exceed context limit",
    "exceeds the maximum number of tokens",
    "request_too_large",
];

impl Failure {
    pub fn classify(self, model: &ModelSettings, response: &Response) -> Error {
        let (name, alias, status) = (&model.name, &model.alias, response.status.as_u16());
        let body = match self {
            Self::Reported(body) => body,
            Self::Malformed(what) => {
                return Fault::transient(format!(
                    "the model {name} sent {what}: {}",
                    response.excerpt()
                ))
                .into();
            }
        };
        // Gemini wraps its error in a list, and some servers do not wrap it at all.
        let body = body.get(0).unwrap_or(&body);
        let error = body.get("error").unwrap_or(body);
        let message = error["message"].as_str().or(error.as_str());
        let message = message.map_or_else(|| response.excerpt(), |message| excerpt(message, 400));
        let (codes, words) = (
            format!("{} {} {}", error["type"], error["code"], error["details"]),
            message.to_lowercase(),
        );
        // A mark with a space is a phrase of the message. A rate limit's message may well mention billing.
        let shows = |marks: &[&str]| {
            marks
                .iter()
                .any(|mark| if mark.contains(' ') { &words } else { &codes }.contains(mark))
        };
        let cause = format!(
            "the model {name} answered {status}: {}",
            message.trim_end_matches('.')
        );

        let is_worth_retrying = match response.header("x-should-retry") {
            Some(advice) => advice == "true",
            None => {
                response.is_worth_retrying()
                    || (response.status.is_success() && !shows(&["invalid_"]))
            }
        };
        let cure = match status {
            _ if status == 402 || shows(&OUT_OF_MONEY) => {
                "Add credit to the model's account, or raise its limit.".to_owned()
            }
            _ if status == 413 || shows(&OUT_OF_CONTEXT) => return Error::ContextFull,
            _ if is_worth_retrying => return response.try_again(cause).into(),
            401 | 403 => format!("Check api_key under [models.{alias}]."),
            _ => format!("Check api, name and base_url under [models.{alias}]."),
        };
        Fault::Permanent { cause, cure }.into()
    }
}
