//! Runs and dead letters as JSON.
//!
//! The JSON fields are public: add to them, and never rename one.

use ratchetd_core::conversation::Usage;
use ratchetd_core::event::{Answer, Request, Timestamp};
use ratchetd_core::id::{HarnessId, MessageKey, QuestionId, RunId, ThreadId};
use ratchetd_core::message::{DeliveryState, Outgoing};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{
    Attempt, CommandRecord, DeadItem, DeadLetter, Fact, Pull, PullState, Push, Report, Run,
    Standing, Status, Stop,
};
use serde::Serialize;

use super::WatchedRun;
use super::steps::{self, Step};
use crate::store::{Error, Store};

/// A run as a list shows it.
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
        Self::new(&run.request, Standing::of(run), stop)
    }

    pub(super) fn new(request: &Request, standing: Standing, stop: Option<&Stop>) -> Self {
        let Usage {
            input,
            cached_input,
            cache_write,
            output,
            cost_usd,
            estimated,
        } = standing.usage;
        Self {
            id: standing.run,
            agent: request.agent().to_owned(),
            thread: request.thread.clone(),
            status: standing.status,
            stop: stop.map(|stop| stop.name()),
            stop_reason: stop.map(ToString::to_string),
            errors: standing.errors,
            best_index: standing.best_index,
            cost_usd,
            tokens: Tokens {
                input,
                cached_input,
                cache_write,
                output,
                estimated,
            },
            received_at: request.received_at,
            request: request.text.clone(),
            dry_run: request.is_dry,
        }
    }
}

/// A run in full.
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
    /// The diff of the best attempt.
    pub diff: Option<&'a str>,
    /// What was checked of the best attempt.
    pub report: Option<Report>,
    goal: &'a [String],
    plan: &'a str,
    /// What an engine said last in the attempt that it is making.
    answer_so_far: Option<String>,
    /// The question that the run waits on.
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
        watched: &'a WatchedRun,
        redactor: &Redactor,
    ) -> Result<Self, Error> {
        let mut deliveries = Vec::new();
        for message in &watched.messages {
            deliveries.push(DeliverySummary::of(store, message).await?);
        }
        let run = &watched.run;
        let pull_request = match &run.publishing.proposed {
            Some(pull) => Some(PullSummary::of(store, pull).await?),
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
            answer_so_far: run.answer_so_far().map(|text| redactor.redact(&text)),
            waits_for: run.questions.open.as_ref().map(|question| &question.id),
            answers: answers(run),
            reply: run
                .ending
                .as_ref()
                .and_then(|ending| ending.reply.as_deref()),
            deliveries,
            steps: steps::of(store, run, redactor).await?,
        })
    }
}

impl<'a> PullSummary<'a> {
    async fn of(store: &Store, pull: &'a Pull) -> Result<Self, Error> {
        let state = store.pull_requests().state(&pull.repo, pull.number).await?;
        Ok(Self {
            number: pull.number,
            url: &pull.url,
            state: state.unwrap_or(PullState::Open),
        })
    }
}

impl DeliverySummary {
    /// A retried dead letter is sent under a new key, so this reports on the last key that has a receipt.
    async fn of(store: &Store, message: &Outgoing) -> Result<Self, Error> {
        let mut key = message.key.clone();
        let mut receipt = store.outbox().receipt(&key).await?;
        while let Some(resent) = store.outbox().receipt(&key.again()).await? {
            key = key.again();
            receipt = Some(resent);
        }
        let (status, error) = match receipt.map(|receipt| receipt.value.state) {
            None | Some(DeliveryState::Sending) => ("queued", None),
            Some(DeliveryState::Failed { cause, .. }) => ("waiting", Some(cause)),
            Some(DeliveryState::Sent) => ("sent", None),
            Some(DeliveryState::Dead) => ("dead", None),
        };
        Ok(Self { key, status, error })
    }
}

fn answers(run: &Run) -> Vec<Answer> {
    let mut answers = Vec::new();
    for entry in &run.entries {
        if let Fact::Answered { answer } = &entry.fact {
            // A sequence in the store is no part of the public JSON.
            answers.push(Answer {
                request: None,
                ..answer.clone()
            });
        }
    }
    answers
}

#[derive(Serialize)]
pub struct DeadLetterSummary<'a> {
    pub id: &'a str,
    /// This is `run` or `reply`.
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

impl<'a> DeadLetterSummary<'a> {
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
