//! Lists and decides the questions that wait for a person.
//!
//! The JSON fields are public: add to them, and never rename one.

use anyhow::{bail, ensure};
use chrono::Utc;
use futures_util::{StreamExt, TryStreamExt, stream};
use ratchetd_core::event::{Answer, Signal, SignalKind, Timestamp, Verdict};
use ratchetd_core::id::{QuestionId, RunId, ThreadId, ThreadKey};
use ratchetd_core::run::{OpenQuestion, Question, Subject};
use serde::Serialize;

use super::Missing;
use crate::store::{Error, Store};

const MAX_NOTE_LEN: usize = 20_000;
const CONCURRENT_READS: usize = 32;

#[derive(Serialize)]
pub struct Pending {
    pub id: QuestionId,
    run: RunId,
    pub agent: String,
    thread: ThreadId,
    pub kind: &'static str,
    pub text: String,
    /// What the run was asked to do.
    request: String,
    requester: String,
    approvers: Vec<String>,
    asked_at: Timestamp,
    pub expires_at: Timestamp,
    approves_on_timeout: bool,
    rejection_ends_run: EndsRun,
}

/// When a rejection is sure to end the run.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum EndsRun {
    Always,
    WithoutNote,
    No,
}

impl EndsRun {
    /// Follows what `Run` does with an answer.
    fn on_rejecting(question: &Question) -> Self {
        // A sub-agent's end is only a result for the run that called it.
        if !question.lineage.is_empty() {
            return Self::No;
        }
        match question.subject {
            Subject::Goal => Self::Always,
            Subject::Publishing { may_retry, .. } if !may_retry => Self::Always,
            Subject::Criterion { .. } | Subject::Pushing { .. } if question.is_last_attempt => {
                Self::Always
            }
            Subject::Publishing { .. } | Subject::Pushing { .. } | Subject::Repository { .. } => {
                Self::WithoutNote
            }
            Subject::Criterion { .. } | Subject::Tool | Subject::User => Self::No,
        }
    }
}

impl Pending {
    /// Returns whether it can be answered in words, and not only approved or rejected.
    pub fn accepts_text_answer(&self) -> bool {
        matches!(self.kind, "question" | "goal" | "repository")
    }

    async fn of(store: &Store, open: OpenQuestion) -> Result<Self, Error> {
        let question = open.question;
        let run = question.id.run();
        let request = store.inbox().get(&open.thread.key(), &run).await?;
        Ok(Self {
            rejection_ends_run: EndsRun::on_rejecting(&question),
            run,
            id: question.id,
            agent: open.thread.agent().to_owned(),
            thread: open.thread,
            kind: question.subject.name(),
            text: question.text,
            request: request.map(|stored| stored.value.text).unwrap_or_default(),
            requester: open.requester,
            approvers: question.deciders,
            asked_at: question.since,
            expires_at: question.until,
            approves_on_timeout: question.approves_on_timeout,
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// This holds what closed the question.
    #[error("{0}")]
    Closed(String),
    #[error("{0} is not among those who may decide it")]
    NotListed(String),
    #[error(
        "the note has {0} bytes, and the limit is {MAX_NOTE_LEN}; shorten it, and decide again"
    )]
    NoteTooLong(usize),
}

/// Returns the open questions, oldest first.
pub async fn list(store: &Store) -> Result<Vec<Pending>, Error> {
    stream::iter(store.questions().list_open().await?)
        .map(|open| Pending::of(store, open))
        .buffered(CONCURRENT_READS)
        .try_collect()
        .await
}

/// Finds an open question by its ID, or by a unique prefix of that.
pub async fn find(store: &Store, id: &str) -> anyhow::Result<Pending> {
    let whole_id = QuestionId::parse(id);
    let open = match &whole_id {
        Some(whole_id) => Vec::from_iter(store.questions().get_open(whole_id).await?),
        None => store.questions().list_open().await?,
    };
    if let Some(open) = super::find_by_prefix(open, id, |open| open.question.id.to_string())? {
        return Ok(Pending::of(store, open).await?);
    }
    if let Some(whole_id) = &whole_id
        && let Some(decision) = describe_decision(store, whole_id).await?
    {
        bail!(Missing(decision));
    }
    bail!(Missing(format!(
        "nothing waits under {id:?}: it may have been decided already, or its run may have ended; `ratchetd approvals list` shows what waits"
    )))
}

/// Says which decision counted, if there was one.
async fn describe_decision(store: &Store, id: &QuestionId) -> Result<Option<String>, Error> {
    match store.inbox().find(&id.run()).await? {
        Some(request) => describe_decision_in(store, &request.value.thread.key(), id).await,
        None => Ok(None),
    }
}

/// The note is left out, because this can be posted where the question was not.
async fn describe_decision_in(
    store: &Store,
    thread: &ThreadKey,
    id: &QuestionId,
) -> Result<Option<String>, Error> {
    let answer = store.signals().answer(thread, id).await?;
    Ok(answer.map(|answer| {
        let without_note = Answer {
            note: String::new(),
            ..answer
        };
        format!(
            "it has been decided already: it was {}",
            without_note.describe()
        )
    }))
}

/// Like [`find`], but only a run's first question may be named by a prefix of its ID.
///
/// A run's questions differ only at the end of their IDs. A shortened ID that was repeated, or sent late, would
/// otherwise decide the next question, which nobody has read.
pub async fn find_to_decide(store: &Store, id: &str) -> anyhow::Result<Pending> {
    let pending = find(store, id).await?;
    let whole = &pending.id;
    let is_first = *whole == QuestionId::new(&pending.run, 1);
    ensure!(
        is_first || id.trim().eq_ignore_ascii_case(&whole.to_string()),
        "this run has asked more than one question, so give the whole ID; `ratchetd approvals show {whole}` shows the one that waits"
    );
    Ok(pending)
}

/// Stores a decision as a signal, which a worker then applies. An operator can write to the store anyway, and so need
/// not be among the question's deciders.
pub async fn decide(
    store: &Store,
    id: &QuestionId,
    verdict: Verdict,
    note: String,
    by: &str,
    is_operator: bool,
) -> Result<Result<(), Refusal>, Error> {
    let closed = |decision: Option<String>| {
        let unknown = || "it has been decided already, or its run has ended".to_owned();
        Refusal::Closed(decision.unwrap_or_else(unknown))
    };
    let Some(open) = store.questions().get_open(id).await? else {
        return Ok(Err(closed(describe_decision(store, id).await?)));
    };
    let thread = open.thread.key();
    let now = Utc::now();
    if now >= open.question.until {
        let time_is_up = if open.question.approves_on_timeout {
            "its time is up, so it counts as approved"
        } else {
            "its time is up"
        };
        let decision = describe_decision_in(store, &thread, id).await?;
        return Ok(Err(closed(decision.or(Some(time_is_up.to_owned())))));
    }
    if !is_operator && !open.question.deciders.iter().any(|decider| decider == by) {
        return Ok(Err(Refusal::NotListed(by.to_owned())));
    }
    let note = note.trim();
    if note.len() > MAX_NOTE_LEN {
        return Ok(Err(Refusal::NoteTooLong(note.len())));
    }
    let answer = Answer {
        question: id.clone(),
        verdict,
        note: note.to_owned(),
        by: by.to_owned(),
        at: now,
        request: None,
    };
    let signal = Signal {
        run: id.run(),
        request: open.request,
        generation: open.generation,
        kind: SignalKind::Answer(answer),
        by: by.to_owned(),
    };
    let is_first = store.signals().send(&thread, &signal).await?;
    if !is_first {
        return Ok(Err(closed(describe_decision_in(store, &thread, id).await?)));
    }
    Ok(Ok(()))
}
