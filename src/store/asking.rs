//! The list of open questions. It may hold closed ones too: only a thread's journal tells.

use futures_util::{StreamExt, TryStreamExt, stream};
use ratchetd_core::id::{QuestionId, ThreadKey};
use ratchetd_core::run::Asking;

use super::{Error, Store};

const READ_AT_ONCE: usize = 32;

impl Store {
    pub async fn list_question(&self, asking: &Asking) -> Result<(), Error> {
        self.0
            .state
            .write_once(&subject(&asking.question.id), asking)
            .await
            .map(drop)
    }

    /// Whether the question is listed, or has an answer.
    pub async fn has_trace_of(&self, thread: &ThreadKey, id: &QuestionId) -> Result<bool, Error> {
        let listed = self.0.state.last_sequence(&subject(id)).await?;
        let answered = self
            .0
            .signals
            .last_sequence(&format!("sig.{thread}.{id}"))
            .await?;
        Ok(listed > 0 || answered > 0)
    }

    /// `None` once it has been answered.
    pub async fn open_question(&self, id: &QuestionId) -> Result<Option<Asking>, Error> {
        let Some(listed) = self.0.state.last::<Asking>(&subject(id)).await? else {
            return Ok(None);
        };
        Ok(self.is_open(&listed.value).await?.then_some(listed.value))
    }

    /// Oldest first.
    pub async fn open_questions(&self) -> Result<Vec<Asking>, Error> {
        let (listed, _) = self
            .0
            .state
            .scan("state.question.*", 0, false, |_, _, _| Ok(()))
            .await?;
        let read = stream::iter(listed)
            .map(|listed| self.still_open(listed.sequence))
            .buffered(READ_AT_ONCE);
        Ok(read
            .try_collect::<Vec<_>>()
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    async fn still_open(&self, sequence: u64) -> Result<Option<Asking>, Error> {
        let Some(listed) = self
            .0
            .state
            .at::<Asking>(sequence, "state.question.")
            .await?
        else {
            return Ok(None);
        };
        if self.is_open(&listed.value).await? {
            return Ok(Some(listed.value));
        }
        self.unlist_question(&listed.value.question.id)
            .await
            .map(|()| None)
    }

    pub async fn unlist_question(&self, id: &QuestionId) -> Result<(), Error> {
        match self.0.state.sealed_last(&subject(id)).await? {
            Some(listed) => self.0.state.remove(&listed).await,
            None => Ok(()),
        }
    }

    async fn is_open(
        &self,
        Asking {
            question, thread, ..
        }: &Asking,
    ) -> Result<bool, Error> {
        let awaited = self
            .last_record(&thread.key())
            .await?
            .and_then(|last| last.value.head.awaited);
        Ok(awaited.is_some_and(|awaited| awaited.id == question.id && awaited.answer.is_none()))
    }
}

fn subject(id: &QuestionId) -> String {
    format!("state.question.{id}")
}
