//! Calls the agent's model for its next turn or, when the context is full, for a summary to start again from.

use ratchetd_core::conversation::Prompt;
use ratchetd_core::harness::{Harness, ModelSettings};
use ratchetd_core::run::{Fact, Run};
use ratchetd_core::text::clip;

use super::Worker;
use crate::agent::{self, context};
use crate::model::Error;

/// A request for a summary can overflow too. It is then halved, up to this many times.
const MAX_HALVINGS: usize = 4;

impl Worker {
    pub(super) async fn converse(
        &self,
        model: &ModelSettings,
        run: &Run,
        harness: &Harness,
    ) -> Result<Fact, Error> {
        let prompt = agent::prompt(run, harness);
        let limit = run.context_limit(harness);
        if let Some(limit) = limit
            && context::is_near(limit, &prompt)
        {
            return Box::pin(self.summarise(model, &prompt, limit, None)).await;
        }
        match self.models.ask(model, prompt.clone()).await {
            Err(Error::ContextFull) if context::can_shorten(&prompt) => {
                // The server does not say what its limit is, so stay a tenth below what it has just refused.
                let learned_limit =
                    limit.unwrap_or(usize::MAX).min(context::tokens(&prompt)) / 10 * 9;
                Box::pin(self.summarise(model, &prompt, learned_limit, Some(learned_limit))).await
            }
            reply => reply.map(Fact::Replied),
        }
    }

    async fn summarise(
        &self,
        model: &ModelSettings,
        prompt: &Prompt<'_>,
        mut limit: usize,
        mut learned_limit: Option<usize>,
    ) -> Result<Fact, Error> {
        for _ in 0..=MAX_HALVINGS {
            match self
                .models
                .ask(model, context::summarising(prompt, limit))
                .await
            {
                Err(Error::ContextFull) => {
                    limit /= 2;
                    learned_limit = Some(limit);
                }
                reply => {
                    let reply = reply?;
                    let summary = clip(reply.text.trim(), limit * 2 / 3).into_owned();
                    return Ok(Fact::Compacted {
                        summary,
                        context_tokens: learned_limit,
                        usage: reply.usage,
                    });
                }
            }
        }
        Err(Error::ContextFull)
    }
}
