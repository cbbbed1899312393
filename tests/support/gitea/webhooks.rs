//! The relay that Gitea sends its webhooks to. It passes them on unchanged to the daemon, whose port changes at each start.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use serde_json::Value;
use tokio::net::TcpListener;

use crate::support::{eventually, http};

const ROUTE: &str = "/hooks/gitea";

pub struct Relay {
    /// The address that the repository's webhook has.
    pub url: String,
    daemon_url: Mutex<Option<String>>,
    deliveries: Mutex<Vec<Delivery>>,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The daemon's answer, or 502 if no daemon was there.
    pub status: u16,
}

impl Delivery {
    /// The finer of Gitea's two names for the event, such as `pull_request_comment`.
    pub fn event_type(&self) -> &str {
        self.headers["x-gitea-event-type"].to_str().unwrap()
    }

    pub fn payload(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

impl Relay {
    pub(super) async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Arc::new(Self {
            url: format!("http://{}{ROUTE}", listener.local_addr().unwrap()),
            daemon_url: Mutex::default(),
            deliveries: Mutex::default(),
        });
        let routes = Router::new()
            .route(ROUTE, post(Self::receive))
            .with_state(relay.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        relay
    }

    /// `World::start` and `World::stop` call this. With `None`, deliveries are lost.
    pub fn deliver_to(&self, daemon_url: Option<&str>) {
        *self.daemon_url.lock().unwrap() = daemon_url.map(str::to_owned);
    }

    /// Every delivery that has had its answer, oldest first.
    pub fn deliveries(&self) -> Vec<Delivery> {
        self.deliveries.lock().unwrap().clone()
    }

    /// Waits until a delivery that `is_wanted` has had its answer. Gitea sends each a moment after its event.
    pub async fn until_delivered(&self, is_wanted: impl Fn(&Delivery) -> bool) -> Delivery {
        eventually("a webhook", async || {
            self.deliveries().into_iter().find(&is_wanted)
        })
        .await
    }

    /// Sends `delivery` to the daemon, and returns the status of the response.
    pub async fn redeliver(&self, delivery: &Delivery) -> u16 {
        self.forward(&delivery.headers, &delivery.body)
            .await
            .as_u16()
    }

    async fn receive(State(this): State<Arc<Self>>, headers: HeaderMap, body: Bytes) -> StatusCode {
        let status = this.forward(&headers, &body).await;
        this.deliveries.lock().unwrap().push(Delivery {
            headers,
            body,
            status: status.as_u16(),
        });
        status
    }

    async fn forward(&self, headers: &HeaderMap, body: &Bytes) -> StatusCode {
        let Some(daemon_url) = self.daemon_url.lock().unwrap().clone() else {
            return StatusCode::BAD_GATEWAY;
        };
        let request = http().post(format!("{daemon_url}{ROUTE}"));
        let request = request.headers(headers.clone()).body(body.clone());
        let response = request.send().await;
        response.map_or(StatusCode::BAD_GATEWAY, |response| response.status())
    }
}
