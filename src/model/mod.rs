//! Calls a model, in whichever of three APIs it speaks.
//!
//! Each API's module turns a [`Prompt`] into a body, and a body or an event stream into a [`Reply`].

mod anthropic;
mod chat;
mod error;
#[cfg(test)]
mod fuzz;
mod responses;
mod text_calls;
mod wire;

use std::collections::BTreeMap;

pub use error::Error;
use ratchetd_core::conversation::{Finish, Prompt, Reply, Usage};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Api, ModelSettings};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use reqwest::{Client, RequestBuilder};
use secrecy::SecretString;

use crate::config::Settings;
use crate::net;

/// The configured models, by their aliases.
pub struct Models {
    configured: BTreeMap<String, Endpoint>,
}

struct Endpoint {
    settings: ModelSettings,
    key: Option<SecretString>,
    http: Client,
}

impl Models {
    /// Sets up the models whose aliases are needed. The keys of the others are not read.
    pub fn new(settings: &Settings, is_needed: impl Fn(&str) -> bool) -> anyhow::Result<Self> {
        let mut configured = BTreeMap::new();
        for (alias, model) in settings.models.iter().filter(|(alias, _)| is_needed(alias)) {
            let settings = model.settings(alias);
            let key = match &model.api_key {
                Some(key) => Some(
                    key.read()
                        .map_err(|error| anyhow::anyhow!("models.{alias}.api_key: {error}"))?,
                ),
                None => None,
            };
            configured.insert(
                alias.clone(),
                Endpoint {
                    http: net::client(settings.base_url.url())?,
                    settings,
                    key,
                },
            );
        }
        Ok(Self { configured })
    }

    /// Finds the present address and key for a run's model.
    ///
    /// A run outlives the configuration that it began with, and a request or a key may go only where the present one
    /// allows: to the same model at a new address, or to the same address.
    fn endpoint(&self, model: &ModelSettings) -> Result<&Endpoint, Fault> {
        let named = self.configured.get(&model.alias);
        if let Some(endpoint) = named
            && endpoint.settings.api == model.api
            && endpoint.settings.name == model.name
        {
            return Ok(endpoint);
        }
        let mut candidates = named.into_iter().chain(self.configured.values());
        let same_address = candidates.find(|endpoint| endpoint.settings.base_url == model.base_url);
        same_address.ok_or_else(|| {
            Fault::permanent(
                format!(
                    "this run began with the model {}, which is no longer configured",
                    model.name
                ),
                "Configure it again and retry the run, or make the request again.",
            )
        })
    }

    /// Calls the model once, and returns its reply with its cost. The caller decides whether to retry.
    pub async fn ask(&self, model: &ModelSettings, prompt: Prompt<'_>) -> Result<Reply, Error> {
        let endpoint = self.endpoint(model)?;
        let body = match model.api {
            Api::OpenaiChat => chat::request_body(model, &prompt),
            Api::OpenaiResponses => responses::request_body(model, &prompt),
            Api::Anthropic => anthropic::request_body(model, &prompt),
        };
        let sent_bytes = body.len();
        // The braces move the prompt and drop all but its tools, which frees its memory while the model works.
        let Prompt { tools, .. } = { prompt };
        let request = endpoint.request(model, body)?;

        let response = net::send(&format!("the model {}", model.name), request).await?;
        let mut reply = read_reply(model.api, &response)
            .map_err(|failure| failure.classify(model, &response))?;
        if reply.calls.is_empty() && reply.finish == Finish::Complete {
            reply.calls = text_calls::find(&reply.text, &tools);
        }
        if reply.usage.tokens() == 0 {
            reply.usage = Usage::estimate(
                sent_bytes,
                reply.raw.iter().map(|item| item.get().len()).sum(),
            );
        }
        reply.usage.cost_usd = model.price.map(|price| price.of(&reply.usage, model.api));
        Ok(reply)
    }
}

impl Endpoint {
    fn request(&self, model: &ModelSettings, body: Vec<u8>) -> Result<RequestBuilder, Fault> {
        let base_url = &self.settings.base_url;
        let path: &[&str] = match model.api {
            Api::OpenaiChat => &["chat", "completions"],
            Api::OpenaiResponses => &["responses"],
            // Anthropic's own SDKs take the base without `/v1`, so people write it both ways.
            Api::Anthropic if base_url.url().path().ends_with("/v1") => &["messages"],
            Api::Anthropic => &["v1", "messages"],
        };
        let mut request = self
            .http
            .post(base_url.join(path.iter().copied()))
            .timeout(model.timeout)
            .header(CONTENT_TYPE, "application/json")
            .body(body);
        let (key_header, key_prefix) = match model.api {
            Api::OpenaiChat | Api::OpenaiResponses => (AUTHORIZATION.as_str(), "Bearer "),
            Api::Anthropic => {
                request = request.header("anthropic-version", anthropic::VERSION);
                ("x-api-key", "")
            }
        };
        if let Some(key) = &self.key {
            request = request.header(key_header, net::secret_header(key_prefix, key)?);
        }
        Ok(request)
    }
}

fn read_reply(api: Api, response: &net::Response) -> Result<Reply, error::Failure> {
    if !response.status.is_success() {
        return Err(error::Failure::Reported(response.json()));
    }
    let is_stream = response
        .header("content-type")
        .is_some_and(|kind| kind.starts_with("text/event-stream"));
    let body = if is_stream {
        let events = wire::parse_events(&response.body)?;
        match api {
            Api::OpenaiChat => chat::assemble_stream(events)?,
            Api::OpenaiResponses => responses::assemble_stream(events)?,
            Api::Anthropic => anthropic::assemble_stream(events)?,
        }
    } else {
        error::check_for_error(response.json())?
    };
    match api {
        Api::OpenaiChat => chat::parse_reply(body),
        Api::OpenaiResponses => responses::parse_reply(body),
        Api::Anthropic => anthropic::parse_reply(body),
    }
}

#[cfg(test)]
mod tests;
