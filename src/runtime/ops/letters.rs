//! Retries or drops a dead letter. Whichever of the two is asked for first is the one that happens.

use anyhow::ensure;
use ratchetd_core::event::SignalKind;
use ratchetd_core::id::digest;
use ratchetd_core::message::Outgoing;
use ratchetd_core::run::{DeadItem, DeadLetter};
use serde::{Deserialize, Serialize};

use super::{Done, Operator, Refused, Watched};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Retry,
    Drop,
}

impl Operator<'_> {
    pub async fn retry(&self, letter: &DeadLetter) -> anyhow::Result<Done> {
        let run = &letter.run;
        let message = match &letter.item {
            DeadItem::Run { generation, .. } => {
                let work = self.resume_run(letter, *generation);
                self.audited_with("retry", run.as_str(), work, |is_new| *is_new)
                    .await?;
                format!("Run {run} is being tried again.")
            }
            DeadItem::Message(reply) => {
                let work = self.send_again(letter, reply);
                self.audited_with("retry", &letter.id, work, |is_new| *is_new)
                    .await?;
                format!("The reply of run {run} is queued again.")
            }
        };
        Ok(Done::about(run, message))
    }

    pub async fn drop_letter(&self, letter: &DeadLetter) -> anyhow::Result<Done> {
        let work = async {
            self.choose(letter, Choice::Drop).await?;
            Ok(self.store.dead_letters().clear(&letter.id).await?)
        };
        self.audited_with("drop", &letter.id, work, |is_new| *is_new)
            .await?;
        Ok(Done::about(&letter.run, format!("Dropped {}.", letter.id)))
    }

    /// A worker applies the signal, and clears the letter. False if the signal was there already.
    async fn resume_run(&self, letter: &DeadLetter, generation: u32) -> anyhow::Result<bool> {
        let watched = Watched::find(self.store, letter.run.as_str()).await?;
        ensure!(
            watched.run.generation == generation,
            Refused(format!("{} has been retried already", letter.id))
        );
        let signal = watched.signal(SignalKind::Retry, &self.name)?;
        self.choose(letter, Choice::Retry).await?;
        Ok(self
            .store
            .signals()
            .send(&letter.thread.key(), &signal)
            .await?)
    }

    /// False if another retry has done it.
    async fn send_again(&self, letter: &DeadLetter, reply: &Outgoing) -> anyhow::Result<bool> {
        self.choose(letter, Choice::Retry).await?;
        let again = Outgoing {
            key: reply.key.again(),
            after: None,
            ..reply.clone()
        };
        self.store.outbox().enqueue(&again).await?;
        Ok(self.store.dead_letters().clear(&letter.id).await?)
    }

    /// The same choice may be made again, which finishes an action that a crash cut short.
    async fn choose(&self, letter: &DeadLetter, choice: Choice) -> anyhow::Result<()> {
        let key = digest(&["dead letter", &letter.id]);
        let first = self
            .store
            .saved_values()
            .get_or_insert(&key, choice)
            .await?;
        let id = &letter.id;
        ensure!(
            first == choice,
            Refused(match first {
                Choice::Retry => format!("{id} is being retried, so it cannot be dropped"),
                Choice::Drop => format!("{id} has been dropped, so it cannot be retried"),
            })
        );
        Ok(())
    }
}
