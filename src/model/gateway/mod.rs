//! Lets an engine call one model during one attempt, without holding its key.
//!
//! The engine gets a token in place of the key. The gateway's owner is asked before each call, and is told of each
//! as it ends. Both go through one queue, so the owner knows what a call cost before it is asked about the next.
//! Nothing here survives a crash: the owner records the estimate that it is asked with.

mod call;
mod input;
mod policy;
mod rejection;
mod relay;
mod routes;

use std::sync::Arc;

use axum::Router;
use ratchetd_core::conversation::Usage;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Api, ModelSettings};
use ratchetd_core::run::EngineCall;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Models;
use super::endpoint::Endpoint;

/// Further calls wait. This bounds both the memory that an engine can take, and how far it can pass a budget.
const MAX_CALLS_IN_FLIGHT: usize = 8;
/// Every route is under this path, so that other services can share the address.
const PREFIX: &str = "/model";

/// Dropping it revokes the token and cuts the open calls. [`Gateway::close`] also returns what those cost.
pub struct Gateway {
    shared: Arc<Shared>,
    events: mpsc::UnboundedReceiver<Event>,
}

pub enum Event {
    Asked(Ask),
    /// Each call that was allowed ends exactly once.
    Ended(Box<Ended>),
}

/// A call that waits for the owner's decision. Dropping this refuses it.
pub struct Ask {
    /// The size and the cost of the call's input.
    pub estimate: Usage,
    decision: oneshot::Sender<Result<u64, String>>,
}

pub struct Ended {
    /// Its texts are as long as the engine and the model made them.
    pub call: EngineCall,
    /// Why the vendor or the gateway gave no reply. A full context is the engine's to deal with, and so is not a fault.
    pub fault: Option<Fault>,
}

/// What the routes and the calls share with the owner's handle.
struct Shared {
    model: ModelSettings,
    endpoint: Arc<Endpoint>,
    hosted_tools: Vec<String>,
    token: String,
    events: mpsc::UnboundedSender<Event>,
    slots: Arc<Semaphore>,
    calls: TaskTracker,
    closed: CancellationToken,
}

impl Models {
    /// Opens a gateway to `model`. `hosted_tools` names what the engine may use of the vendor's own features.
    pub fn gateway(
        &self,
        model: &ModelSettings,
        hosted_tools: &[String],
    ) -> Result<Gateway, Fault> {
        let mut random = [0; 24];
        getrandom::fill(&mut random)
            .map_err(|_| Fault::transient("the system gives no random numbers"))?;
        let (sender, events) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            model: model.clone(),
            endpoint: self.endpoint(model)?.clone(),
            hosted_tools: hosted_tools.to_vec(),
            token: format!("ratchetd-{}", hex::encode(random)),
            events: sender,
            slots: Arc::new(Semaphore::new(MAX_CALLS_IN_FLIGHT)),
            calls: TaskTracker::new(),
            closed: CancellationToken::new(),
        });
        Ok(Gateway { shared, events })
    }
}

impl Gateway {
    /// Returns the routes. They have no fallback, so they can be merged with others.
    pub fn router(&self) -> Router {
        routes::router(self.shared.clone())
    }

    /// Returns the variables by which the vendors' SDKs find the routes, when those are served at `origin`.
    pub fn variables(&self, origin: &str) -> Vec<(String, String)> {
        let vendor = variable_prefix(self.shared.model.api);
        vec![
            (format!("{vendor}_BASE_URL"), self.base_url(origin)),
            (format!("{vendor}_API_KEY"), self.token().to_owned()),
            ("MODEL".to_owned(), self.shared.model.name.clone()),
        ]
    }

    pub fn base_url(&self, origin: &str) -> String {
        let origin = origin.trim_end_matches('/');
        match self.shared.model.api {
            Api::OpenaiChat | Api::OpenaiResponses => format!("{origin}{PREFIX}/v1"),
            // Anthropic's SDKs add the version themselves.
            Api::Anthropic => format!("{origin}{PREFIX}"),
        }
    }

    pub fn token(&self) -> &str {
        &self.shared.token
    }

    /// Waits for the next event. No event is lost if the wait is dropped.
    pub async fn next_event(&mut self) -> Event {
        let event = self.events.recv().await;
        event.expect("the gateway itself holds a sender")
    }

    pub fn has_open_calls(&self) -> bool {
        !self.shared.calls.is_empty()
    }

    /// Revokes the token, cuts the open calls, and returns the endings that have not been read.
    pub async fn close(&mut self) -> Vec<Ended> {
        self.shared.closed.cancel();
        self.shared.calls.close();
        self.shared.calls.wait().await;
        let mut unread = Vec::new();
        while let Ok(event) = self.events.try_recv() {
            match event {
                Event::Asked(_) => {}
                Event::Ended(ended) => unread.push(*ended),
            }
        }
        unread
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.shared.closed.cancel();
    }
}

impl Ask {
    /// Lets the call be made. Its ending will have this `number`.
    pub fn allow(self, number: u64) {
        let _ = self.decision.send(Ok(number));
    }

    /// Gives the engine an error with this `reason`, of a kind that SDKs do not retry.
    pub fn refuse(self, reason: &str) {
        let _ = self.decision.send(Err(reason.to_owned()));
    }
}

fn variable_prefix(api: Api) -> &'static str {
    match api {
        Api::OpenaiChat | Api::OpenaiResponses => "OPENAI",
        Api::Anthropic => "ANTHROPIC",
    }
}
