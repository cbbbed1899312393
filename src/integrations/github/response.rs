//! Reads the responses of GitHub's API: the values in their JSON, and the fault that an error means.

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::{RepoName, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::excerpt;
use reqwest::StatusCode;
use serde_json::Value;

use crate::net;
use crate::net::json::{items, some_text, text};

/// How long to wait for a rate limit if GitHub does not say.
const SECONDARY_LIMIT_WAIT: Duration = Duration::from_secs(60);
const MAX_MESSAGE_LENGTH: usize = 300;

pub struct ApiResponse {
    /// The method and the path of the request, for error messages.
    pub request_line: String,
    pub http: net::Response,
}

impl ApiResponse {
    pub fn status(&self) -> StatusCode {
        self.http.status
    }

    /// Returns the body of a success, or the fault that any other status means.
    pub fn into_json(self) -> Result<Value, Fault> {
        if self.status().is_success() {
            Ok(self.http.json())
        } else {
            Err(self.fault())
        }
    }

    fn fault(&self) -> Fault {
        let message = self.error_message();
        let cause = format!(
            "GitHub answered {} with {}: {}",
            self.request_line,
            self.status().as_u16(),
            message.trim_end_matches('.')
        );
        if let Some(wait) = self.rate_limit_wait(&message) {
            return Fault::Throttled { cause, wait };
        }
        if self.http.is_worth_retrying() {
            return Fault::Transient { cause };
        }
        let cure = match self.status() {
            StatusCode::UNAUTHORIZED => "Check the token or the App's key under [github].",
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                "Give the token or the App access to the repository: write for contents, issues and pull requests, and read for checks."
            }
            StatusCode::UNPROCESSABLE_ENTITY => "Correct what GitHub objects to, and retry.",
            _ => "Check api_url under [github], and that the repository has not moved.",
        };
        Fault::permanent(cause, cure)
    }

    fn error_message(&self) -> String {
        let body = self.http.json();
        let mut parts = Vec::from_iter(some_text(&body["message"]));
        // A 422 says only "Validation Failed", and gives its reasons in a list.
        parts.extend(items(&body["errors"]).iter().map(describe_error));
        let message = parts.join(": ");
        if message.is_empty() {
            self.http.excerpt()
        } else {
            excerpt(&message, MAX_MESSAGE_LENGTH)
        }
    }

    /// Both kinds of rate limit answer 403 or 429, and a burst of posts can get 422 too. Any other 403 is about
    /// permission. In some cases, only GitHub's message tells them apart.
    fn rate_limit_wait(&self, message: &str) -> Option<Duration> {
        if message.contains("submitted too quickly") {
            return Some(SECONDARY_LIMIT_WAIT);
        }
        let is_too_many_requests = self.status() == StatusCode::TOO_MANY_REQUESTS;
        if !is_too_many_requests && self.status() != StatusCode::FORBIDDEN {
            return None;
        }
        if let Some(wait) = self.http.retry_after() {
            return Some(wait);
        }
        if let Some(wait) = self.time_until_quota_resets() {
            return Some(wait);
        }
        if is_too_many_requests || message.to_lowercase().contains("rate limit") {
            return Some(SECONDARY_LIMIT_WAIT);
        }
        None
    }

    /// Returns `None` unless the quota is used up.
    fn time_until_quota_resets(&self) -> Option<Duration> {
        if self.http.header("x-ratelimit-remaining") != Some("0") {
            return None;
        }
        let resets_at: u64 = self.http.header("x-ratelimit-reset")?.parse().ok()?;
        let now = Utc::now().timestamp().unsigned_abs();
        Some(Duration::from_secs(resets_at.saturating_sub(now)))
    }
}

/// An entry of `errors` is a sentence, an object with a sentence, or an object with only a field and a code.
fn describe_error(error: &Value) -> String {
    match error["message"].as_str().or(error.as_str()) {
        Some(reason) => reason.to_owned(),
        None => format!("{} is {}", text(&error["field"]), text(&error["code"])),
    }
}

pub fn timestamp(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// Whether one of GitHub's times is at `from` or later. They are cut to whole seconds, so only those are compared.
pub fn is_since(time: Option<Timestamp>, from: Timestamp) -> bool {
    time.is_some_and(|time| time.timestamp() >= from.timestamp())
}

pub fn repo_name(repository: &Value) -> Option<RepoName> {
    let full_name = repository["full_name"].as_str()?;
    RepoName::try_from(full_name.to_owned()).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn unprocessable(error: Value) -> Fault {
        let body = json!({ "message": "Validation Failed", "errors": [error] })
            .to_string()
            .into_bytes();
        let response = ApiResponse {
            request_line: "POST /pulls".to_owned(),
            http: net::Response {
                status: StatusCode::UNPROCESSABLE_ENTITY,
                headers: Default::default(),
                body,
            },
        };
        response.into_json().unwrap_err()
    }

    #[test]
    fn a_failed_validation_gives_its_reason() {
        assert_eq!(
            unprocessable(json!({ "field": "base", "code": "invalid" })).to_string(),
            "GitHub answered POST /pulls with 422: Validation Failed: base is invalid. Correct what GitHub objects to, and retry."
        );
    }

    #[test]
    fn posting_too_quickly_is_waited_out() {
        let fault =
            unprocessable(json!({ "code": "custom", "message": "was submitted too quickly" }));
        assert!(
            matches!(
                fault,
                Fault::Throttled {
                    wait: SECONDARY_LIMIT_WAIT,
                    ..
                }
            ),
            "{fault}"
        );
    }
}
