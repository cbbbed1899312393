//! Sends one request and reads its response. However that ends, what the vendor will charge for is counted.

use ratchetd_core::conversation::{Reply, Usage};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Api, ModelSettings};
use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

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
    download: Download,
}

impl<'a> Exchange<'a> {
    pub fn new(request: &'a Request<'a>, meter: &'a Meter) -> Self {
        Self {
            request,
            meter,
            download: Download::default(),
        }
    }

    /// The inner error is the server's own word. The outer one means that it gave neither that nor a reply.
    pub async fn perform(mut self, http: RequestBuilder) -> Result<Result<Reply, Refusal>, Fault> {
        let model = self.request.model;
        let received = self.receive(http).await;
        // A connection that breaks after the last event has lost nothing.
        match read_reply(model, &self.download.response) {
            Ok(mut reply) => {
                self.download.is_owed = false;
                let written = reply.raw.iter().map(|item| item.get().len()).sum();
                reply.usage = meter::complete(reply.usage, model, self.request.prompt, written);
                Ok(Ok(reply))
            }
            Err(Failure::Reported(body)) => {
                let refusal = Refusal::read(&body, &self.download.response);
                self.download.is_owed = refusal.is_about_output() || self.has_output();
                Ok(Err(refusal))
            }
            Err(Failure::Malformed(what)) => {
                received?;
                self.download.is_owed = self.has_output();
                Err(malformed(model, what, &self.download.response))
            }
            Err(Failure::BrokenOff(reason)) => Err(broken_off(model, &reason)),
        }
    }

    async fn receive(&mut self, http: RequestBuilder) -> Result<(), Fault> {
        let model = self.request.model;
        let mut incoming = self.download.begin(model, http).await?;
        while self.download.more(model, &mut incoming).await? {}
        Ok(())
    }

    fn has_output(&self) -> bool {
        let (usage, written_bytes) = self.download.used_so_far(self.request.model.api);
        usage.tokens() > 0 || written_bytes > 0
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        if !self.download.is_owed {
            return;
        }
        let Request { model, prompt, .. } = *self.request;
        let (usage, written_bytes) = self.download.used_so_far(model.api);
        let usage = meter::complete(usage, model, prompt, written_bytes);
        self.meter.add(model, usage);
    }
}

/// A response, as far as it has come. It outlives a wait that is dropped half way.
pub struct Download {
    pub response: Response,
    /// Whether the call must be counted if it ends now, as it does when a run is cancelled.
    pub is_owed: bool,
}

/// The part of a response that has yet to come.
pub struct Incoming {
    response: reqwest::Response,
    /// The time-out is on silence, so a long reply that keeps coming is not lost.
    deadline: Instant,
}

impl Default for Download {
    fn default() -> Self {
        Self {
            response: Response {
                status: reqwest::StatusCode::OK,
                headers: Default::default(),
                body: Vec::new(),
            },
            is_owed: false,
        }
    }
}

impl Download {
    /// Sends the request, and waits for the response's status and headers.
    pub async fn begin(
        &mut self,
        model: &ModelSettings,
        http: RequestBuilder,
    ) -> Result<Incoming, Fault> {
        self.is_owed = true;
        let sent = timeout(model.timeout, http.send()).await;
        let mut response = sent.map_err(|_| silent(model))?.map_err(|error| {
            self.is_owed = !error.is_connect() && !error.is_builder();
            net::unreachable(&service(model), error)
        })?;
        self.response.status = response.status();
        self.response.headers = std::mem::take(response.headers_mut());
        self.is_owed = self.response.status.is_success();
        let deadline = Instant::now() + model.timeout;
        Ok(Incoming { response, deadline })
    }

    /// Adds the next chunk to the body, and returns whether there was one.
    pub async fn more(
        &mut self,
        model: &ModelSettings,
        incoming: &mut Incoming,
    ) -> Result<bool, Fault> {
        let chunk = timeout_at(incoming.deadline, incoming.response.chunk()).await;
        let chunk = chunk.map_err(|_| silent(model))?;
        let Some(chunk) = chunk.map_err(|error| net::unreachable(&service(model), error))? else {
            return Ok(false);
        };
        if self.response.body.len() + chunk.len() > MAX_RESPONSE_BYTES {
            let limit = MAX_RESPONSE_BYTES >> 20;
            return Err(Fault::permanent(
                format!("{} sent more than {limit} MiB", service(model)),
                "Check its URL.",
            ));
        }
        if !events::is_keep_alive(&chunk) {
            incoming.deadline = Instant::now() + model.timeout;
        }
        self.response.body.extend_from_slice(&chunk);
        Ok(true)
    }

    /// Returns the counts that the server has given, and the size of what the model has written.
    pub fn used_so_far(&self, api: Api) -> (Usage, usize) {
        let events = match Stream::parse(&self.response) {
            Some(stream) => stream.events,
            None => vec![self.response.json()],
        };
        let usage = match api {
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

fn service(model: &ModelSettings) -> String {
    format!("the model {}", model.name)
}

fn silent(model: &ModelSettings) -> Fault {
    let timeout = humantime::format_duration(model.timeout);
    Fault::transient(format!(
        "{} did not answer in time: it was silent for {timeout}",
        service(model)
    ))
}

pub fn malformed(model: &ModelSettings, what: &str, response: &Response) -> Fault {
    let service = service(model);
    // The start of a stream would only quote the model's reasoning.
    Fault::transient(match Stream::parse(response) {
        Some(_) => format!("{service} sent {what}"),
        None => format!("{service} sent {what}: {}", response.excerpt()),
    })
}

pub fn broken_off(model: &ModelSettings, reason: &str) -> Fault {
    Fault::transient(format!(
        "{} broke off its answer, with the reason {reason:.80}",
        service(model)
    ))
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
