//! A browser trades a token for a session: a random cookie that is good for as long as the store lists it.
//!
//! A session holds no rights of its own. Each request finds its token among today's, and gets that token's rights.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use chrono::{TimeDelta, Utc};

use super::error::ApiError;
use super::tokens::{Token, random_secret};
use super::{Admin, asset, auth};
use crate::store::{self, Session};

const SESSION_LIFETIME: TimeDelta = TimeDelta::days(30);
/// The front page waits this long for the store to say whether a browser is signed in.
const FRONT_PAGE_TIMEOUT: Duration = Duration::from_secs(3);

impl Admin {
    /// Returns the token that the browser signed in with, if its session is still active.
    pub(super) async fn token_of_session(
        &self,
        headers: &HeaderMap,
    ) -> Result<Option<&Token>, store::Error> {
        for (token, hash) in self.presented_sessions(headers) {
            if self.store.sessions().is_active(&hash).await? {
                return Ok(Some(token));
            }
        }
        Ok(None)
    }

    /// Removes the sessions that this daemon started for tokens that it no longer has. They are refused already, but
    /// would work again if such a token were put back. Other daemons may have other tokens, so theirs are left alone.
    pub async fn end_sessions_of_former_tokens(&self) {
        let daemon = self.config.settings.daemon_id();
        let has_lost_token = |session: &Session| {
            let is_its_token = |token| token_tag(token, &session.hash) == session.token_tag;
            session.daemon == daemon && !self.tokens.iter().any(is_its_token)
        };
        if let Err(error) = self.store.sessions().end_if(has_lost_token).await {
            tracing::warn!("the sessions of former tokens are still stored: {error}");
        }
    }

    /// Returns the token and the hash of each session that the request has a cookie for.
    fn presented_sessions(&self, headers: &HeaderMap) -> Vec<(&Token, String)> {
        let cookies: Vec<_> = headers
            .get_all(header::COOKIE)
            .into_iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(';'))
            .filter_map(|cookie| cookie.trim().split_once('='))
            .collect();
        let mut sessions = Vec::new();
        for token in self.tokens.iter() {
            let its_name = cookie_name(token);
            for (_, secret) in cookies.iter().filter(|(name, _)| *name == its_name) {
                sessions.push((token, session_hash(token, secret)));
            }
        }
        sessions
    }

    /// Ends the browser's sessions, and returns the cookies that make it forget them.
    async fn end_sessions(&self, headers: &HeaderMap) -> Result<Vec<String>, store::Error> {
        let mut cookies = Vec::new();
        for (token, hash) in self.presented_sessions(headers) {
            let is_this_one = |session: &Session| session.hash == hash;
            self.store.sessions().end_if(is_this_one).await?;
            cookies.push(cookie(token, "", TimeDelta::zero()));
        }
        Ok(cookies)
    }
}

/// A cookie's name differs with the token, because browsers share cookies between the ports of one host.
fn cookie_name(token: &Token) -> String {
    format!("ratchetd-{:.8}", token.hash_with("name"))
}

fn cookie(token: &Token, secret: &str, lifetime: TimeDelta) -> String {
    format!(
        "{}={secret}; HttpOnly; SameSite=Lax; Path=/; Max-Age={}",
        cookie_name(token),
        lifetime.num_seconds()
    )
}

/// The token is part of the hash, so a cookie is good for no other token, nor for a new value of this one.
fn session_hash(token: &Token, secret: &str) -> String {
    token.hash_with(&format!("session {secret}"))
}

/// Tells which token a stored session belongs to. It is kept short, so that it cannot confirm a guess at the token.
fn token_tag(token: &Token, session_hash: &str) -> String {
    format!("{:.4}", token.hash_with(&format!("tag {session_hash}")))
}

/// Sets the cookies, and sends the browser to the front page.
fn redirect_with_cookies(cookies: impl IntoIterator<Item = String>) -> Response {
    let headers = cookies.into_iter().map(|line| (header::SET_COOKIE, line));
    (AppendHeaders(headers), Redirect::to("/")).into_response()
}

pub async fn front_page(
    State(admin): State<Arc<Admin>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    if let Some(query) = query.filter(|query| query.contains("token=")) {
        return sign_in(State(admin), headers, query).await;
    }
    let access = tokio::time::timeout(FRONT_PAGE_TIMEOUT, auth::access(&admin, &headers)).await;
    Ok(match access {
        Ok(Ok(None)) => (StatusCode::UNAUTHORIZED, asset("sign-in.html")).into_response(),
        // The page itself holds no data. If the store is down, it is what tells the reader so.
        Ok(Ok(Some(_)) | Err(_)) | Err(_) => asset("index.html"),
    })
}

/// Starts a session if `form` holds a token. `form` is a query or a form's body.
pub async fn sign_in(
    State(admin): State<Arc<Admin>>,
    headers: HeaderMap,
    form: String,
) -> Result<Response, ApiError> {
    let token = url::form_urlencoded::parse(form.as_bytes())
        .filter(|(name, _)| name == "token")
        .find_map(|(_, given)| admin.tokens.find(&given));
    let Some(token) = token else {
        // A redirect with no fragment keeps the request's, which names the page that was opened.
        return Ok(Redirect::to("/?wrong").into_response());
    };
    // A browser has one session at a time, so that it is never in doubt whose rights it has.
    admin.end_sessions(&headers).await?;
    let secret = random_secret()?;
    let hash = session_hash(token, &secret);
    let session = Session {
        token_name: token.name.clone(),
        token_tag: token_tag(token, &hash),
        daemon: admin.config.settings.daemon_id(),
        hash,
        expires_at: Utc::now() + SESSION_LIFETIME,
    };
    admin.store.sessions().start(&session).await?;
    let cookie = cookie(token, &secret, SESSION_LIFETIME);
    Ok(redirect_with_cookies([cookie]))
}

/// If the session cannot be ended in the store, the browser keeps its cookie, so that it can try again.
pub async fn sign_out(
    State(admin): State<Arc<Admin>>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let cookies = admin
        .end_sessions(&headers)
        .await
        .context("you are still signed in; try again")?;
    Ok(redirect_with_cookies(cookies))
}
