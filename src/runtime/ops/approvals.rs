//! Open questions, and deciding them. These fields are public: add to them, and never rename one.

use anyhow::{Context, ensure};
use chrono::Utc;
use ratchetd_core::event::{Answer, Signal, SignalKind, Timestamp, Verdict};
use ratchetd_core::id::{QuestionId, RunId, ThreadId};
use ratchetd_core::run::OpenQuestion;
use ratchetd_core::text::clip;
use serde::Serialize;

use super::Missing;
use crate::store::{Error, Store};

const LONGEST_NOTE: usize = 20_000;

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
    /// Whether it can be answered, and not only approved or rejected.
    pub fn accepts_text_answer(&self) -> bool {
        matches!(self.kind, "question" | "goal")
    }
}

impl From<OpenQuestion> for Pending {
    fn from(
        OpenQuestion {
            question,
            thread,
            requester,
            ..
        }: OpenQuestion,
    ) -> Self {
        Self {
            run: question.id.run(),
            id: question.id,
            agent: thread.agent().to_owned(),
            thread,
            kind: question.subject.name(),
            text: question.text,
            requester,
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

/// Oldest first.
pub async fn list(store: &Store) -> Result<Vec<Pending>, Error> {
    Ok(store
        .questions()
        .list_open()
        .await?
        .into_iter()
        .map(Pending::from)
        .collect())
}

/// By its ID, or by as much of it as no other open question shares.
pub async fn find(store: &Store, id: &str) -> anyhow::Result<Pending> {
    let open = match QuestionId::parse(id) {
        Some(whole) => store
            .questions()
            .get_open(&whole)
            .await?
            .into_iter()
            .map(Pending::from)
            .collect(),
        None => list(store).await?,
    };
    super::by_start(open, id, |pending| pending.id.to_string())?.with_context(|| {
        Missing(format!("nothing waits under {id:?}, which may have been decided already; `ratchetd approvals list` shows what does"))
    })
}

/// Like [`find`], but only a run's first question may be named by the start of its ID.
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

/// A worker applies it. An operator has the store in hand, and so needs to be on no list.
pub async fn decide(
    store: &Store,
    id: &QuestionId,
    verdict: Verdict,
    note: String,
    by: &str,
    is_operator: bool,
) -> Result<Result<(), Refusal>, Error> {
    let (open, at) = (store.questions().get_open(id).await?, Utc::now());
    let Some(OpenQuestion {
        question,
        thread,
        request,
        generation,
        ..
    }) = open.filter(|open| at < open.question.until)
    else {
        return Ok(Err(Refusal::Closed));
    };
    if !is_operator && !question.deciders.iter().any(|decider| decider == by) {
        return Ok(Err(Refusal::NotListed(by.to_owned())));
    }
    let answer = Answer {
        question: id.clone(),
        verdict,
        note: clip(note.trim(), LONGEST_NOTE).into_owned(),
        by: by.to_owned(),
        at,
        request: None,
    };
    let signal = Signal {
        run: id.run(),
        request,
        generation,
        kind: SignalKind::Answer(answer),
        by: by.to_owned(),
    };
    Ok(if store.signals().send(&thread.key(), &signal).await? {
        Ok(())
    } else {
        Err(Refusal::Closed)
    })
}
