//! A client of a running daemon's `admin_listen`.

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::{World, http, text};

pub struct Admin {
    pub url: String,
    pub token: String,
    http: reqwest::Client,
}

impl Admin {
    /// Starts `world`'s daemon, with a dashboard.
    pub async fn start(world: &mut World) -> Self {
        world.configure("admin_listen = '127.0.0.1:0'");
        world.start().await;
        let link = world.cli(&["dashboard"]).await;
        let (url, token) = link
            .stdout
            .trim()
            .split_once("/?token=")
            .unwrap_or_else(|| panic!("{link:?}"));
        Self {
            url: url.to_owned(),
            token: token.to_owned(),
            http: http(),
        }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.token)
    }

    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = answer(self.request(Method::GET, path)).await;
        assert_eq!(status, 200, "{body}");
        body
    }

    pub async fn post(&self, path: &str) -> (u16, Value) {
        answer(self.request(Method::POST, path)).await
    }

    /// Posts two actions on `target` at the same instant, and returns the one that succeeded. The other must not.
    pub async fn race<'a>(&self, target: &str, actions: [&'a str; 2]) -> &'a str {
        let [first, second] = actions.map(|action| format!("{target}/{action}"));
        match tokio::join!(self.post(&first), self.post(&second)) {
            ((200, _), (400 | 404, _)) => actions[0],
            ((400 | 404, _), (200, _)) => actions[1],
            answers => panic!("not exactly one of {actions:?} succeeded: {answers:?}"),
        }
    }

    /// The audit log, newest first.
    pub async fn audit(&self) -> Vec<Value> {
        let log = self.get("/api/audit").await;
        log["entries"].as_array().unwrap().clone()
    }

    /// The logged outcomes of one kind of action, sorted by name.
    pub async fn outcomes(&self, action: &str) -> Vec<String> {
        let mut entries = self.audit().await;
        entries.retain(|entry| entry["action"] == action);
        let mut outcomes = Vec::from_iter(entries.iter().map(|entry| text(&entry["outcome"])));
        outcomes.sort();
        outcomes
    }

    /// Follows the sign-in link, and returns the cookie as a browser would send it.
    pub async fn sign_in(&self) -> String {
        let request = browser().get(format!("{}/", self.url));
        let response = request
            .query(&[("token", &self.token)])
            .send()
            .await
            .unwrap();
        let cookie = response.headers()["set-cookie"].to_str().unwrap();
        cookie.split(';').next().unwrap().to_owned()
    }
}

/// A client that sends no token, and follows no redirect.
pub fn browser() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap()
}

/// A body that is not JSON comes as a string.
pub async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    let body = response.text().await.unwrap();
    (status, body.parse().unwrap_or(Value::String(body)))
}
