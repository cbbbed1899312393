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
use reqwest::Client;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use secrecy::SecretString;

use crate::config::Settings;
use crate::net;

pub struct Models {
    configured: BTreeMap<String, Endpoint>,
}

struct Endpoint {
    settings: ModelSettings,
    key: Option<SecretString>,
    http: Client,
}

impl Models {
    pub fn new(settings: &Settings, is_needed: impl Fn(&str) -> bool) -> anyhow::Result<Self> {
        let mut configured = BTreeMap::new();
        for (alias, model) in settings.models.iter().filter(|(alias, _)| is_needed(alias)) {
            let settings = model.settings(alias);
            let key = model.api_key.as_ref().map(|key| key.read()).transpose();
            let key = key.map_err(|error| anyhow::anyhow!("models.{alias}.api_key: {error}"))?;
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

    /// Where a run's model is now. A run outlives the configuration that it began with, and a request or a key
    /// goes only where the present one allows: to the same model at a new address, or to the same address.
    fn endpoint(&self, model: &ModelSettings) -> Result<&Endpoint, Fault> {
        let named = self.configured.get(&model.alias);
        let same_model =
            named.filter(|now| now.settings.api == model.api && now.settings.name == model.name);
        let same_address = || {
            named
                .into_iter()
                .chain(self.configured.values())
                .find(|now| now.settings.base_url == model.base_url)
        };
        same_model.or_else(same_address).ok_or_else(|| {
            Fault::permanent(
                format!(
                    "this run began with the model {}, which is no longer configured",
                    model.name
                ),
                "Configure it again and retry the run, or make the request again.",
            )
        })
    }

    pub async fn ask(&self, model: &ModelSettings, prompt: Prompt<'_>) -> Result<Reply, Error> {
        let Endpoint {
            settings,
            key,
            http,
        } = self.endpoint(model)?;
        let (path, body): (&[&str], _) = match model.api {
            Api::OpenaiChat => (&["chat", "completions"], chat::body(model, &prompt)),
            Api::OpenaiResponses => (&["responses"], responses::body(model, &prompt)),
            // Anthropic's own SDKs take the base without `/v1`, so people write it both ways.
            Api::Anthropic if settings.base_url.url().path().ends_with("/v1") => {
                (&["messages"], anthropic::body(model, &prompt))
            }
            Api::Anthropic => (&["v1", "messages"], anthropic::body(model, &prompt)),
        };
        // Of the prompt, only the tools are kept while the model takes its time.
        let (sent_bytes, Prompt { tools, .. }) = (body.len(), prompt);
        let mut request = http
            .post(settings.base_url.join(path.iter().copied()))
            .timeout(model.timeout);
        request = request.header(CONTENT_TYPE, "application/json").body(body);
        let (header, scheme) = match model.api {
            Api::OpenaiChat | Api::OpenaiResponses => (AUTHORIZATION.as_str(), "Bearer "),
            Api::Anthropic => {
                request = request.header("anthropic-version", anthropic::VERSION);
                ("x-api-key", "")
            }
        };
        if let Some(key) = key {
            request = request.header(header, net::secret_header(scheme, key)?);
        }

        let response = net::send(&format!("the model {}", model.name), request).await?;
        let mut reply =
            read(model.api, &response).map_err(|failure| failure.classify(model, &response))?;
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

fn read(api: Api, response: &net::Response) -> Result<Reply, error::Failure> {
    if !response.status.is_success() {
        return Err(error::Failure::Reported(response.json()));
    }
    let is_stream = response
        .header("content-type")
        .is_some_and(|kind| kind.starts_with("text/event-stream"));
    let body = if is_stream {
        let events = wire::events(&response.body)?;
        match api {
            Api::OpenaiChat => chat::assemble(events)?,
            Api::OpenaiResponses => responses::assemble(events)?,
            Api::Anthropic => anthropic::assemble(events)?,
        }
    } else {
        error::unless_reported(response.json())?
    };
    match api {
        Api::OpenaiChat => chat::reply(body),
        Api::OpenaiResponses => responses::reply(body),
        Api::Anthropic => anthropic::reply(body),
    }
}

#[cfg(test)]
mod tests;
