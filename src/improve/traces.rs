//! An agent's recent runs, with what people and hidden tests made of them.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use ratchetd_core::event::{Timestamp, Verdict};
use ratchetd_core::id::RunId;
use ratchetd_core::message::Outgoing;
use ratchetd_core::run::{Fact, Outline, PullState, Run};
use ratchetd_core::text::{clip, tail};
use ratchetd_core::trial::{Rating, is_seen};
use serde_json::{Value, json};

use super::Improver;
use super::backtest_traces::CaseOutcome;
use crate::integrations::{self, PostedAnswer};
use crate::runtime::ops::{Missing, WatchedRun, parse_time};
use crate::store::Error;

const MAX_CONCURRENT_LOADS: usize = 4;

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
    pub ratings: Vec<Rating>,
    /// What became of the pull request that the run opened.
    pub pull_state: Option<PullState>,
    /// This is `None` for a live run.
    pub backtest: Option<CaseOutcome>,
}

/// Removes from a text whatever a model must not read.
pub type Filter<'a> = &'a dyn Fn(&str) -> String;

impl Improver<'_> {
    /// Returns the traces of the live runs in `window`, newest first. The runs of backtests fill what is left of it.
    pub async fn traces(&self, window: Window) -> anyhow::Result<Vec<Trace>> {
        let mut traces = self.live_traces(window).await?;
        let since = self.start_of(window).await?;
        let room = window.runs.saturating_sub(traces.len());
        traces.extend(self.backtest_traces(since, room).await?);
        Ok(traces)
    }

    /// Returns the traces of the live runs that have ended in `window`, newest first.
    pub(super) async fn live_traces(&self, window: Window) -> anyhow::Result<Vec<Trace>> {
        let outlines = self.ended_runs(window).await?;
        let loaded: Vec<_> = stream::iter(&outlines)
            .map(|outline| self.load_trace(&outline.run))
            .buffered(MAX_CONCURRENT_LOADS)
            .try_collect()
            .await?;
        let mut traces: Vec<Trace> = loaded.into_iter().flatten().collect();
        traces.retain(|trace| trace.run.is_admitted() && !trace.run.request.is_restricted());
        Ok(traces)
    }

    async fn start_of(&self, window: Window) -> Result<Option<Timestamp>, Error> {
        // Faults from before a promotion or a rollback are not those of the present version.
        let versions = self.store.harnesses().versions(&self.agent.name).await?;
        let last_decision = versions.iter().rfind(|version| version.proposal.is_some());
        Ok(window.since.or(last_decision.map(|version| version.at)))
    }

    async fn ended_runs(&self, window: Window) -> Result<Vec<Outline>, Error> {
        let name = &self.agent.name;
        let since = self.start_of(window).await?;
        let (stored, _) = self.store.run_index().list(Some(name), 0).await?;
        let mut outlines: Vec<_> = stored
            .into_iter()
            .rev()
            .map(|stored| stored.value)
            .collect();
        // A run that was retried has several outlines, of which only the newest counts.
        let mut runs = HashSet::new();
        outlines.retain(|outline| runs.insert(outline.run.clone()));
        outlines.retain(|outline| {
            outline.status.is_ending() && outline.tokens > 0 && Some(outline.at) >= since
        });
        outlines.truncate(window.runs);
        Ok(outlines)
    }

    /// Returns `None` if the run is no longer stored.
    pub(super) async fn load_trace(&self, id: &RunId) -> anyhow::Result<Option<Trace>> {
        let WatchedRun { run, messages, .. } = match WatchedRun::find(self.store, id.as_str()).await
        {
            Err(error) if error.is::<Missing>() => return Ok(None),
            found => found?,
        };
        let mut ratings = self.store.cases().ratings(run.id.as_str()).await?;
        if let Some(reply) = messages.last() {
            ratings.extend(self.reactions(&run, reply).await?);
        }
        let mut pull_state = None;
        if let Some(pull) = &run.publishing.proposed
            && run.pinned_pull().is_none()
        {
            let pulls = self.store.pull_requests();
            pull_state = pulls.state(&pull.repo, pull.number).await?;
        }
        Ok(Some(Trace {
            run,
            ratings,
            pull_state,
            backtest: None,
        }))
    }

    /// Reads the ratings that people gave by reacting to `reply`. If the service fails, there are taken to be none.
    async fn reactions(&self, run: &Run, reply: &Outgoing) -> Result<Vec<Rating>, Error> {
        let receipt = self.store.outbox().receipt(&reply.key).await?;
        let Some(post) = receipt.and_then(|receipt| receipt.value.post) else {
            return Ok(Vec::new());
        };
        let answer = PostedAnswer {
            agent: self.agent,
            origin: &run.request.origin,
            to: &reply.to,
            id: &post,
            store: self.store,
            services: &self.services,
        };
        match integrations::ratings(&answer).await {
            Ok(ratings) => Ok(ratings),
            Err(fault) => {
                self.report(format!(
                    "the reactions to run {} cannot be read: {fault}",
                    run.id
                ));
                Ok(Vec::new())
            }
        }
    }
}

impl Trace {
    /// Whether a proposer may be shown this run.
    pub fn is_seen(&self) -> bool {
        match &self.backtest {
            Some(case) => is_seen(&case.thread),
            None => is_seen(&self.run.request.thread),
        }
    }

    pub fn rejection_notes(&self) -> impl Iterator<Item = &String> {
        let entries = self.run.entries.iter();
        entries.filter_map(|entry| match &entry.fact {
            Fact::Answered { answer } if answer.verdict == Verdict::Rejected => Some(&answer.note),
            _ => None,
        })
    }

    /// Summarises the trace as JSON of about `max_bytes`. Of hidden tests it says only whether they passed.
    pub fn for_model(&self, max_bytes: usize, filter: Filter<'_>) -> Value {
        let rating_notes = self.ratings.iter().map(|rating| &rating.note);
        let notes: Value = self
            .rejection_notes()
            .chain(rating_notes)
            .filter(|note| !note.is_empty())
            .map(|note| shorten(note, max_bytes / 16, filter))
            .collect();
        let mut summary = json!({
            "request": shorten(&self.run.asked_for(), max_bytes / 8, filter),
            "calls": last_calls(&self.run, max_bytes, filter),
            "attempts": first_and_best_attempts(&self.run, max_bytes, filter),
            "people_said": notes,
        });
        if let Some(case) = &self.backtest {
            summary["passed_the_hidden_tests"] = json!(case.is_solved);
        }
        summary
    }
}

/// A tool call of the built-in agent or of an engine, with its result.
pub struct Call<'a> {
    pub name: &'a str,
    pub arguments: &'a str,
    /// The result as the model saw it.
    pub output: &'a str,
    pub full_output: &'a str,
    pub is_engines_account: bool,
}

pub fn calls_of(run: &Run) -> Vec<Call<'_>> {
    let own = run.exchanges().map(|(call, result)| Call {
        name: &call.name,
        arguments: &call.arguments,
        output: &result.output,
        full_output: result.in_full(),
        is_engines_account: false,
    });
    let reported = run.reported_calls().into_iter().map(|call| Call {
        name: call.title,
        arguments: call.input,
        output: call.output,
        full_output: call.output,
        is_engines_account: !call.is_by_daemon,
    });
    own.chain(reported).collect()
}

/// The calls share half of `max_bytes`.
fn last_calls(run: &Run, max_bytes: usize, filter: Filter<'_>) -> Vec<Value> {
    let all = calls_of(run);
    let max_calls = (max_bytes / 600).max(1);
    let bytes_per_call = max_bytes / 2 / all.len().clamp(1, max_calls);
    let mut calls = Vec::new();
    for call in all.iter().skip(all.len().saturating_sub(max_calls)) {
        let mut shown = json!({
            "tool": shorten(call.name, bytes_per_call / 3, filter),
            "arguments": shorten(call.arguments, bytes_per_call / 3, filter),
            "result": shorten(call.output, bytes_per_call * 2 / 3, filter),
        });
        if call.is_engines_account {
            shown["reported_by"] = json!("the engine");
        }
        calls.push(shown);
    }
    calls
}

fn first_and_best_attempts(run: &Run, max_bytes: usize, filter: Filter<'_>) -> Vec<Value> {
    let mut attempts = Vec::new();
    for (index, attempt) in run.attempts.iter().enumerate() {
        if index != 0 && Some(index) != run.best_index() {
            continue;
        }
        let failed = attempt.failed().map(|grade| {
            let why = format!("{} {}", grade.reason, tail(&grade.output, max_bytes / 24));
            (&grade.id, shorten(&why, max_bytes / 12, filter))
        });
        attempts.push(json!({
            "number": index + 1,
            "answer": shorten(&attempt.answer, max_bytes / 8, filter),
            "diff": shorten(&attempt.diff, max_bytes / 16, filter),
            "failed": failed.collect::<Value>(),
        }));
    }
    attempts
}

fn shorten(text: &str, max_bytes: usize, filter: Filter<'_>) -> String {
    clip(&filter(text), max_bytes).into_owned()
}
