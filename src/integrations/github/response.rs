//! Reads the responses of GitHub's API: the values in their JSON, and the fault that an error means.

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::{RepoName, Service};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::excerpt;
use reqwest::StatusCode;
use serde_json::Value;

use crate::integrations::forge::rest;
pub use crate::integrations::forge::rest::{is_since, timestamp};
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

    /// Does as [`Self::into_json`] for GraphQL, which reports a rate limit or a failure of its own with status 200.
    pub fn into_graphql(self) -> Result<Value, Fault> {
        let wait = self
            .time_until_quota_resets()
            .unwrap_or(SECONDARY_LIMIT_WAIT);
        let body = self.into_json()?;
        for error in items(&body["errors"]) {
            let message = text(&error["message"]);
            let cause = format!(
                "GitHub answered a query with: {}",
                excerpt(message, MAX_MESSAGE_LENGTH)
            );
            match text(&error["type"]) {
                "RATE_LIMITED" | "RATE_LIMIT" => return Err(Fault::Throttled { cause, wait }),
                "INTERNAL" | "SERVICE_UNAVAILABLE" => return Err(Fault::Transient { cause }),
                _ if message.starts_with("Something went wrong") => {
                    return Err(Fault::Transient { cause });
                }
                _ => {}
            }
        }
        Ok(body)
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
                "Give the token or the App access to the repository: `ratchetd doctor` names the permissions that it lacks."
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
        // An older Enterprise Server calls its secondary limit abuse detection.
        let message = message.to_lowercase();
        if is_too_many_requests
            || message.contains("rate limit")
            || message.contains("abuse detection")
        {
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

/// Whether GitHub refused a call because the App or the fine-grained token has no permission for it.
pub fn is_missing_permission(fault: &Fault) -> bool {
    matches!(fault, Fault::Permanent { cause, .. } if cause.contains("with 403: Resource not accessible by"))
}

/// An entry of `errors` is a sentence, an object with a sentence, or an object with only a field and a code.
fn describe_error(error: &Value) -> String {
    match error["message"].as_str().or(error.as_str()) {
        Some(reason) => reason.to_owned(),
        None => format!("{} is {}", text(&error["field"]), text(&error["code"])),
    }
}

pub fn repo_name(repository: &Value) -> Option<RepoName> {
    rest::repo_name(repository, Service::GITHUB)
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
    fn a_query_that_fails_for_the_moment_is_retried() {
        let query = |error: Value| {
            let body = json!({ "errors": [error] }).to_string().into_bytes();
            let http = net::Response {
                status: StatusCode::OK,
                headers: Default::default(),
                body,
            };
            ApiResponse {
                request_line: "POST /graphql".to_owned(),
                http,
            }
            .into_graphql()
        };
        assert!(matches!(
            query(json!({ "type": "RATE_LIMITED" })),
            Err(Fault::Throttled { .. })
        ));
        assert!(matches!(
            query(json!({ "message": "Something went wrong while executing your query." })),
            Err(Fault::Transient { .. })
        ));
        assert!(query(json!({ "type": "FORBIDDEN" })).is_ok());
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
