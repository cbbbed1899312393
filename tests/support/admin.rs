//! A client of a running daemon's `admin_listen`.

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::{World, http};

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
}

/// A body that is not JSON comes as a string.
pub async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    let (status, body) = (response.status().as_u16(), response.text().await.unwrap());
    (status, body.parse().unwrap_or(Value::String(body)))
}
