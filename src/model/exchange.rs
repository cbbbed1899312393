//! Sends one request and reads its response. However that ends, what the vendor will charge for is counted.

use ratchetd_core::conversation::{Reply, Usage};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Api, ModelSettings};
use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::error::{Failure, Refusal, check_for_error};
use super::events::{self, Stream};
use super::meter::{self, Meter};
use super::request::Request;
use super::{anthropic, chat, responses, wire};
use crate::net::{self, Response};

const MAX_RESPONSE_BYTES: usize = 64 << 20;

pub struct Exchange<'a> {
    request: &'a Request<'a>,
    meter: &'a Meter,
    /// The response, as far as it has come.
    response: Response,
    /// Whether the call must go on the meter if the exchange ends now, as it does when a run is cancelled.
    is_owed: bool,
}

impl<'a> Exchange<'a> {
    pub fn new(request: &'a Request<'a>, meter: &'a Meter) -> Self {
        Self {
            request,
            meter,
            response: Response {
                status: reqwest::StatusCode::OK,
                headers: Default::default(),
                body: Vec::new(),
            },
            is_owed: true,
        }
    }

    /// The inner error is the server's own word. The outer one means that it gave neither that nor a reply.
    pub async fn perform(mut self, http: RequestBuilder) -> Result<Result<Reply, Refusal>, Fault> {
        let model = self.request.model;
        let received = self.receive(http).await;
        // A connection that breaks after the last event has lost nothing.
        match read_reply(model, &self.response) {
            Ok(mut reply) => {
                self.is_owed = false;
                let written = reply.raw.iter().map(|item| item.get().len()).sum();
                reply.usage = meter::complete(reply.usage, model, self.request.prompt, written);
                Ok(Ok(reply))
            }
            Err(Failure::Reported(body)) => {
                let refusal = Refusal::read(&body, &self.response);
                self.is_owed = refusal.is_about_output() || self.has_output();
                Ok(Err(refusal))
            }
            Err(Failure::Malformed(what)) => {
                received?;
                self.is_owed = self.has_output();
                let excerpt = self.response.excerpt();
                // The start of a stream would only quote the model's reasoning.
                let cause = match Stream::parse(&self.response) {
                    Some(_) => format!("the model {} sent {what}", model.name),
                    None => format!("the model {} sent {what}: {excerpt}", model.name),
                };
                Err(Fault::transient(cause))
            }
            Err(Failure::BrokenOff(reason)) => Err(Fault::transient(format!(
                "the model {} broke off its answer, with the reason {reason:.80}",
                model.name
            ))),
        }
    }

    /// The time-out is on silence, so a long reply that keeps coming is not lost.
    async fn receive(&mut self, http: RequestBuilder) -> Result<(), Fault> {
        let model = self.request.model;
        let service = format!("the model {}", model.name);
        let silent = |_| {
            let timeout = humantime::format_duration(model.timeout);
            Fault::transient(format!(
                "{service} did not answer in time: it was silent for {timeout}"
            ))
        };
        let mut deadline = Instant::now() + model.timeout;
        let sent = timeout_at(deadline, http.send()).await.map_err(silent)?;
        let mut response = sent.map_err(|error| {
            self.is_owed = !error.is_connect() && !error.is_builder();
            net::unreachable(&service, error)
        })?;
        self.response.status = response.status();
        self.response.headers = std::mem::take(response.headers_mut());
        self.is_owed = self.response.status.is_success();
        deadline = Instant::now() + model.timeout;
        loop {
            let chunk = timeout_at(deadline, response.chunk()).await;
            let chunk = chunk.map_err(silent)?;
            let Some(chunk) = chunk.map_err(|error| net::unreachable(&service, error))? else {
                return Ok(());
            };
            if self.response.body.len() + chunk.len() > MAX_RESPONSE_BYTES {
                return Err(Fault::permanent(
                    format!("{service} sent more than {} MiB", MAX_RESPONSE_BYTES >> 20),
                    "Check its URL.",
                ));
            }
            if !events::is_keep_alive(&chunk) {
                deadline = Instant::now() + model.timeout;
            }
            self.response.body.extend_from_slice(&chunk);
        }
    }

    fn has_output(&self) -> bool {
        let (usage, written_bytes) = self.used_so_far();
        usage.tokens() > 0 || written_bytes > 0
    }

    /// Returns the counts that the server has given, and the size of what the model has written.
    fn used_so_far(&self) -> (Usage, usize) {
        let events = match Stream::parse(&self.response) {
            Some(stream) => stream.events,
            None => vec![self.response.json()],
        };
        let usage = match self.request.model.api {
            Api::OpenaiChat => chat::usage_in(&events),
            Api::OpenaiResponses => responses::usage_in(&events),
            Api::Anthropic => anthropic::usage_in(&events),
        };
        let mut written_bytes = 0;
        for event in &events {
            for place in ["/delta", "/choices/0/delta", "/choices/0/message"] {
                written_bytes += event.pointer(place).map_or(0, meter::written_bytes);
            }
        }
        (usage, written_bytes)
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        if !self.is_owed {
            return;
        }
        let Request { model, prompt, .. } = *self.request;
        let (usage, written_bytes) = self.used_so_far();
        let usage = meter::complete(usage, model, prompt, written_bytes);
        self.meter.add(model, usage);
    }
}

/// Reads a body or a stream. A server may send either, whichever it was asked for.
pub fn read_reply(model: &ModelSettings, response: &Response) -> Result<Reply, Failure> {
    if !response.status.is_success() {
        return Err(Failure::Reported(response.json()));
    }
    let body = match Stream::parse(response) {
        Some(stream) => assemble(model.api, stream)?,
        None => response.json(),
    };
    check_for_error(&body)?;
    match model.api {
        Api::OpenaiChat => chat::parse_reply(body),
        Api::OpenaiResponses => responses::parse_reply(body, model),
        Api::Anthropic => anthropic::parse_reply(body),
    }
}

/// Joins a stream's events into the body that a plain request would have got.
fn assemble(api: Api, stream: Stream) -> Result<Value, Failure> {
    // OpenRouter follows a reply that reached its limit with an error that says the same.
    let has_reached_limit = wire::last_at(&stream.events, "/choices/0/finish_reason") == "length";
    if let Some(failure) = stream.failure
        && !has_reached_limit
    {
        return Err(failure);
    }
    let body = match api {
        Api::OpenaiChat => chat::assemble(&stream.events),
        Api::OpenaiResponses => responses::assemble(stream.events),
        Api::Anthropic => anthropic::assemble(&stream.events),
    };
    body.ok_or(Failure::Malformed("a stream with no end"))
}
