//! One token guards everything. A program sends it as a bearer, and a browser trades it for a session.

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
use super::failure::Failure;
use crate::config::{Secret, Settings};
use crate::store;

pub struct Token(SecretString);

/// Who a request is from, for the audit log.
#[derive(Clone, Copy)]
pub struct Caller(pub &'static str);

impl Token {
    /// The configured one, or else the one in `data_dir`, which is made if it is not there.
    pub fn of(settings: &Settings) -> anyhow::Result<Self> {
        let path = settings.generated_admin_token();
        if settings.admin_token.is_none() && !path.exists() {
            let mut file = tempfile::NamedTempFile::new_in(&settings.data_dir)?;
            writeln!(file, "{}", random_secret()?)?;
            file.persist_noclobber(&path).ok();
        }
        Ok(Self(
            settings
                .admin_token
                .clone()
                .unwrap_or(Secret::File(path))
                .read()?,
        ))
    }

    pub fn link(&self, address: &str) -> String {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("token", self.0.expose_secret())
            .finish();
        format!("http://{address}/?{query}")
    }

    pub(super) fn matches(&self, given: &str) -> bool {
        Sha256::digest(given.trim())
            .as_slice()
            .ct_eq(Sha256::digest(self.0.expose_secret()).as_slice())
            .into()
    }

    /// A hash of `text` that changes with the token.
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

/// A bearer is checked without the store, so the metrics can be read while that is down.
pub async fn caller(admin: &Admin, headers: &HeaderMap) -> Result<Option<Caller>, store::Error> {
    let has_token = headers
        .get_all(header::AUTHORIZATION)
        .into_iter()
        .filter_map(|value| value.to_str().ok()?.split_once(' '))
        .any(|(scheme, given)| scheme.eq_ignore_ascii_case("bearer") && admin.token.matches(given));
    if has_token {
        return Ok(Some(Caller("the API")));
    }
    let is_signed_in = admin.is_signed_in(headers).await?;
    Ok(is_signed_in.then_some(Caller("the dashboard")))
}

pub async fn require_token(
    State(admin): State<Arc<Admin>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let Some(caller) = caller(&admin, request.headers()).await? else {
        let why = "send `Authorization: Bearer <token>`, or open the link that `ratchetd dashboard` prints";
        let refusal = (
            [(header::WWW_AUTHENTICATE, "Bearer")],
            Failure::new(StatusCode::UNAUTHORIZED, why),
        );
        return Ok(refusal.into_response());
    };
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

/// A cookie's `SameSite` would let a page on another port of this host through.
pub async fn refuse_other_sites(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let header = |name| {
        headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };
    let is_ours = match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin
            .split_once("://")
            .is_some_and(|(_, host)| Some(host) == header("host")),
        (None, None) => true,
    };
    if is_ours || request.method().is_safe() {
        return next.run(request).await;
    }
    Failure::new(
        StatusCode::FORBIDDEN,
        "a page on another site cannot do this",
    )
    .into_response()
}
