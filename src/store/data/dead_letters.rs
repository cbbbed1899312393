//! The DLQ stream. A letter is cleared by a null that follows it, so that a late copy cannot bring it back.

use ratchetd_core::run::DeadLetter;
use serde::de::IgnoredAny;

use crate::store::nats::JsonStream;
use crate::store::{Error, Store, Stored};

#[derive(Clone, Copy)]
pub struct DeadLetters<'a> {
    pub(in crate::store) store: &'a Store,
}

impl<'a> DeadLetters<'a> {
    /// Does nothing if a letter with this ID was added before, even if that one has been cleared.
    pub async fn add(self, letter: &DeadLetter) -> Result<(), Error> {
        self.stream()
            .write_once(&subject(&letter.id), letter)
            .await?;
        Ok(())
    }

    /// Returns false if the letter was cleared already.
    pub async fn clear(self, id: &str) -> Result<bool, Error> {
        let subject = subject(id);
        let last = self.stream().last(&subject).await?;
        let Some(Stored {
            sequence,
            value: Some(IgnoredAny),
        }) = last
        else {
            return Ok(false);
        };
        let is_first = match self
            .stream()
            .append(&subject, sequence, &None::<DeadLetter>)
            .await
        {
            Ok(_) => true,
            Err(Error::Conflict) => false,
            Err(error) => return Err(error),
        };
        self.stream().remove_through(&subject, sequence).await?;
        Ok(is_first)
    }

    /// Returns the letters that have not been cleared, oldest first.
    pub async fn list(self) -> Result<Vec<DeadLetter>, Error> {
        let mut open = Vec::new();
        for stored in self.stream().all::<Option<DeadLetter>>("dlq.*", 0).await? {
            if let Some(letter) = stored.value
                && self.stream().last_sequence(&subject(&letter.id)).await? == stored.sequence
            {
                open.push(letter);
            }
        }
        Ok(open)
    }

    fn stream(self) -> &'a JsonStream {
        &self.store.streams().dead_letters
    }
}

fn subject(id: &str) -> String {
    format!("dlq.{id}")
}
