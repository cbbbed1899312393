//! The dead-letter queue. A letter is cleared by a null that follows it, so that a late copy cannot revive it.

use ratchetd_core::run::DeadLetter;
use serde::de::IgnoredAny;

use super::{Error, Store, Stored};

impl Store {
    pub async fn bury(&self, letter: &DeadLetter) -> Result<(), Error> {
        self.0
            .dead_letters
            .write_once(&format!("dlq.{}", letter.id), letter)
            .await
            .map(drop)
    }

    /// False if it was cleared already.
    pub async fn clear_dead_letter(&self, id: &str) -> Result<bool, Error> {
        let (log, subject) = (&self.0.dead_letters, format!("dlq.{id}"));
        let Some(Stored {
            sequence,
            value: Some(IgnoredAny),
        }) = log.last(&subject).await?
        else {
            return Ok(false);
        };
        let is_first = match log.append(&subject, sequence, &None::<DeadLetter>).await {
            Ok(_) => true,
            Err(Error::Conflict) => false,
            Err(error) => return Err(error),
        };
        log.remove_through(&subject, sequence).await?;
        Ok(is_first)
    }

    /// Those not yet cleared, oldest first.
    pub async fn dead_letters(&self) -> Result<Vec<DeadLetter>, Error> {
        let mut open = Vec::new();
        for Stored { sequence, value } in self
            .0
            .dead_letters
            .all::<Option<DeadLetter>>("dlq.*", 0)
            .await?
        {
            if let Some(letter) = value
                && self
                    .0
                    .dead_letters
                    .last_sequence(&format!("dlq.{}", letter.id))
                    .await?
                    == sequence
            {
                open.push(letter);
            }
        }
        Ok(open)
    }
}
