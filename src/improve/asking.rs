//! Asks a model about an agent, and pays for each question once.

use anyhow::bail;
use ratchetd_core::conversation::{Message, Prompt, Usage};
use ratchetd_core::harness::ModelSettings;
use ratchetd_core::id::digest;

use super::Lab;
use crate::model;
use crate::runtime::worker;

impl Lab<'_> {
    /// The one that proposes and labels.
    pub fn analyst(&self) -> anyhow::Result<ModelSettings> {
        let Some(alias) = self
            .agent
            .improve
            .model
            .as_ref()
            .or(self.agent.model.as_ref())
        else {
            bail!(
                "{} has no model; set `model` under [improve]",
                self.agent.name
            )
        };
        worker::model(alias, &self.edition.config.settings)
    }

    /// The reply's text and what it cost. The same question under the same `salt` is paid for once.
    pub async fn ask(
        &self,
        salt: &str,
        model: &ModelSettings,
        prompt: &Prompt<'_>,
    ) -> anyhow::Result<(String, Usage)> {
        let words = prompt.messages.iter().filter_map(|it| {
            if let Message::User(text) = it {
                Some(&**text)
            } else {
                None
            }
        });
        let key = digest(
            &[salt, &model.name, prompt.system]
                .into_iter()
                .chain(words)
                .collect::<Vec<_>>(),
        );
        self.ask_once(&key, model, prompt).await
    }

    /// Whatever was asked under `key` before stands for this question.
    pub async fn ask_once(
        &self,
        key: &str,
        model: &ModelSettings,
        prompt: &Prompt<'_>,
    ) -> anyhow::Result<(String, Usage)> {
        if let Some(known) = self.store.saved_values().get(key).await? {
            return Ok(known);
        }
        self.require_key(model)?;
        self.afford().await?;
        let mut faults = 0;
        let reply = loop {
            let fault = match self.models.ask(model, prompt.clone()).await {
                Ok(reply) => break (reply.text, reply.usage),
                Err(model::Error::Fault(fault)) => fault.redacted(&self.redactor),
                Err(full) => bail!("{full}; set its `context_tokens`, or use a larger one"),
            };
            match fault.retry_in(faults, worker::RETRIES_IN_TRIALS, fastrand::f64()) {
                Ok(wait) => tokio::time::sleep(wait).await,
                Err(diagnosis) => bail!("{}. {}", diagnosis.cause, diagnosis.cure),
            }
            faults += 1;
        };
        self.store
            .agents()
            .charge(&self.account(), "trial", &reply.1)
            .await?;
        self.store
            .improvement()
            .add_usage(&self.agent.name, &model.name, reply.1)
            .await?;
        self.store.saved_values().set(key, &reply).await?;
        Ok(reply)
    }
}
