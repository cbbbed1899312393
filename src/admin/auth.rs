//! One token guards everything. A program sends it as a bearer token, and a browser trades it for a session.

use std::io::Write;
use std::sync::Arc;

use anyhow::Context;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Admin;
use super::error::ApiError;
use crate::config::{Secret, Settings};
use crate::store;

pub struct Token(SecretString);

/// Who a request is from, for the audit log.
#[derive(Clone, Copy)]
pub struct Caller(pub &'static str);

impl Token {
    /// Reads the configured token, or else the one in `data_dir`, which is generated if it is not there.
    pub fn of(settings: &Settings) -> anyhow::Result<Self> {
        let path = settings.generated_admin_token();
        if settings.admin_token.is_none() && !path.exists() {
            let mut file = tempfile::NamedTempFile::new_in(&settings.data_dir)?;
            writeln!(file, "{}", random_secret()?)?;
            // If another process got there first, its token is the one that is read below.
            file.persist_noclobber(&path).ok();
        }
        let secret = settings.admin_token.clone().unwrap_or(Secret::File(path));
        Ok(Self(secret.read()?))
    }

    pub fn link(&self, address: &str) -> String {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("token", self.0.expose_secret())
            .finish();
        format!("http://{address}/?{query}")
    }

    pub(super) fn matches(&self, given: &str) -> bool {
        // Hashes have one length, so the time that this takes does not give away the token's.
        let given = Sha256::digest(given.trim());
        let expected = Sha256::digest(self.0.expose_secret());
        given.as_slice().ct_eq(expected.as_slice()).into()
    }

    /// Returns a hash of `text` that changes with the token.
    pub(super) fn hash_with(&self, text: &str) -> String {
        hex::encode(Sha256::digest(format!("{text}:{}", self.0.expose_secret())))
    }
}

pub fn random_secret() -> anyhow::Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)
        .ok()
        .context("the system gives no random numbers")?;
    Ok(hex::encode(random))
}

/// Returns who is calling, or `None` if the request has neither the token nor a session.
///
/// A bearer token is checked without the store, so the metrics can be read while that is down.
pub async fn caller(admin: &Admin, headers: &HeaderMap) -> Result<Option<Caller>, store::Error> {
    if has_bearer_token(&admin.token, headers) {
        return Ok(Some(Caller("the API")));
    }
    if admin.is_signed_in(headers).await? {
        return Ok(Some(Caller("the dashboard")));
    }
    Ok(None)
}

fn has_bearer_token(token: &Token, headers: &HeaderMap) -> bool {
    for value in headers.get_all(header::AUTHORIZATION) {
        if let Ok(value) = value.to_str()
            && let Some((scheme, given)) = value.split_once(' ')
            && scheme.eq_ignore_ascii_case("bearer")
            && token.matches(given)
        {
            return true;
        }
    }
    false
}

pub async fn require_token(
    State(admin): State<Arc<Admin>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let Some(caller) = caller(&admin, request.headers()).await? else {
        let message = "send `Authorization: Bearer <token>`, or open the link that `ratchetd dashboard` prints";
        let refusal = (
            [(header::WWW_AUTHENTICATE, "Bearer")],
            ApiError::new(StatusCode::UNAUTHORIZED, message),
        );
        return Ok(refusal.into_response());
    };
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

/// Refuses an action that a page on another origin asks for. The cookie's `SameSite` is not enough, because it lets a
/// page on another port of this host through.
pub async fn refuse_other_sites(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let header = |name| {
        headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    let is_same_origin = match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin
            .split_once("://")
            .is_some_and(|(_, host)| Some(host) == header("host")),
        (None, None) => true,
    };
    if is_same_origin || request.method().is_safe() {
        return next.run(request).await;
    }
    ApiError::new(
        StatusCode::FORBIDDEN,
        "a page on another site cannot do this",
    )
    .into_response()
}
