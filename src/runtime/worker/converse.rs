//! One model call of the agent's: its next turn or, when the context is full, the summary for a new conversation.

use ratchetd_core::conversation::Prompt;
use ratchetd_core::harness::{Harness, ModelSettings};
use ratchetd_core::run::{Fact, Run};
use ratchetd_core::text::clip;

use super::Worker;
use crate::agent::{self, context};
use crate::model::Error;

/// How often a request for a summary is halved, if it overflows too.
const MOST_HALVINGS: usize = 4;

impl Worker {
    pub(super) async fn converse(
        &self,
        model: &ModelSettings,
        run: &Run,
        harness: &Harness,
    ) -> Result<Fact, Error> {
        let (prompt, limit) = (agent::prompt(run, harness), run.context_limit(harness));
        if let Some(limit) = limit.filter(|limit| context::is_near(*limit, &prompt)) {
            return Box::pin(self.summarise(model, &prompt, limit, None)).await;
        }
        match self.models.ask(model, prompt.clone()).await {
            Err(Error::ContextFull) if context::can_shorten(&prompt) => {
                let learnt = limit.unwrap_or(usize::MAX).min(context::tokens(&prompt)) / 10 * 9;
                Box::pin(self.summarise(model, &prompt, learnt, Some(learnt))).await
            }
            reply => reply.map(Fact::Replied),
        }
    }

    async fn summarise(
        &self,
        model: &ModelSettings,
        prompt: &Prompt<'_>,
        mut limit: usize,
        mut learnt: Option<usize>,
    ) -> Result<Fact, Error> {
        for _ in 0..=MOST_HALVINGS {
            match self
                .models
                .ask(model, context::summarising(prompt, limit))
                .await
            {
                Err(Error::ContextFull) => (limit, learnt) = (limit / 2, Some(limit / 2)),
                reply => {
                    let reply = reply?;
                    let summary = clip(reply.text.trim(), limit * 2 / 3).into_owned();
                    return Ok(Fact::Compacted {
                        summary,
                        context_tokens: learnt,
                        usage: reply.usage,
                    });
                }
            }
        }
        Err(Error::ContextFull)
    }
}
