//! A browser trades the token for a session: a random cookie that is good for as long as the store lists it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use chrono::{TimeDelta, Utc};

use super::auth::{self, random_secret};
use super::error::ApiError;
use super::{Admin, asset};
use crate::store;

const SESSION_LIFETIME: TimeDelta = TimeDelta::days(30);
/// The front page waits this long for the store to say whether a browser is signed in.
const FRONT_PAGE_TIMEOUT: Duration = Duration::from_secs(3);

impl Admin {
    pub(super) async fn is_signed_in(&self, headers: &HeaderMap) -> Result<bool, store::Error> {
        for hash in self.session_hashes(headers) {
            if self.store.sessions().is_active(&hash).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A cookie's name differs with the token, because browsers share cookies between the ports of one host.
    fn cookie_name(&self) -> String {
        format!("ratchetd-{:.8}", self.token.hash_with("name"))
    }

    /// The token is part of the hash, so changing it ends every session.
    fn session_hash(&self, secret: &str) -> String {
        self.token.hash_with(&format!("session {secret}"))
    }

    fn session_hashes(&self, headers: &HeaderMap) -> Vec<String> {
        let our_name = self.cookie_name();
        headers
            .get_all(header::COOKIE)
            .into_iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(';'))
            .filter_map(|cookie| cookie.trim().split_once('='))
            .filter(|(name, _)| *name == our_name)
            .map(|(_, secret)| self.session_hash(secret))
            .collect()
    }

    async fn end_sessions(&self, headers: &HeaderMap) -> Result<(), store::Error> {
        for hash in self.session_hashes(headers) {
            self.store.sessions().end(&hash).await?;
        }
        Ok(())
    }

    /// Sets the cookie, and sends the browser to the front page.
    fn redirect_with_cookie(&self, secret: &str, lifetime: TimeDelta) -> Response {
        let cookie = format!(
            "{}={secret}; HttpOnly; SameSite=Lax; Path=/; Max-Age={}",
            self.cookie_name(),
            lifetime.num_seconds()
        );
        ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()
    }
}

pub async fn front_page(
    State(admin): State<Arc<Admin>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    if let Some(query) = query.filter(|query| query.contains("token=")) {
        return sign_in(State(admin), headers, query).await;
    }
    let caller = tokio::time::timeout(FRONT_PAGE_TIMEOUT, auth::caller(&admin, &headers)).await;
    Ok(match caller {
        Ok(Ok(None)) => (StatusCode::UNAUTHORIZED, asset("sign-in.html")).into_response(),
        // The page itself holds no data. If the store is down, it is what tells the reader so.
        Ok(Ok(Some(_)) | Err(_)) | Err(_) => asset("index.html"),
    })
}

/// Starts a session if `form` holds the token. `form` is a query or a form's body.
pub async fn sign_in(
    State(admin): State<Arc<Admin>>,
    headers: HeaderMap,
    form: String,
) -> Result<Response, ApiError> {
    let has_token = url::form_urlencoded::parse(form.as_bytes())
        .any(|(name, given)| name == "token" && admin.token.matches(&given));
    if !has_token {
        return Ok(Redirect::to("/#wrong").into_response());
    }
    // The browser is about to forget its former cookie, and could then never sign that one out.
    admin.end_sessions(&headers).await?;
    let secret = random_secret()?;
    let hash = admin.session_hash(&secret);
    let expires_at = Utc::now() + SESSION_LIFETIME;
    admin.store.sessions().start(&hash, expires_at).await?;
    Ok(admin.redirect_with_cookie(&secret, SESSION_LIFETIME))
}

/// If the session cannot be ended in the store, the browser keeps its cookie, so that it can try again.
pub async fn sign_out(
    State(admin): State<Arc<Admin>>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    admin
        .end_sessions(&headers)
        .await
        .context("you are still signed in; try again")?;
    Ok(admin.redirect_with_cookie("", TimeDelta::zero()))
}
