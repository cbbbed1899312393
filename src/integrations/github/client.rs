//! Calls GitHub's REST API. URLs come from the configuration, never from a payload.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use moka::future::Cache;
use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::BaseUrl;
use ratchetd_core::text::{excerpt, join};
use reqwest::header::{ACCEPT, AUTHORIZATION, IF_NONE_MATCH};
use reqwest::{Method, StatusCode};
use secrecy::SecretString;
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use super::credentials::Auth;
use crate::net::json::{items, some_text, text};
use crate::ports::GitAccess;
use crate::{config, net};

const TIMEOUT: Duration = Duration::from_secs(20);
const REMEMBERED_BYTES: u64 = 32 << 20;
const SECONDARY_LIMIT_WAIT: Duration = Duration::from_secs(60);

pub struct Client {
    http: reqwest::Client,
    pub(super) api: BaseUrl,
    pub(super) git_url: String,
    pub(super) auth: Auth,
    login: OnceCell<Option<String>>,
    /// The last answer to each GET that had an ETag. Asking whether it has changed costs none of the rate limit.
    pub(super) remembered: Cache<Url, Arc<net::Response>>,
}

/// A response, with what was asked.
pub(super) struct Answer {
    asked: String,
    pub(super) response: net::Response,
}

impl Client {
    pub fn new(settings: &config::Github) -> anyhow::Result<Self> {
        Ok(Self {
            http: net::client(settings.api_url.url())?,
            api: settings.api_url.clone(),
            git_url: settings.git_url(),
            auth: Auth::new(settings.auth().map_err(anyhow::Error::msg)?)?,
            login: OnceCell::new(),
            remembered: Cache::builder()
                .weigher(|_, response: &Arc<net::Response>| response.body.len() as u32 + 4096)
                .max_capacity(REMEMBERED_BYTES)
                .time_to_idle(Duration::from_secs(3600))
                .build(),
        })
    }

    /// The name that our comments appear under. Some tokens may not ask.
    pub async fn login(&self) -> Result<Option<&str>, Fault> {
        let ask = || async {
            let (path, field, suffix) = match &self.auth {
                Auth::Token(_) => ("user", "login", ""),
                Auth::App(_) => ("app", "slug", "[bot]"),
            };
            let answer = self.get_as_ourselves(self.api.join([path])).await?;
            let may_not_ask = matches!(
                answer.response.status,
                StatusCode::FORBIDDEN | StatusCode::NOT_FOUND
            );
            match answer.into_json() {
                Err(Fault::Permanent { .. }) if may_not_ask => Ok(None),
                us => Ok(us?[field].as_str().map(|name| format!("{name}{suffix}"))),
            }
        };
        self.login.get_or_try_init(ask).await.map(Option::as_deref)
    }

    /// Whether `login` is known to be ours, without asking GitHub.
    pub fn is_us(&self, login: &str) -> bool {
        self.login
            .get()
            .and_then(Option::as_ref)
            .is_some_and(|ours| ours.eq_ignore_ascii_case(login))
    }

    /// Whether we may push to `repo`, if GitHub says, and GitHub's time.
    pub async fn inspect(
        &self,
        repo: &Repository,
    ) -> Result<(Option<bool>, Option<Timestamp>), Fault> {
        let answer = self
            .call(Method::GET, repo, self.url(repo, &[]), None)
            .await?;
        let (time, about) = (answer.response.date(), answer.into_json()?);
        // For an App these are false whatever it was granted.
        Ok((
            about["permissions"]["push"]
                .as_bool()
                .filter(|_| matches!(self.auth, Auth::Token(_))),
            time,
        ))
    }

    pub(super) fn url(&self, repo: &Repository, path: &[&str]) -> Url {
        let (owner, name) = repo.name.owner_and_name();
        self.api
            .join(["repos", owner, name].iter().chain(path).copied())
    }

    pub(super) async fn write(
        &self,
        method: Method,
        repo: &Repository,
        path: &[&str],
        body: Value,
    ) -> Result<(), Fault> {
        self.call(method, repo, self.url(repo, path), Some(&body))
            .await?
            .into_json()
            .map(drop)
    }

    pub(super) async fn get(&self, repo: &Repository, path: &[&str]) -> Result<Value, Fault> {
        self.call(Method::GET, repo, self.url(repo, path), None)
            .await?
            .into_json()
    }

    /// As the App itself, and not one of its installations, or else with the configured token.
    pub(super) async fn get_as_ourselves(&self, url: Url) -> Result<Answer, Fault> {
        self.send(Method::GET, url, &self.own_token()?, None).await
    }

    pub(super) fn own_token(&self) -> Result<SecretString, Fault> {
        match &self.auth {
            Auth::Token(token) => Ok(token.clone()),
            Auth::App(app) => app.jwt(),
        }
    }

    /// Calls with the token for `repo`.
    pub(super) async fn call(
        &self,
        method: Method,
        repo: &Repository,
        url: Url,
        body: Option<&Value>,
    ) -> Result<Answer, Fault> {
        let answer = self
            .send(method.clone(), url.clone(), &self.token(repo).await?, body)
            .await?;
        if answer.response.status == StatusCode::UNAUTHORIZED && self.forget_token(repo).await {
            return self.send(method, url, &self.token(repo).await?, body).await;
        }
        Ok(answer)
    }

    pub(super) async fn send(
        &self,
        method: Method,
        url: Url,
        token: &SecretString,
        body: Option<&Value>,
    ) -> Result<Answer, Fault> {
        let asked = format!("{method} {}", url.path());
        let known = if method == Method::GET {
            self.remembered.get(&url).await
        } else {
            None
        };
        let mut request = self
            .http
            .request(method.clone(), url.clone())
            .timeout(TIMEOUT)
            .header(AUTHORIZATION, net::secret_header("Bearer ", token)?)
            .header(ACCEPT, "application/vnd.github+json")
            .header("X-GitHub-Api-Version", "2022-11-28");
        if let Some(body) = body {
            request = request.json(body);
        }
        if let Some(tag) = known.as_ref().and_then(|known| known.header("etag")) {
            request = request.header(IF_NONE_MATCH, tag);
        }
        let mut response = net::send("GitHub", request).await?;
        if let Some(known) = known.filter(|_| response.status == StatusCode::NOT_MODIFIED) {
            let fresh = std::mem::replace(&mut response, Arc::unwrap_or_clone(known));
            response.headers.extend(fresh.headers);
        } else if method == Method::GET
            && response.status == StatusCode::OK
            && response.header("etag").is_some()
        {
            self.remembered
                .insert(url, Arc::new(response.clone()))
                .await;
        }
        Ok(Answer { asked, response })
    }
}

pub(super) fn instant(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

impl Answer {
    pub(super) fn into_json(self) -> Result<Value, Fault> {
        let (response, body) = (&self.response, self.response.json());
        if response.status.is_success() {
            return Ok(body);
        }
        // A 422 says only "Validation Failed", and gives its reasons in a list.
        let reasons = items(&body["errors"]).iter().map(|error| {
            match error["message"].as_str().or(error.as_str()) {
                Some(reason) => reason.to_owned(),
                None => format!("{} is {}", text(&error["field"]), text(&error["code"])),
            }
        });
        let message = match join(some_text(&body["message"]).into_iter().chain(reasons), ": ") {
            message if message.is_empty() => response.excerpt(),
            message => excerpt(&message, 300),
        };
        let cause = format!(
            "GitHub answered {} with {}: {}",
            self.asked,
            response.status.as_u16(),
            message.trim_end_matches('.')
        );
        if let Some(wait) = rate_limit(response, &message) {
            return Err(Fault::Throttled { cause, wait });
        }
        let cure = match response.status {
            _ if response.is_worth_retrying() => return Err(Fault::Transient { cause }),
            StatusCode::UNAUTHORIZED => "Check the token or the App's key under [github].",
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                "Give the token or the App access to the repository: write for contents, issues and pull requests, and read for checks."
            }
            StatusCode::UNPROCESSABLE_ENTITY => "Correct what GitHub objects to, and retry.",
            _ => "Check api_url under [github], and that the repository has not moved.",
        };
        Err(Fault::permanent(cause, cure))
    }
}

/// Both kinds of limit answer 403 or 429, and a burst of posts can get 422 too. Any other 403 is about permission.
fn rate_limit(response: &net::Response, message: &str) -> Option<Duration> {
    if message.contains("submitted too quickly") {
        return Some(SECONDARY_LIMIT_WAIT);
    } else if !matches!(
        response.status,
        StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS
    ) {
        return None;
    }
    let until_reset = || {
        response
            .header("x-ratelimit-remaining")
            .filter(|left| *left == "0")?;
        let reset: u64 = response.header("x-ratelimit-reset")?.parse().ok()?;
        Some(Duration::from_secs(
            reset.saturating_sub(Utc::now().timestamp().unsigned_abs()),
        ))
    };
    let is_limited = response.status == StatusCode::TOO_MANY_REQUESTS
        || message.to_lowercase().contains("rate limit");
    response
        .retry_after()
        .or_else(until_reset)
        .or(is_limited.then_some(SECONDARY_LIMIT_WAIT))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn unprocessable(error: Value) -> Fault {
        let body = json!({ "message": "Validation Failed", "errors": [error] })
            .to_string()
            .into_bytes();
        let response = net::Response {
            status: StatusCode::UNPROCESSABLE_ENTITY,
            headers: Default::default(),
            body,
        };
        Answer {
            asked: "POST /pulls".to_owned(),
            response,
        }
        .into_json()
        .unwrap_err()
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
