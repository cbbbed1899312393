//! Lists and decides the questions that wait for a person.
//!
//! The JSON fields are public: add to them, and never rename one.

use anyhow::{Context, ensure};
use chrono::Utc;
use ratchetd_core::event::{Answer, Signal, SignalKind, Timestamp, Verdict};
use ratchetd_core::id::{QuestionId, RunId, ThreadId};
use ratchetd_core::run::OpenQuestion;
use ratchetd_core::text::clip;
use serde::Serialize;

use super::Missing;
use crate::store::{Error, Store};

const MAX_NOTE_LEN: usize = 20_000;

#[derive(Serialize)]
pub struct Pending {
    pub id: QuestionId,
    run: RunId,
    pub agent: String,
    thread: ThreadId,
    pub kind: &'static str,
    pub text: String,
    requester: String,
    approvers: Vec<String>,
    asked_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Pending {
    /// Returns whether it can be answered in words, and not only approved or rejected.
    pub fn accepts_text_answer(&self) -> bool {
        matches!(self.kind, "question" | "goal")
    }
}

impl From<OpenQuestion> for Pending {
    fn from(open: OpenQuestion) -> Self {
        let question = open.question;
        Self {
            run: question.id.run(),
            id: question.id,
            agent: open.thread.agent().to_owned(),
            thread: open.thread,
            kind: question.subject.name(),
            text: question.text,
            requester: open.requester,
            approvers: question.deciders,
            asked_at: question.since,
            expires_at: question.until,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it has been decided already, or its time is up")]
    Closed,
    #[error("{0} is not among those who may decide it")]
    NotListed(String),
}

/// Returns the open questions, oldest first.
pub async fn list(store: &Store) -> Result<Vec<Pending>, Error> {
    let open = store.questions().list_open().await?;
    Ok(open.into_iter().map(Pending::from).collect())
}

/// Finds an open question by its ID, or by a unique prefix of that.
pub async fn find(store: &Store, id: &str) -> anyhow::Result<Pending> {
    let open = match QuestionId::parse(id) {
        Some(whole_id) => {
            let open = store.questions().get_open(&whole_id).await?;
            open.into_iter().map(Pending::from).collect()
        }
        None => list(store).await?,
    };
    super::find_by_prefix(open, id, |pending| pending.id.to_string())?.with_context(|| {
        Missing(format!("nothing waits under {id:?}, which may have been decided already; `ratchetd approvals list` shows what does"))
    })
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
    let Some(open) = store.questions().get_open(id).await? else {
        return Ok(Err(Refusal::Closed));
    };
    let now = Utc::now();
    if now >= open.question.until {
        return Ok(Err(Refusal::Closed));
    }
    if !is_operator && !open.question.deciders.iter().any(|decider| decider == by) {
        return Ok(Err(Refusal::NotListed(by.to_owned())));
    }
    let answer = Answer {
        question: id.clone(),
        verdict,
        note: clip(note.trim(), MAX_NOTE_LEN).into_owned(),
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
    let is_first = store.signals().send(&open.thread.key(), &signal).await?;
    if !is_first {
        return Ok(Err(Refusal::Closed));
    }
    Ok(Ok(()))
}
