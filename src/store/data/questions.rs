//! An index of the questions that runs have put to people.
//!
//! The index may still hold a question that is closed. Only the thread's journal can say that one is open.

use futures_util::{StreamExt, TryStreamExt, stream};
use ratchetd_core::id::{QuestionId, ThreadKey};
use ratchetd_core::run::OpenQuestion;

use crate::store::state::{Key, keys};
use crate::store::{Error, Store};

const CONCURRENT_READS: usize = 32;

#[derive(Clone, Copy)]
pub struct Questions<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Questions<'_> {
    pub async fn add(self, asking: &OpenQuestion) -> Result<(), Error> {
        let key = keys::Question {
            id: &asking.question.id,
        };
        self.store.state().write_once(&key, asking).await?;
        Ok(())
    }

    pub async fn remove(self, id: &QuestionId) -> Result<(), Error> {
        let stream = &self.store.streams().state;
        match stream.last_raw(&keys::Question { id }.subject()).await? {
            Some(message) => stream.remove(&message).await,
            None => Ok(()),
        }
    }

    /// Returns whether the question is in the index or has an answer.
    pub async fn is_known(self, thread: &ThreadKey, id: &QuestionId) -> Result<bool, Error> {
        let is_indexed = self.store.state().contains(&keys::Question { id }).await?;
        let is_answered = self.store.signals().has_answer(thread, id).await?;
        Ok(is_indexed || is_answered)
    }

    /// Returns `None` once the question has been answered.
    pub async fn get_open(self, id: &QuestionId) -> Result<Option<OpenQuestion>, Error> {
        match self.store.state().get(&keys::Question { id }).await? {
            Some(asking) if self.is_open(&asking).await? => Ok(Some(asking)),
            _ => Ok(None),
        }
    }

    /// Returns the open questions, oldest first, and removes the closed ones from the index.
    pub async fn list_open(self) -> Result<Vec<OpenQuestion>, Error> {
        let stream = &self.store.streams().state;
        let sequences = stream.scan_sequences(keys::Question::KIND.pattern).await?;
        let questions: Vec<Option<OpenQuestion>> = stream::iter(sequences)
            .map(|sequence| self.read_or_prune(sequence))
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await?;
        Ok(questions.into_iter().flatten().collect())
    }

    /// Returns the question at `sequence` if it is open, and otherwise removes it.
    async fn read_or_prune(self, sequence: u64) -> Result<Option<OpenQuestion>, Error> {
        let prefix = keys::Question::KIND.pattern.trim_end_matches('*');
        let stream = &self.store.streams().state;
        let Some(stored) = stream.at::<OpenQuestion>(sequence, prefix).await? else {
            return Ok(None);
        };
        if self.is_open(&stored.value).await? {
            return Ok(Some(stored.value));
        }
        self.remove(&stored.value.question.id).await?;
        Ok(None)
    }

    async fn is_open(self, asking: &OpenQuestion) -> Result<bool, Error> {
        let last = self
            .store
            .journal()
            .last_record(&asking.thread.key())
            .await?;
        let Some(awaited) = last.and_then(|last| last.value.head.awaited) else {
            return Ok(false);
        };
        Ok(awaited.id == asking.question.id && awaited.answer.is_none())
    }
}
