//! The list of open questions. It may hold closed ones too: only a thread's journal tells.

use super::{Error, Store};
use crate::id::QuestionId;
use crate::run::Asking;

impl Store {
    pub async fn list_question(&self, asking: &Asking) -> Result<(), Error> {
        self.0.state.write_once(&subject(&asking.question.id), asking).await.map(drop)
    }

    /// `None` once it has been answered.
    pub async fn open_question(&self, id: &QuestionId) -> Result<Option<Asking>, Error> {
        let Some(listed) = self.0.state.last::<Asking>(&subject(id)).await? else { return Ok(None) };
        Ok(self.is_open(&listed.value).await?.then_some(listed.value))
    }

    /// Oldest first. Closed ones are cleared away meanwhile.
    pub async fn open_questions(&self) -> Result<Vec<Asking>, Error> {
        let (log, mut after, mut open) = (&self.0.state, 0, Vec::new());
        while let Some(listed) = log.sealed_next("state.question.*", after).await? {
            after = listed.sequence();
            match log.unseal(&listed).await? {
                asking if self.is_open(&asking).await? => open.push(asking),
                _ => log.remove(&listed).await?,
            }
        }
        Ok(open)
    }

    async fn is_open(&self, Asking { question, thread, .. }: &Asking) -> Result<bool, Error> {
        let awaited = self.last_record(&thread.key()).await?.and_then(|last| last.value.head.awaited);
        Ok(awaited.is_some_and(|awaited| awaited.id == question.id && awaited.answer.is_none()))
    }
}

fn subject(id: &QuestionId) -> String {
    format!("state.question.{id}")
}
