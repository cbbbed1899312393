//! An on-call service: it receives the daemon's signed alerts, and the pings of a dead man's switch.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::{World, eventually, serve, sign, text, wait_until};

const KEY: &str = "the key";

#[derive(Clone, Default)]
pub struct Pager(Arc<Mutex<PagerState>>);

#[derive(Default)]
pub struct PagerState {
    pub alerts: Vec<Value>,
    pub pings: usize,
    /// While this is set, each alert gets 503.
    pub is_down: bool,
    refusals: usize,
}

impl Pager {
    /// Starts one, points `world` at it, and makes the watchdog quick. `watchdog` has more keys for that table.
    pub async fn start_for(world: &mut World, watchdog: &str) -> Self {
        let pager = Self::default();
        let routes = Router::new()
            .route("/alerts", post(Self::receive_alert))
            .route("/ping", get(Self::receive_ping))
            .with_state(pager.clone());
        let url = format!("http://{}", serve(routes).await);
        let secret = STANDARD.encode(KEY);
        world.configure(&format!(
            "[alerts]
            webhook_url = '{url}/alerts'
            webhook_secret = 'whsec_{secret}'
            ping_url = '{url}/ping'
            [watchdog]
            interval = '100ms'
            {watchdog}"
        ));
        pager
    }

    pub fn state(&self) -> MutexGuard<'_, PagerState> {
        self.0.lock().unwrap()
    }

    /// The texts of the notices of this type whose incident's key starts with `incident`.
    pub fn notices(&self, kind: &str, incident: &str) -> Vec<String> {
        self.state()
            .alerts
            .iter()
            .filter(|alert| alert["type"] == kind && text(&alert["incident"]).starts_with(incident))
            .map(|alert| text(&alert["text"]))
            .collect()
    }

    /// Waits until there is such a notice, and returns the newest.
    pub async fn until_notified(&self, kind: &str, incident: &str) -> String {
        let what = format!("{kind} {incident}");
        eventually(&what, async || self.notices(kind, incident).pop()).await
    }

    pub async fn until_refused(&self, times: usize) {
        wait_until("a refused alert", async || self.state().refusals >= times).await;
    }

    /// Waits until the watchdog has made a few more rounds.
    pub async fn until_more_pings(&self) {
        let so_far = self.state().pings;
        wait_until("pings", async || self.state().pings > so_far + 4).await;
    }

    async fn receive_ping(State(this): State<Self>) {
        this.state().pings += 1;
    }

    async fn receive_alert(
        State(this): State<Self>,
        headers: HeaderMap,
        body: String,
    ) -> StatusCode {
        let header = |name: &str| headers[name].to_str().unwrap();
        let signed = format!(
            "{}.{}.{body}",
            header("webhook-id"),
            header("webhook-timestamp")
        );
        let signature = hex::decode(sign(KEY, &[signed.as_bytes()])).unwrap();
        assert_eq!(
            header("webhook-signature"),
            format!("v1,{}", STANDARD.encode(signature))
        );

        let mut state = this.state();
        if state.is_down {
            state.refusals += 1;
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        let alert: Value = body.parse().unwrap();
        // No test may depend on how full the machine's disk is.
        if !text(&alert["incident"]).starts_with("disk/") {
            state.alerts.push(alert);
        }
        StatusCode::OK
    }
}
