//! Reads the responses of Gitea's API, and works out the fault that an error means.

use std::time::Duration;

use ratchetd_core::fault::Fault;
use ratchetd_core::text::excerpt;
use regex::regex;
use reqwest::StatusCode;
use serde_json::Value;

use crate::net;
use crate::net::json::some_text;

/// Gitea limits no rate itself, but a proxy in front of it may, and need not say for how long.
const RATE_LIMIT_WAIT: Duration = Duration::from_secs(60);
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
        if !self.status().is_success() {
            return Err(self.fault());
        }
        if self.http.body.is_empty() {
            return Ok(Value::Null);
        }
        // A proxy's sign-in page comes with status 200, and must not pass for an empty list or a posted comment.
        serde_json::from_slice(&self.http.body).map_err(|_| {
            Fault::permanent(
                format!("Gitea's answer to {} is not JSON", self.request_line),
                "Check url under [gitea], and that any proxy lets calls to /api through.",
            )
        })
    }

    /// Does as [`Self::into_json`], but returns `None` for what Gitea does not show to our account.
    pub fn into_json_if_shown(self) -> Result<Option<Value>, Fault> {
        if self.is_hidden() {
            return Ok(None);
        }
        self.into_json().map(Some)
    }

    /// Gitea answers 403 or 404 to an account that may not look. A missing scope is a mistake, and does not count.
    pub fn is_hidden(&self) -> bool {
        let is_refused = matches!(self.status(), StatusCode::FORBIDDEN | StatusCode::NOT_FOUND);
        is_refused && self.missing_scope().is_none()
    }

    /// Whether this server may lack the route. Gitea, Forgejo and their versions do not all have the same ones.
    pub fn is_unknown_route(&self) -> bool {
        matches!(
            self.status(),
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED
        )
    }

    /// Names the scope for want of which the call was refused.
    pub fn missing_scope(&self) -> Option<String> {
        if self.status() != StatusCode::FORBIDDEN {
            return None;
        }
        // Gitea writes `scope(s), required=[read:user]`, and Forgejo writes `scope(s): [read:user]`.
        let message = self.error_message();
        let found = regex!(r"required scope\(s\)[^\[]*\[([^\]]+)\]").captures(&message)?;
        Some(found[1].replace(' ', " and "))
    }

    pub fn fault(&self) -> Fault {
        let cause = format!(
            "Gitea answered {} with {}: {}",
            self.request_line,
            self.status().as_u16(),
            self.error_message().trim_end_matches('.')
        );
        if self.status() == StatusCode::TOO_MANY_REQUESTS {
            let wait = self.http.retry_after().unwrap_or(RATE_LIMIT_WAIT);
            return Fault::Throttled { cause, wait };
        }
        if self.http.is_worth_retrying() {
            return Fault::Transient { cause };
        }
        if let Some(scope) = self.missing_scope() {
            return Fault::permanent(
                cause,
                format!("Make a token that also has the scope {scope}."),
            );
        }
        let cure = match self.status() {
            StatusCode::UNAUTHORIZED => "Check the token under [gitea].",
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                "Give the token's account write access to the repository: `ratchetd doctor` says what it lacks."
            }
            StatusCode::UNPROCESSABLE_ENTITY => "Correct what Gitea objects to, and retry.",
            StatusCode::LOCKED => "Take the repository out of the archive, and retry.",
            StatusCode::PAYLOAD_TOO_LARGE => {
                "Raise the size limit of Gitea's proxy, or the account's quota."
            }
            _ => "Check url under [gitea], and that the repository has not moved.",
        };
        Fault::permanent(cause, cure)
    }

    fn error_message(&self) -> String {
        match some_text(&self.http.json()["message"]) {
            Some(message) => excerpt(&message, MAX_MESSAGE_LENGTH),
            None => self.http.excerpt(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn response(status: u16, body: &str) -> ApiResponse {
        ApiResponse {
            request_line: "GET /user".to_owned(),
            http: net::Response {
                status: StatusCode::from_u16(status).unwrap(),
                headers: Default::default(),
                body: body.into(),
            },
        }
    }

    #[test]
    fn a_missing_scope_is_named_in_the_words_of_either_server() {
        for ending in [
            ", required=[read:user], token scope=read:issue",
            ": [read:user]",
        ] {
            let body = format!(
                r#"{{"message": "token does not have at least one of required scope(s){ending}"}}"#
            );
            let fault = response(403, &body).into_json_if_shown().unwrap_err();
            assert!(
                fault.to_string().ends_with("the scope read:user."),
                "{fault}"
            );
        }
        let refusal = response(403, r#"{"message": "Must be a team member"}"#);
        assert_eq!(refusal.into_json_if_shown(), Ok(None));
    }

    #[test]
    fn what_a_proxy_answers_is_classified() {
        let fault = |status| response(status, "<html>").into_json().unwrap_err();
        assert_eq!(fault(429).requested_wait(), RATE_LIMIT_WAIT);
        assert!(matches!(fault(502), Fault::Transient { .. }));
        assert!(matches!(fault(200), Fault::Permanent { .. }));
    }
}
