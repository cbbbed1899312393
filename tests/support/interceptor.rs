//! A layer in front of a forge, real or fake, which lists the daemon's requests and can make one of them go wrong.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;

use super::{Fault, wait_until};

#[derive(Clone, Default)]
pub struct Interceptor(Arc<Mutex<Traffic>>);

#[derive(Default)]
struct Traffic {
    calls: Vec<String>,
    planned: Vec<PlannedFault>,
    /// How many planned faults have not yet had their effect.
    pending: usize,
}

struct PlannedFault {
    method: String,
    path_part: String,
    fault: Fault,
}

impl Interceptor {
    pub(super) fn wrap(&self, routes: Router) -> Router {
        routes.layer(from_fn_with_state(self.clone(), Self::intercept))
    }

    /// Each request so far, as `METHOD /path?query`.
    pub fn calls(&self) -> Vec<String> {
        self.0.lock().unwrap().calls.clone()
    }

    /// Has the next request with this method, and with `path_part` in its path, meet `fault`.
    pub fn fail_next(&self, method: &str, path_part: &str, fault: Fault) {
        let mut traffic = self.0.lock().unwrap();
        traffic.pending += 1;
        traffic.planned.push(PlannedFault {
            method: method.to_owned(),
            path_part: path_part.to_owned(),
            fault,
        });
    }

    /// Waits until every planned fault has met its request, and the forge has applied those that it should.
    pub async fn until_faults_met(&self) {
        wait_until("the request that should fail", async || {
            self.0.lock().unwrap().pending == 0
        })
        .await;
    }

    async fn intercept(State(this): State<Self>, request: Request, forge: Next) -> Response {
        let Some(fault) = this.note(&request) else {
            return forge.run(request).await;
        };
        if fault.applies_request() {
            forge.run(request).await;
            this.0.lock().unwrap().pending -= 1;
            return fault.respond().await;
        }
        this.0.lock().unwrap().pending -= 1;
        match Fault::after_delay(Some(fault)).await {
            Some(fault) => fault.respond().await,
            None => forge.run(request).await,
        }
    }

    /// Lists `request`, and returns the fault that was planned for it.
    fn note(&self, request: &Request) -> Option<Fault> {
        let method = request.method().as_str();
        let uri = request.uri();
        let mut traffic = self.0.lock().unwrap();
        traffic.calls.push(format!("{method} {uri}"));
        let is_for_this =
            |plan: &PlannedFault| plan.method == method && uri.path().contains(&plan.path_part);
        let index = traffic.planned.iter().position(is_for_this)?;
        Some(traffic.planned.remove(index).fault)
    }
}
