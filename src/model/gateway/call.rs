//! Makes one call for an engine. However that ends, the owner is told what the vendor will charge for.

use std::sync::Arc;
use std::time::Instant;

use axum::http::HeaderMap;
use axum::response::Response;
use ratchetd_core::conversation::{Reply, ToolCall, Usage};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Api, ModelSettings};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::EngineCall;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;

use super::rejection::Rejection;
use super::relay::{self, Relay};
use super::{Ask, Ended, Event, Shared, input};
use crate::model::dialect::Quirk;
use crate::model::endpoint::{Hosting, Target};
use crate::model::error::{Error, Failure, Refusal};
use crate::model::exchange::{self, Download};
use crate::model::{meter, wire};
use crate::net::json::some_text;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Reply,
    /// OpenAI shortens a conversation, and charges for that as for a reply.
    Compact,
    /// This is free, so the owner hears nothing of it.
    CountTokens,
}

pub struct Call {
    shared: Arc<Shared>,
    /// The gateway's model, with the API that the engine chose.
    model: ModelSettings,
    operation: Operation,
    headers: HeaderMap,
    body: Value,
    /// Why the gateway will not send it. Such a call is reported like any that fails, so that the run shows the cause.
    rejection: Option<Rejection>,
    download: Download,
    /// It masks the keys that the request was sent with.
    keys: Redactor,
}

/// How the download of a response ended.
enum Outcome {
    Received,
    Failed(Fault),
    /// The engine went away, or the gateway was closed.
    Cut,
    /// Nothing was sent.
    Rejected(Rejection),
}

impl Call {
    pub fn new(
        shared: Arc<Shared>,
        api: Api,
        operation: Operation,
        headers: HeaderMap,
        body: Value,
        rejection: Option<Rejection>,
    ) -> Self {
        let mut model = shared.model.clone();
        model.api = api;
        Self {
            shared,
            model,
            operation,
            headers,
            body,
            rejection,
            download: Download::default(),
            keys: Redactor::default(),
        }
    }

    /// The call has a task of its own, because the server drops a handler whose client has gone.
    pub async fn start(self, slot: OwnedSemaphorePermit) -> Result<Response, Rejection> {
        let (relay, outlet) = relay::channel();
        let cut = self.shared.closed.child_token();
        let slot = Arc::new(slot);
        let guard = (cut.clone().drop_guard(), slot.clone());
        self.shared.calls.clone().spawn(async move {
            self.run(relay, cut).await;
            drop(slot);
        });
        outlet.response(guard).await
    }

    async fn run(mut self, mut relay: Relay, cut: CancellationToken) {
        let number = match self.operation {
            Operation::CountTokens => None,
            Operation::Reply | Operation::Compact => match self.ask().await {
                Ok(number) => Some(number),
                Err(rejection) => return relay.reject(self.model.api, rejection),
            },
        };
        let began = Instant::now();
        let outcome = match self.rejection.take() {
            Some(rejection) => Outcome::Rejected(rejection),
            None => match cut.run_until_cancelled(self.perform(&mut relay)).await {
                Some(Ok(())) => Outcome::Received,
                Some(Err(fault)) => Outcome::Failed(fault.redacted(&self.keys)),
                None => Outcome::Cut,
            },
        };
        let mut ended = self.settle(&outcome);
        let is_error = ended.call.error.is_some();
        if let Some(number) = number {
            ended.call.number = number;
            ended.call.took_ms = began.elapsed().as_millis() as u64;
            let _ = self.shared.events.send(Event::Ended(Box::new(ended)));
        }
        match outcome {
            Outcome::Failed(fault) if is_error => {
                relay.reject(self.model.api, Rejection::of(&fault));
            }
            Outcome::Rejected(rejection) => relay.reject(self.model.api, rejection),
            Outcome::Cut => relay.reject(self.model.api, Rejection::closed()),
            // A connection that breaks after the last event has lost nothing.
            Outcome::Received | Outcome::Failed(_) => {
                relay.finish(&self.download.response, &self.keys, is_error);
            }
        }
    }

    /// Returns the number that the owner gave the call.
    async fn ask(&self) -> Result<u64, Rejection> {
        let (decision, decided) = oneshot::channel();
        let estimate = self.complete(Usage::default(), 0);
        let ask = Ask { estimate, decision };
        let _ = self.shared.events.send(Event::Asked(ask));
        // A call that was allowed just before the gateway closed must still be reported.
        tokio::select! {
            biased;
            decided = decided => decided.map_err(|_| Rejection::closed())?.map_err(Rejection::invalid),
            () = self.shared.closed.cancelled() => Err(Rejection::closed()),
        }
    }

    /// Sends the request again only for what the engine cannot fix: a key that has expired, or a field of ours.
    async fn perform(&mut self, relay: &mut Relay) -> Result<(), Fault> {
        let endpoint = self.shared.endpoint.clone();
        let is_streamed = self.body["stream"] == true;
        let needs_option = is_streamed && self.model.api == Api::OpenaiChat;
        let mut dialect = endpoint.dialect(&self.model);
        let mut has_renewed_keys = false;
        loop {
            let keys = endpoint.keys().await?;
            self.keys = keys.redactor();
            let asks_for_usage = needs_option && !dialect.has(Quirk::NoStreamOptions);
            let target = Target {
                model: &self.model,
                is_streamed,
                subpath: match self.operation {
                    Operation::Reply => None,
                    Operation::Compact => Some("compact"),
                    Operation::CountTokens => Some("count_tokens"),
                },
            };
            let post = endpoint.post(&target, self.headers.clone(), &keys)?;
            let post = post.json(&self.body_to_send(needs_option, asks_for_usage));

            self.download = Download::default();
            let mut incoming = self.download.begin(&self.model, post).await?;
            relay.begin(&self.download.response, &self.keys);
            while self.download.more(&self.model, &mut incoming).await? {
                if relay.advance(&self.download.response) {
                    break;
                }
            }

            let response = &self.download.response;
            if response.status.is_success() {
                endpoint.remember(&self.model, &dialect);
                return Ok(());
            }
            if response.status.is_redirection() {
                return Err(Fault::permanent(
                    format!("the model {} answered with a redirect", self.model.name),
                    format!("Check base_url under [models.{}].", self.model.alias),
                ));
            }
            let refusal = Refusal::read(&response.json(), response);
            if refusal.is_about_key() && !has_renewed_keys && endpoint.renew(&keys).await? {
                has_renewed_keys = true;
            } else if asks_for_usage && is_about_usage_option(&refusal) {
                dialect = dialect.with(Quirk::NoStreamOptions);
            } else {
                return Ok(());
            }
        }
    }

    fn body_to_send(&self, needs_option: bool, asks_for_usage: bool) -> Value {
        let mut body = self.body.clone();
        // These may hold a provider's rules on privacy, so they win over the engine's. Only it knows how it reads.
        for (name, extra) in &self.model.extra {
            if name != "stream" && name != "stream_options" {
                wire::set_extra(&mut body[name], extra);
            }
        }
        body["model"] = self.model.name.as_str().into();
        if needs_option {
            body["stream_options"] = asks_for_usage
                .then(|| json!({ "include_usage": true }))
                .into();
        }
        let hosting = self.shared.endpoint.hosting(self.model.api);
        hosting.adjust(&mut body);
        if hosting == Hosting::Bedrock {
            let lists = self.headers.get_all("anthropic-beta").iter();
            let lists = lists.filter_map(|list| list.to_str().ok());
            let betas: Vec<_> = lists
                .flat_map(|list| list.split(','))
                .map(str::trim)
                .collect();
            body["anthropic_beta"] = (!betas.is_empty()).then_some(betas).into();
        }
        if let Some(fields) = body.as_object_mut() {
            // The engine's own nulls stay. The others mark what was taken out here.
            let is_engines_null = |name: &str| self.body.get(name).is_some_and(Value::is_null);
            fields.retain(|name, value| !value.is_null() || is_engines_null(name));
        }
        body
    }

    /// Reads as much of the response as has come.
    fn settle(&self, outcome: &Outcome) -> Ended {
        let mut call = EngineCall {
            model: self.model.alias.clone(),
            input: input::new_messages(self.model.api, &self.body),
            ..EngineCall::default()
        };
        let failure = match exchange::read_reply(&self.model, &self.download.response) {
            Ok(reply) => {
                let written_bytes = reply.raw.iter().map(|item| item.get().len()).sum();
                call.usage = self.complete(reply.usage, written_bytes);
                call.calls = all_calls(&reply);
                call.text = reply.text;
                return Ended { call, fault: None };
            }
            Err(failure) => failure,
        };
        let (usage, written_bytes) = self.download.used_so_far(self.model.api);
        let has_output = usage.tokens() > 0 || written_bytes > 0;
        let was_interrupted = !matches!(outcome, Outcome::Received) && self.download.is_owed;
        if has_output || was_interrupted {
            call.usage = self.complete(usage, written_bytes);
        }
        let error = match outcome {
            Outcome::Received => self.explain(failure),
            Outcome::Failed(fault) => fault.clone().into(),
            Outcome::Rejected(rejection) => rejection.as_fault().into(),
            Outcome::Cut => {
                call.error = Some("the call was cut off before its reply had ended".to_owned());
                return Ended { call, fault: None };
            }
        };
        call.error = Some(error.to_string());
        let fault = match error {
            Error::ContextFull { .. } => None,
            Error::Fault(fault) => Some(fault),
        };
        Ended { call, fault }
    }

    /// The keys are masked first, because an excerpt could end in the middle of one.
    fn explain(&self, failure: Failure) -> Error {
        let mut response = self.download.response.clone();
        response.body = relay::masked(&response.body, &self.keys);
        match failure {
            Failure::Reported(mut body) => {
                self.keys.redact_json(&mut body);
                Refusal::read(&body, &response).classify(&self.model)
            }
            Failure::Malformed(what) => exchange::malformed(&self.model, what, &response).into(),
            Failure::BrokenOff(reason) => exchange::broken_off(&self.model, &reason).into(),
        }
    }

    fn complete(&self, usage: Usage, written_bytes: usize) -> Usage {
        let read_bytes = || meter::request_bytes(&self.body);
        meter::complete_by_size(usage, &self.model, read_bytes, written_bytes)
    }
}

fn is_about_usage_option(refusal: &Refusal) -> bool {
    refusal.may_be_about_form() && Quirk::NoStreamOptions.is_shown_by(refusal.words())
}

/// Adds the Responses API's other kinds of call, which the built-in agent never asks for.
fn all_calls(reply: &Reply) -> Vec<ToolCall> {
    let mut calls = reply.calls.clone();
    for item in wire::stored_items(reply).map(Value::Object) {
        let kind = wire::text(&item["type"]).strip_suffix("_call");
        let Some(kind) = kind.filter(|kind| *kind != "function") else {
            continue;
        };
        let mut places = ["input", "action", "operation", "arguments"].into_iter();
        let arguments = places.find_map(|place| item.get(place));
        calls.push(ToolCall {
            id: some_text(&item["call_id"]),
            name: item["name"].as_str().unwrap_or(kind).to_owned(),
            arguments: match arguments {
                Some(Value::String(written)) => written.clone(),
                Some(object) => object.to_string(),
                None => String::new(),
            },
        });
    }
    calls
}
