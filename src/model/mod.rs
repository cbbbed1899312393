//! Calls a model, in whichever of three APIs it speaks.
//!
//! Each API's folder turns a [`Request`] into a body, and a body or a stream into a [`Reply`]. Servers that imitate an
//! API differ from it in small ways, which [`dialect`] learns from their refusals.

mod anthropic;
mod chat;
mod dialect;
mod endpoint;
mod error;
mod events;
mod exchange;
mod finish;
#[cfg(test)]
mod fuzz;
pub mod gateway;
mod images;
mod json_answer;
mod meter;
mod request;
mod responses;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use anthropic::VERSION as ANTHROPIC_VERSION;
use endpoint::Endpoint;
pub use error::Error;
use exchange::Exchange;
pub use meter::Meter;
use ratchetd_core::conversation::{Finish, Prompt, Reply};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::ModelSettings;
use ratchetd_core::markup;
use request::Request;

use crate::config::Settings;

/// The configured models, by their aliases.
pub struct Models {
    configured: BTreeMap<String, Arc<Endpoint>>,
}

/// Calls models, and notes on its meter what was paid for without a reply to show for it.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    models: &'a Models,
    meter: &'a Meter,
}

impl Models {
    /// Sets up the models whose aliases are needed. The keys of the others are not read.
    pub fn new(settings: &Settings, is_needed: impl Fn(&str) -> bool) -> anyhow::Result<Self> {
        let mut configured = BTreeMap::new();
        for (alias, model) in settings.models.iter().filter(|(alias, _)| is_needed(alias)) {
            configured.insert(alias.clone(), Arc::new(Endpoint::new(alias, model)?));
        }
        Ok(Self { configured })
    }

    pub fn metered<'a>(&'a self, meter: &'a Meter) -> Caller<'a> {
        Caller {
            models: self,
            meter,
        }
    }

    /// Does what [`Caller::ask`] does, for a caller that has no budget to keep.
    pub async fn ask(&self, model: &ModelSettings, prompt: Prompt<'_>) -> Result<Reply, Error> {
        self.metered(&Meter::default()).ask(model, prompt).await
    }

    /// Finds the present address and key for a run's model.
    ///
    /// A run outlives the configuration that it began with, and a request or a key may go only where the present one
    /// allows: to the same model at a new address, or to the same address.
    fn endpoint(&self, model: &ModelSettings) -> Result<&Arc<Endpoint>, Fault> {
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
}

impl Caller<'_> {
    /// Returns the model's reply, with its cost. The caller decides whether to retry after a fault.
    pub async fn ask(self, model: &ModelSettings, prompt: Prompt<'_>) -> Result<Reply, Error> {
        let endpoint = self.models.endpoint(model)?;
        let reply = self.ask_in_dialect(endpoint, model, &prompt).await?;
        if endpoint.dialect(model).enforces_schemas() {
            return Ok(reply);
        }
        let Some(problem) = json_answer::problem_with(&reply, &prompt) else {
            return Ok(reply);
        };
        self.discard(model, &reply);
        let prompt = json_answer::ask_again(prompt, &problem);
        Box::pin(self.ask_in_dialect(endpoint, model, &prompt)).await
    }

    /// Counts a reply that is of no use, and so will not be recorded.
    pub fn discard(self, model: &ModelSettings, reply: &Reply) {
        self.meter.add(model, reply.usage);
    }

    /// Sends the prompt, and sends it again whenever a refusal shows what to change. A refusal costs nothing.
    async fn ask_in_dialect(
        self,
        endpoint: &Endpoint,
        model: &ModelSettings,
        prompt: &Prompt<'_>,
    ) -> Result<Reply, Error> {
        let mut request = Request {
            model,
            prompt,
            hosting: endpoint.hosting(model.api),
            dialect: endpoint.dialect(model),
        };
        let mut has_renewed_keys = false;
        loop {
            let keys = endpoint.keys().await?;
            let http_request = endpoint.http_request(&request, &keys)?;
            let exchange = Exchange::new(&request, self.meter);
            let refusal = match exchange.perform(http_request).await? {
                Ok(reply) => {
                    endpoint.remember(model, &request.dialect);
                    return Ok(without_markup(reply, prompt));
                }
                Err(refusal) => refusal,
            };
            if refusal.is_about_key() && !has_renewed_keys && endpoint.renew(&keys).await? {
                has_renewed_keys = true;
                continue;
            }
            match dialect::adapt(&request, &refusal) {
                Some(dialect) => request.dialect = dialect,
                None => return Err(refusal.classify(model)),
            }
        }
    }
}

/// Takes reasoning and calls that were written as text out of the answer.
fn without_markup(mut reply: Reply, prompt: &Prompt<'_>) -> Reply {
    let separated = markup::separate(&reply.text, &prompt.tools);
    reply.text = separated.answer;
    if reply.calls.is_empty() && reply.finish == Finish::Complete {
        reply.calls = separated.calls;
    }
    reply
}

#[cfg(test)]
mod tests;
