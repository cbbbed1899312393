//! HTTP clients and servers on the loopback interface, and the signatures of webhooks.

use std::net::SocketAddr;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;

/// A client that ignores the machine's proxy, and does not spend time loading certificates.
pub fn http() -> reqwest::Client {
    client_builder().build().unwrap()
}

/// As [`http`], for a caller that must see a redirect itself.
pub fn http_without_redirects() -> reqwest::Client {
    let policy = reqwest::redirect::Policy::none();
    client_builder().redirect(policy).build().unwrap()
}

fn client_builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_certs_only([])
}

/// Serves `routes` on a free port until the test ends.
pub async fn serve(routes: axum::Router) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    address
}

/// An address that was free a moment ago, for a program that must be told its port.
pub fn free_address() -> SocketAddr {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap()
}

/// The HMAC-SHA256 of `parts` joined together, in hexadecimal.
pub fn sign(secret: &str, parts: &[&[u8]]) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    mac.update(&parts.concat());
    hex::encode(mac.finalize().into_bytes())
}

/// `payload` as the form that Slack and GitHub can send in place of JSON.
pub fn as_form(payload: &Value) -> String {
    url::form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", &payload.to_string())
        .finish()
}
