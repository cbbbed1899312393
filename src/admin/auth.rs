//! One token guards everything. A program sends it as a bearer, and a browser trades it for a cookie.

use std::io::Write;
use std::sync::Arc;

use anyhow::Context;
use axum::extract::{RawQuery, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::failure::Failure;
use super::{Admin, asset};
use crate::config::{Secret, Settings};

pub struct Token(SecretString);

/// Who a request is from, for the audit log.
#[derive(Clone, Copy)]
pub struct Caller(pub &'static str);

impl Token {
    /// The configured one, or else the one in `data_dir`, which is made if it is not there.
    pub fn of(settings: &Settings) -> anyhow::Result<Self> {
        let path = settings.data_dir.join("admin.token");
        if settings.admin_token.is_none() && !path.exists() {
            let mut random = [0; 32];
            getrandom::fill(&mut random)
                .ok()
                .context("the system gives no random numbers")?;
            let mut file = tempfile::NamedTempFile::new_in(&settings.data_dir)?;
            writeln!(file, "{}", hex::encode(random))?;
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

    /// Its name differs with the token, because browsers share cookies between the ports of one host.
    fn cookie(&self) -> String {
        let [name, value] = ["name", "session"]
            .map(|part| hex::encode(Sha256::digest(format!("{part}:{}", self.0.expose_secret()))));
        format!("ratchetd-{}={value}", &name[..8])
    }

    fn caller(&self, headers: &HeaderMap) -> Option<Caller> {
        let all = |name| {
            headers
                .get_all(name)
                .into_iter()
                .filter_map(|value| value.to_str().ok())
        };
        let mut bearers = all(header::AUTHORIZATION).filter_map(|value| value.split_once(' '));
        if bearers.any(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer") && is_same(given.trim(), self.0.expose_secret())
        }) {
            return Some(Caller("the API"));
        }
        let mut cookies = all(header::COOKIE).flat_map(|line| line.split(';'));
        cookies
            .any(|given| is_same(given.trim(), &self.cookie()))
            .then_some(Caller("the dashboard"))
    }

    /// `form` is a query or a form's body.
    fn trade(&self, form: &str) -> Response {
        let mut fields = url::form_urlencoded::parse(form.as_bytes());
        if !fields
            .any(|(name, given)| name == "token" && is_same(given.trim(), self.0.expose_secret()))
        {
            return Redirect::to("/#wrong").into_response();
        }
        let cookie = format!(
            "{}; HttpOnly; SameSite=Lax; Path=/; Max-Age=2592000",
            self.cookie()
        );
        ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()
    }
}

fn is_same(given: &str, known: &str) -> bool {
    Sha256::digest(given)
        .as_slice()
        .ct_eq(Sha256::digest(known).as_slice())
        .into()
}

pub async fn require_token(
    State(admin): State<Arc<Admin>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(caller) = admin.token.caller(request.headers()) else {
        let why = "send `Authorization: Bearer <token>`, or open the link that `ratchetd dashboard` prints";
        return (
            [(header::WWW_AUTHENTICATE, "Bearer")],
            Failure::new(StatusCode::UNAUTHORIZED, why),
        )
            .into_response();
    };
    request.extensions_mut().insert(caller);
    next.run(request).await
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

pub async fn front_page(
    State(admin): State<Arc<Admin>>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    match (
        query.filter(|query| query.contains("token=")),
        admin.token.caller(&headers),
    ) {
        (Some(query), _) => admin.token.trade(&query),
        (None, Some(_)) => asset("index.html"),
        (None, None) => (StatusCode::UNAUTHORIZED, asset("sign-in.html")).into_response(),
    }
}

pub async fn sign_in(State(admin): State<Arc<Admin>>, form: String) -> Response {
    admin.token.trade(&form)
}

pub async fn sign_out(State(admin): State<Arc<Admin>>) -> Response {
    let name = admin
        .token
        .cookie()
        .split('=')
        .next()
        .unwrap_or_default()
        .to_owned();
    (
        [(header::SET_COOKIE, format!("{name}=; Path=/; Max-Age=0"))],
        Redirect::to("/"),
    )
        .into_response()
}
