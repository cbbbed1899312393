//! Asks a model about an agent, and pays for each question once.

use anyhow::bail;
use ratchetd_core::conversation::{Message, Prompt, Usage};
use ratchetd_core::harness::ModelSettings;
use ratchetd_core::id::digest;

use super::Improver;
use crate::model::{self, Meter};
use crate::runtime::worker;

impl Improver<'_> {
    /// Returns the model that labels traces and proposes changes.
    pub fn analysis_model(&self) -> anyhow::Result<ModelSettings> {
        let agent = self.agent;
        let Some(alias) = agent.improve.model.as_ref().or(agent.model.as_ref()) else {
            bail!("{} has no model; set `model` under [improve]", agent.name)
        };
        worker::model(alias, &self.versions.config.settings)
    }

    /// Returns the reply's text and what it cost. The same question under the same `salt` is paid for once.
    pub async fn ask(
        &self,
        salt: &str,
        model: &ModelSettings,
        prompt: &Prompt<'_>,
    ) -> anyhow::Result<(String, Usage)> {
        let mut parts = vec![salt, &model.name, prompt.system];
        for message in prompt.messages.iter() {
            if let Message::User(text) = message {
                parts.push(text);
            }
        }
        self.ask_with_key(&digest(&parts), model, prompt).await
    }

    /// Returns the reply that is stored under `key`, whatever its question was. If there is none, it asks `prompt`.
    pub async fn ask_with_key(
        &self,
        key: &str,
        model: &ModelSettings,
        prompt: &Prompt<'_>,
    ) -> anyhow::Result<(String, Usage)> {
        if let Some(stored) = self.store.saved_values().get(key).await? {
            return Ok(stored);
        }
        self.require_key(model)?;
        self.check_budget_and_yield().await?;
        let (text, usage) = self.ask_with_retry(model, prompt).await?;
        self.count(model, usage).await?;
        let reply = (text, usage);
        self.store.saved_values().set(key, &reply).await?;
        Ok(reply)
    }

    async fn count(&self, model: &ModelSettings, usage: Usage) -> anyhow::Result<()> {
        self.charge(&usage).await?;
        let improvement = self.store.improvement();
        Ok(improvement
            .add_usage(&self.agent.name, &model.name, usage)
            .await?)
    }

    async fn ask_with_retry(
        &self,
        model: &ModelSettings,
        prompt: &Prompt<'_>,
    ) -> anyhow::Result<(String, Usage)> {
        let mut faults = 0;
        loop {
            let meter = Meter::default();
            let outcome = self.models.metered(&meter).ask(model, prompt.clone()).await;
            for lost in meter.take() {
                self.count(model, lost.usage).await?;
            }
            let fault = match outcome {
                Ok(reply) => return Ok((reply.text, reply.usage)),
                Err(model::Error::Fault(fault)) => fault.redacted(&self.redactor),
                Err(full @ model::Error::ContextFull { .. }) => {
                    bail!("{full}; set its `context_tokens`, or use a larger one")
                }
            };
            match fault.retry_in(faults, worker::RETRIES_IN_TRIALS, fastrand::f64()) {
                Ok(wait) => tokio::time::sleep(wait).await,
                Err(diagnosis) => bail!("{}. {}", diagnosis.cause, diagnosis.cure),
            }
            faults += 1;
        }
    }
}
