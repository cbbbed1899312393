//! A web server whose pages a test sets, and which keeps what is posted to it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::IntoResponse;

use super::eventually;

/// A status, one header and a body.
type Page = (u16, (&'static str, String), String);

#[derive(Clone)]
pub struct Site {
    pub host: String,
    pages: Arc<Mutex<HashMap<String, Page>>>,
    posted: Arc<Mutex<Vec<(HeaderMap, String)>>>,
}

impl Site {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Self {
            host: listener.local_addr().unwrap().to_string(),
            pages: Arc::default(),
            posted: Arc::default(),
        };
        let Self { pages, posted, .. } = site.clone();
        let serve = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            if method == Method::POST {
                posted.lock().unwrap().push((headers, body));
            }
            match pages.lock().unwrap().get(uri.path()).cloned() {
                Some((status, header, body)) => {
                    (StatusCode::from_u16(status).unwrap(), [header], body).into_response()
                }
                None => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            }
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
        site
    }

    /// Serves `body` at `path`, and returns its URL.
    pub fn set_page(&self, path: &str, kind: &str, body: impl ToString) -> String {
        self.put(
            path,
            (200, ("content-type", kind.to_owned()), body.to_string()),
        )
    }

    pub fn redirect(&self, path: &str, to: &str) -> String {
        self.put(path, (302, ("location", to.to_owned()), String::new()))
    }

    fn put(&self, path: &str, page: Page) -> String {
        self.pages.lock().unwrap().insert(path.to_owned(), page);
        format!("http://{}{path}", self.host)
    }

    pub async fn next_post(&self) -> (HeaderMap, String) {
        eventually("a post to the site", async || {
            self.posted.lock().unwrap().pop()
        })
        .await
    }
}
