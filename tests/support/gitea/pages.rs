//! What people can do only on Gitea's web pages, because its API has no call for it.

use std::collections::BTreeMap;

use reqwest::header::{CONTENT_TYPE, COOKIE, SET_COOKIE};
use reqwest::{RequestBuilder, StatusCode};

use super::Gitea;
use super::server::PASSWORD;
use crate::support::http_without_redirects;

impl Gitea {
    /// Presses "Resolve conversation" on a line comment of `acme/docs`.
    pub async fn resolve(&self, who: &str, comment: u64) {
        let site = &self.server.url;
        let mut browser = Browser::default();
        let sign_in = format!("user_name={who}&password={PASSWORD}");
        browser
            .submit(&format!("{site}/user/login"), &sign_in)
            .await;
        // A page gives the signed-in session the token that its forms need.
        let page = http_without_redirects().get(format!("{site}/user/settings"));
        assert_eq!(browser.send(page).await, StatusCode::OK);
        let url = format!("{site}/acme/docs/issues/resolve_conversation");
        let form = format!("origin=timeline&action=Resolve&comment_id={comment}");
        assert_eq!(browser.submit(&url, &form).await, StatusCode::OK);
    }
}

#[derive(Default)]
struct Browser {
    cookies: BTreeMap<String, String>,
}

impl Browser {
    async fn submit(&mut self, url: &str, form: &str) -> StatusCode {
        let token = self.cookies.get("_csrf").cloned().unwrap_or_default();
        let request = http_without_redirects()
            .post(url)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(format!("{form}&_csrf={token}"));
        self.send(request).await
    }

    async fn send(&mut self, request: RequestBuilder) -> StatusCode {
        let cookies = self.cookies.iter();
        let cookies = Vec::from_iter(cookies.map(|(name, value)| format!("{name}={value}")));
        let request = request.header(COOKIE, cookies.join("; "));
        let response = request.send().await.unwrap();
        for header in response.headers().get_all(SET_COOKIE) {
            let cookie = header.to_str().unwrap().split(';').next().unwrap();
            let (name, value) = cookie.split_once('=').unwrap();
            self.cookies.insert(name.to_owned(), value.to_owned());
        }
        response.status()
    }
}
