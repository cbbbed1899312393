//! The steps that call the agent's model: for a message's intent, for a goal, for a turn and for a summary.

use std::time::Duration;

use ratchetd_core::conversation::{Finish, Prompt};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, ModelSettings};
use ratchetd_core::run::{Fact, Halt, Run, Stop};
use ratchetd_core::text::clip;

use super::interruption::{Interruption, inconsistent_journal};
use crate::agent;
use crate::model::{self, Caller};

/// A request for a summary can overflow too. It is then halved, up to this many times.
const MAX_HALVINGS: usize = 4;

pub async fn check_intent(
    models: Caller<'_>,
    run: &Run,
    harness: &Harness,
) -> Result<Fact, Interruption> {
    let model = run.intent_model(harness).ok_or_else(inconsistent_journal)?;
    let reply = models.ask(model, agent::intent::prompt(run)).await?;
    Ok(agent::intent::decision(&reply))
}

pub async fn take_turn(
    models: Caller<'_>,
    time_left: Duration,
    run: &Run,
    harness: &Harness,
) -> Result<Fact, Interruption> {
    let model = run.model(harness).ok_or_else(inconsistent_journal)?;
    match tokio::time::timeout(time_left, next_turn(models, model, run, harness)).await {
        Ok(reply) => Ok(reply?),
        Err(_) => Err(Interruption::Stop(Stop::Halted(Halt::TimeLimit))),
    }
}

/// Asks for the agent's next turn or, when the context is full, for a summary to start again from.
async fn next_turn(
    models: Caller<'_>,
    model: &ModelSettings,
    run: &Run,
    harness: &Harness,
) -> Result<Fact, model::Error> {
    let prompt = agent::prompt(run, harness);
    let limit = run.context_limit(harness);
    if let Some(limit) = limit
        && agent::context::is_near(limit, &prompt)
    {
        return Box::pin(summarise(models, model, &prompt, limit, None)).await;
    }
    match models.ask(model, prompt.clone()).await {
        Err(model::Error::ContextFull { .. }) if agent::context::can_shorten(&prompt) => {
            // The server does not say what its limit is, so stay a tenth below what it has just refused.
            let learned_limit = limit
                .unwrap_or(usize::MAX)
                .min(agent::context::tokens(&prompt))
                / 10
                * 9;
            Box::pin(summarise(
                models,
                model,
                &prompt,
                learned_limit,
                Some(learned_limit),
            ))
            .await
        }
        reply => reply.map(Fact::Replied),
    }
}

async fn summarise(
    models: Caller<'_>,
    model: &ModelSettings,
    prompt: &Prompt<'_>,
    mut limit: usize,
    mut learned_limit: Option<usize>,
) -> Result<Fact, model::Error> {
    let mut halvings = 0;
    loop {
        match models
            .ask(model, agent::context::summarising(prompt, limit))
            .await
        {
            Err(model::Error::ContextFull { .. }) if halvings < MAX_HALVINGS => {
                halvings += 1;
                limit /= 2;
                learned_limit = Some(limit);
            }
            reply => {
                let reply = reply?;
                // A reply can be all reasoning. Starting again from that would forget the whole conversation.
                if reply.text.trim().is_empty() || reply.finish == Finish::Declined {
                    models.discard(model, &reply);
                    let cause = format!(
                        "the model {} wrote no summary of the conversation",
                        model.name
                    );
                    return Err(Fault::transient(cause).into());
                }
                let summary = clip(reply.text.trim(), limit * 2 / 3).into_owned();
                return Ok(Fact::Compacted {
                    summary,
                    context_tokens: learned_limit,
                    usage: reply.usage,
                });
            }
        }
    }
}

pub async fn draft_goal(
    models: Caller<'_>,
    run: &Run,
    harness: &Harness,
) -> Result<Fact, Interruption> {
    let model = run.intent_model(harness).ok_or_else(inconsistent_journal)?;
    let prompt = agent::goal::prompt(run, &harness.system);
    Ok(agent::goal::draft(&models.ask(model, prompt).await?))
}
