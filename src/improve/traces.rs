//! An agent's recent runs, with what people made of them.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use ratchetd_core::event::{Timestamp, Verdict};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Fact, PullState, Run};
use ratchetd_core::text::{clip, tail};
use ratchetd_core::trial::Rating;
use serde_json::{Value, json};

use super::Lab;
use crate::integrations::{self, PostedAnswer};
use crate::runtime::ops::{Missing, Watched, parse_time};

const LOADED_AT_ONCE: usize = 4;

#[derive(Clone, Copy, clap::Args)]
pub struct Window {
    /// How many of the newest runs to read
    #[arg(long, default_value_t = Self::default().runs)]
    pub runs: usize,
    /// Only those from then on: an age such as 7d, or a date [default: the last promotion or rollback]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Timestamp>,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            runs: 200,
            since: None,
        }
    }
}

pub struct Trace {
    pub run: Run,
    pub opinions: Vec<Rating>,
    /// Of the pull request that it opened.
    pub fate: Option<PullState>,
}

impl Lab<'_> {
    /// Newest first. Faults from before a promotion are not the present version's.
    pub async fn traces(&self, Window { runs, since }: Window) -> anyhow::Result<Vec<Trace>> {
        let versions = self.store.harnesses().versions(&self.agent.name).await?;
        let since = since.or(versions
            .iter()
            .rfind(|version| version.proposal.is_some())
            .map(|version| version.at));
        let (outlines, mut known) = (
            self.store
                .run_index()
                .list(Some(&self.agent.name), 0)
                .await?
                .0,
            HashSet::new(),
        );
        let latest = outlines
            .into_iter()
            .rev()
            .map(|stored| stored.value)
            .filter(|it| known.insert(it.run.clone()));
        let ended = latest
            .filter(|it| it.status.is_ending() && it.tokens > 0 && Some(it.at) >= since)
            .take(runs);
        let load = async |outline: ratchetd_core::run::Outline| match Watched::find(
            self.store,
            outline.run.as_str(),
        )
        .await
        {
            Err(error) if error.is::<Missing>() => Ok(None),
            watched => self.trace(watched?).await.map(Some),
        };
        let traces: Vec<_> = stream::iter(ended)
            .map(load)
            .buffered(LOADED_AT_ONCE)
            .try_collect()
            .await?;
        Ok(traces
            .into_iter()
            .flatten()
            .filter(|trace| trace.run.is_admitted() && !trace.run.request.is_restricted())
            .collect())
    }

    async fn trace(&self, Watched { run, messages, .. }: Watched) -> anyhow::Result<Trace> {
        let mut opinions = self.store.cases().opinions(run.id.as_str()).await?;
        if let Some(message) = messages.last()
            && let Some(post) = self
                .store
                .outbox()
                .receipt(&message.key)
                .await?
                .and_then(|receipt| receipt.value.post)
        {
            let answer = PostedAnswer {
                agent: self.agent,
                origin: &run.request.origin,
                to: &message.to,
                id: &post,
                store: self.store,
                services: &self.services,
            };
            match integrations::ratings(&answer).await {
                Ok(thumbs) => opinions.extend(thumbs),
                Err(fault) => (self.say)(format!(
                    "the reactions to run {} cannot be read: {fault}",
                    run.id
                )),
            }
        }
        let fate = match run
            .publishing
            .proposed
            .as_ref()
            .filter(|_| run.pinned_pull().is_none())
        {
            Some(pull) => {
                self.store
                    .pull_requests()
                    .state(&pull.repo, pull.number)
                    .await?
            }
            None => None,
        };
        Ok(Trace {
            run,
            opinions,
            fate,
        })
    }
}

impl Trace {
    /// The note of each rejection.
    pub fn rejections(&self) -> impl Iterator<Item = &String> {
        self.run
            .entries
            .iter()
            .filter_map(|entry| match &entry.fact {
                Fact::Answered { answer } if answer.verdict == Verdict::Rejected => {
                    Some(&answer.note)
                }
                _ => None,
            })
    }

    /// For a model, in about `room` bytes.
    pub fn shown(&self, room: usize, redactor: &Redactor) -> Value {
        let (run, calls) = (&self.run, self.run.exchanges().count());
        let short = |text: &str, limit| clip(&redactor.redact(text), limit).into_owned();
        let most_calls = (room / 600).max(1);
        let each = room / 2 / calls.clamp(1, most_calls);
        let calls = run.exchanges().skip(calls.saturating_sub(most_calls)).map(|(call, result)| {
            json!({ "tool": call.name, "arguments": short(&call.arguments, each / 3), "result": short(&result.output, each * 2 / 3) })
        });
        let shown_attempts = run
            .attempts
            .iter()
            .enumerate()
            .filter(|(index, _)| *index == 0 || Some(*index) == run.best_index());
        let attempts = shown_attempts.map(|(index, attempt)| {
            let failed = attempt.failed().map(|grade| {
                (&grade.id, short(&format!("{} {}", grade.reason, tail(&grade.output, room / 24)), room / 12))
            });
            json!({ "number": index + 1, "answer": short(&attempt.answer, room / 8), "diff": short(&attempt.diff, room / 16), "failed": failed.collect::<Value>() })
        });
        let notes = self
            .rejections()
            .chain(self.opinions.iter().map(|opinion| &opinion.note))
            .filter(|note| !note.is_empty());
        json!({
            "request": short(&run.asked_for(), room / 8),
            "calls": calls.collect::<Value>(),
            "attempts": attempts.collect::<Value>(),
            "people_said": notes.map(|note| short(note, room / 16)).collect::<Value>(),
        })
    }
}
