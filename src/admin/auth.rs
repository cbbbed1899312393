//! Decides who is calling, and what they may do. A program sends a bearer token, and a browser trades one for a session.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Admin;
use super::error::ApiError;
use super::tokens::{Token, Tokens};
use crate::store;

/// Who a request is from, as the audit log and decisions name them.
#[derive(Clone)]
pub struct Caller(pub String);

/// The token behind a request, and how it was presented.
pub struct Access<'a> {
    token: &'a Token,
    /// "API" or "dashboard".
    through: &'static str,
}

impl Access<'_> {
    /// The way in is part of the name, so that a token is never taken for the user of a command.
    fn caller(&self) -> Caller {
        let through = self.through;
        Caller(match &self.token.name {
            Some(name) => format!("{name} ({through})"),
            None => format!("the {through}"),
        })
    }

    /// Tells the client who it is and what it may do, so that a page can leave out what would be refused.
    fn describe_in(&self, headers: &mut HeaderMap) {
        let rights = if self.token.is_read_only {
            "read-only"
        } else {
            "full"
        };
        headers.insert("ratchetd-access", HeaderValue::from_static(rights));
        if let Some(name) = &self.token.name
            && let Ok(name) = HeaderValue::from_str(name)
        {
            headers.insert("ratchetd-token-name", name);
        }
    }
}

/// Returns `None` if the request has neither a token nor a session.
///
/// A bearer token is checked without the store, so the metrics can be read while that is down.
pub async fn access<'a>(
    admin: &'a Admin,
    headers: &HeaderMap,
) -> Result<Option<Access<'a>>, store::Error> {
    if let Some(token) = bearer_token(&admin.tokens, headers) {
        let through = "API";
        return Ok(Some(Access { token, through }));
    }
    let through = "dashboard";
    let token = admin.token_of_session(headers).await?;
    Ok(token.map(|token| Access { token, through }))
}

fn bearer_token<'a>(tokens: &'a Tokens, headers: &HeaderMap) -> Option<&'a Token> {
    for value in headers.get_all(header::AUTHORIZATION) {
        if let Ok(value) = value.to_str()
            && let Some((scheme, given)) = value.split_once(' ')
            && scheme.eq_ignore_ascii_case("bearer")
            && let Some(token) = tokens.find(given)
        {
            return Some(token);
        }
    }
    None
}

/// Lets a request through if it has a token with the right to make it.
///
/// A read-only token is judged by the request's method and not by its route, so a new route needs no check of its own.
/// For that reason, a handler of `GET` must never act for its caller.
pub async fn require_token(
    State(admin): State<Arc<Admin>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let Some(access) = access(&admin, request.headers()).await? else {
        let message = "send `Authorization: Bearer <token>`, or open the link that `ratchetd dashboard` prints";
        let refusal = (
            [(header::WWW_AUTHENTICATE, "Bearer")],
            ApiError::new(StatusCode::UNAUTHORIZED, message),
        );
        return Ok(refusal.into_response());
    };
    let mut response = if access.token.is_read_only && !request.method().is_safe() {
        let message = "this token is read-only, so nothing was done; use one without `read_only`";
        ApiError::new(StatusCode::FORBIDDEN, message).into_response()
    } else {
        request.extensions_mut().insert(access.caller());
        next.run(request).await
    };
    access.describe_in(response.headers_mut());
    Ok(response)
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
