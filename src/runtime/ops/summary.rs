//! Runs and dead letters as JSON. These fields are public: add to them, and never rename one.

use ratchetd_core::conversation::Usage;
use ratchetd_core::event::{Answer, Timestamp};
use ratchetd_core::id::{HarnessId, MessageKey, QuestionId, RunId, ThreadId};
use ratchetd_core::message::DeliveryState;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{
    Attempt, CommandRecord, DeadItem, DeadLetter, Fact, Pull, PullState, Push, Report, Run, Status,
};
use serde::Serialize;

use super::Watched;
use super::steps::{self, Step};
use crate::store::{Error, Store};

#[derive(Serialize)]
pub struct Summary {
    pub id: RunId,
    pub agent: String,
    pub thread: ThreadId,
    pub status: Status,
    pub stop: Option<&'static str>,
    pub stop_reason: Option<String>,
    pub errors: Vec<f64>,
    pub best_index: Option<usize>,
    pub cost_usd: Option<f64>,
    pub tokens: Tokens,
    pub received_at: Timestamp,
    pub request: String,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct Tokens {
    input: u64,
    cached_input: u64,
    cache_write: u64,
    output: u64,
    estimated: bool,
}

impl Summary {
    pub fn of(run: &Run) -> Self {
        let stop = run.ending.as_ref().map(|ending| &ending.stop);
        let Usage {
            input,
            cached_input,
            cache_write,
            output,
            cost_usd,
            estimated,
        } = run.usage;
        Self {
            id: run.id.clone(),
            agent: run.request.agent().to_owned(),
            thread: run.request.thread.clone(),
            status: run.status(),
            stop: stop.map(|stop| stop.name()),
            stop_reason: stop.map(ToString::to_string),
            errors: run.errors(),
            best_index: run.best_index(),
            cost_usd,
            tokens: Tokens {
                input,
                cached_input,
                cache_write,
                output,
                estimated,
            },
            received_at: run.request.received_at,
            request: run.request.text.clone(),
            dry_run: run.request.is_dry,
        }
    }
}

#[derive(Serialize)]
pub struct Detail<'a> {
    #[serde(flatten)]
    pub summary: Summary,
    harness: Option<&'a HarnessId>,
    commit: Option<&'a str>,
    attempts: &'a [Attempt],
    commands: &'a [CommandRecord],
    pushed: Option<&'a Push>,
    pub pull_request: Option<PullSummary<'a>>,
    /// The best attempt's.
    pub diff: Option<&'a str>,
    /// What was checked of the best attempt.
    pub report: Option<Report>,
    goal: &'a [String],
    plan: &'a str,
    /// The question that it waits on.
    waits_for: Option<&'a QuestionId>,
    answers: Vec<Answer>,
    pub reply: Option<&'a str>,
    pub deliveries: Vec<DeliverySummary>,
    steps: Vec<Step>,
}

#[derive(Serialize)]
pub struct PullSummary<'a> {
    number: u64,
    pub url: &'a str,
    pub state: PullState,
}

#[derive(Serialize)]
pub struct DeliverySummary {
    key: MessageKey,
    pub status: &'static str,
    pub error: Option<String>,
}

impl<'a> Detail<'a> {
    pub async fn of(
        store: &Store,
        watched: &'a Watched,
        redactor: &Redactor,
    ) -> Result<Self, Error> {
        let mut deliveries = Vec::new();
        for message in &watched.messages {
            let (mut key, mut receipt) = (
                message.key.clone(),
                store.outbox().receipt(&message.key).await?,
            );
            while let Some(resent) = store.outbox().receipt(&key.again()).await? {
                (key, receipt) = (key.again(), Some(resent));
            }
            let (status, error) = match receipt.map(|receipt| receipt.value.state) {
                None | Some(DeliveryState::Sending) => ("queued", None),
                Some(DeliveryState::Failed { cause, .. }) => ("waiting", Some(cause)),
                Some(DeliveryState::Sent) => ("sent", None),
                Some(DeliveryState::Dead) => ("dead", None),
            };
            deliveries.push(DeliverySummary { key, status, error });
        }
        let run = &watched.run;
        let pull_request = match &run.publishing.proposed {
            Some(Pull {
                repo, number, url, ..
            }) => Some(PullSummary {
                number: *number,
                url,
                state: store
                    .pull_requests()
                    .state(repo, *number)
                    .await?
                    .unwrap_or(PullState::Open),
            }),
            None => None,
        };
        Ok(Self {
            summary: Summary::of(run),
            harness: run.harness.as_ref(),
            commit: run.pin.as_ref().map(|pin| pin.commit.as_str()),
            attempts: &run.attempts,
            commands: &run.commands,
            pushed: run.publishing.pushed.as_ref(),
            pull_request,
            diff: run.best().map(|attempt| attempt.diff.as_str()),
            report: Report::of(run),
            goal: &run.thread_goal.criteria,
            plan: &run.tool_use.plan,
            waits_for: run.questions.open.as_ref().map(|question| &question.id),
            answers: run
                .entries
                .iter()
                .filter_map(|entry| match &entry.fact {
                    // A sequence in the store is no part of the public JSON.
                    Fact::Answered { answer } => Some(Answer {
                        request: None,
                        ..answer.clone()
                    }),
                    _ => None,
                })
                .collect(),
            reply: run
                .ending
                .as_ref()
                .and_then(|ending| ending.reply.as_deref()),
            deliveries,
            steps: steps::of(store, run, redactor).await?,
        })
    }
}

#[derive(Serialize)]
pub struct LetterSummary<'a> {
    pub id: &'a str,
    /// `run` or `reply`.
    pub kind: &'static str,
    run: &'a RunId,
    pub agent: &'a str,
    thread: &'a ThreadId,
    pub at: Timestamp,
    pub cause: &'a str,
    pub cure: &'a str,
    /// The request, or the reply that was not delivered.
    pub text: &'a str,
}

impl<'a> LetterSummary<'a> {
    pub fn of(letter: &'a DeadLetter) -> Self {
        let DeadLetter {
            id,
            run,
            thread,
            at,
            diagnosis,
            item,
        } = letter;
        let (kind, text) = match item {
            DeadItem::Run { request, .. } => ("run", &request.text),
            DeadItem::Message(message) => ("reply", &message.markdown),
        };
        Self {
            id,
            kind,
            run,
            agent: thread.agent(),
            thread,
            at: *at,
            cause: &diagnosis.cause,
            cure: &diagnosis.cure,
            text,
        }
    }
}
