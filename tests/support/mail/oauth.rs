//! A strict OAuth token endpoint, for the refresh token grant of RFC 6749, section 6.
//!
//! The mail servers take only the access token that it gave out last.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::support::{World, serve};

const CLIENT_ID: &str = "desk-client";
/// This and the refresh tokens have characters that a form must escape, as Google's and Microsoft's do.
const CLIENT_SECRET: &str = "client~secret+&=0123";

pub struct TokenEndpoint(Arc<Mutex<Grant>>);

#[derive(Default)]
pub struct Grant {
    /// The only refresh token that works.
    pub refresh_token: String,
    /// Whether each refresh replaces the refresh token, as Microsoft's does. Google's sends none.
    pub rotates: bool,
    pub expires_in: u32,
    pub is_down: bool,
    /// How many access tokens have been given out.
    pub issued: usize,
    accepted_file: PathBuf,
}

impl TokenEndpoint {
    pub(super) async fn start_for(world: &mut World, accepted_file: PathBuf) -> Self {
        let grant = Arc::new(Mutex::new(Grant {
            refresh_token: "1//refresh+0".to_owned(),
            expires_in: 3599,
            accepted_file,
            ..Grant::default()
        }));
        world.write("refresh.token", &grant.lock().unwrap().refresh_token);
        let state = grant.clone();
        let answer = async move |headers: HeaderMap, body: String| {
            let (status, answer) = state.lock().unwrap().answer(&headers, &body);
            (status, Json(answer))
        };
        let address = serve(axum::Router::new().route("/token", axum::routing::post(answer))).await;
        world.configure(&format!(
            "[mailboxes.desk.oauth]\ntoken_url = 'http://{address}/token'\nclient_id = '{CLIENT_ID}'\n\
             client_secret = '{CLIENT_SECRET}'\nrefresh_token = {{ file = 'refresh.token' }}"
        ));
        Self(grant)
    }

    pub fn grant(&self) -> MutexGuard<'_, Grant> {
        self.0.lock().unwrap()
    }
}

impl Grant {
    fn answer(&mut self, headers: &HeaderMap, body: &str) -> (StatusCode, Value) {
        if self.is_down {
            return (StatusCode::SERVICE_UNAVAILABLE, json!({}));
        }
        let pairs = url::form_urlencoded::parse(body.as_bytes());
        let form: BTreeMap<_, _> = pairs.into_owned().collect();
        let field = |name: &str| form.get(name).map_or("", String::as_str);
        let refuse = |error: &str, description: &str| {
            let answer = json!({ "error": error, "error_description": description });
            (StatusCode::BAD_REQUEST, answer)
        };
        let is_form = headers["content-type"] == "application/x-www-form-urlencoded";
        let repeats_a_field = form.len() != pairs.count();
        if !is_form || repeats_a_field || headers.contains_key("authorization") {
            return refuse("invalid_request", "The request is malformed.");
        }
        if (field("client_id"), field("client_secret")) != (CLIENT_ID, CLIENT_SECRET) {
            return refuse("invalid_client", "The client is unknown.");
        }
        if field("grant_type") != "refresh_token" {
            return refuse("unsupported_grant_type", "Only a refresh is offered.");
        }
        if field("refresh_token") != self.refresh_token {
            let description = format!("{} has been revoked.", field("refresh_token"));
            return refuse("invalid_grant", &description);
        }

        self.issued += 1;
        let token = format!("access-token-{}", self.issued);
        std::fs::write(&self.accepted_file, &token).unwrap();
        let mut answer =
            json!({ "access_token": token, "token_type": "Bearer", "expires_in": self.expires_in });
        if self.rotates {
            self.refresh_token = format!("1//refresh+{}", self.issued);
            answer["refresh_token"] = json!(self.refresh_token);
        }
        (StatusCode::OK, answer)
    }
}
