//! Retries a dead letter, drops it, or closes it for a new run. Whichever is asked for first is the one that happens.

use anyhow::{bail, ensure};
use ratchetd_core::id::digest;
use ratchetd_core::message::Outgoing;
use ratchetd_core::run::{DeadItem, DeadLetter};
use serde::{Deserialize, Serialize};

use super::{ActionReport, Operator, Refused, WatchedRun};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Retry,
    Drop,
    /// The request is queued as a new run, whose ID follows from this key.
    Rerun {
        key: String,
    },
}

impl Operator<'_> {
    pub async fn retry(&self, letter: &DeadLetter) -> anyhow::Result<ActionReport> {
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
        Ok(ActionReport::about(run, message))
    }

    pub async fn drop_dead_letter(&self, letter: &DeadLetter) -> anyhow::Result<ActionReport> {
        let work = async {
            self.record_choice(letter, Choice::Drop).await?;
            Ok(self.store.dead_letters().clear(&letter.id).await?)
        };
        self.audited_with("drop", &letter.id, work, |is_new| *is_new)
            .await?;
        Ok(ActionReport::about(
            &letter.run,
            format!("Dropped {}.", letter.id),
        ))
    }

    /// Sends the retry signal. A worker applies it and clears the dead letter. Returns false if it was sent before.
    async fn resume_run(&self, letter: &DeadLetter, generation: u32) -> anyhow::Result<bool> {
        let watched = WatchedRun::find(self.store, letter.run.as_str()).await?;
        ensure!(
            watched.run.generation == generation,
            Refused(format!("{} has been retried already", letter.id))
        );
        let signal = watched.retry_signal(&self.name)?;
        self.record_choice(letter, Choice::Retry).await?;
        let thread = letter.thread.key();
        Ok(self.store.signals().send(&thread, &signal).await?)
    }

    /// Queues the reply under a new key. Returns false if another retry has cleared the dead letter already.
    async fn send_again(&self, letter: &DeadLetter, reply: &Outgoing) -> anyhow::Result<bool> {
        self.record_choice(letter, Choice::Retry).await?;
        let again = Outgoing {
            key: reply.key.again(),
            after: None,
            ..reply.clone()
        };
        self.store.outbox().enqueue(&again).await?;
        Ok(self.store.dead_letters().clear(&letter.id).await?)
    }

    /// Reserves the dead letter `id` for a new run, and returns the key of that run.
    ///
    /// Every caller gets the first one's key, so the request runs once, even if a crash cut the first call short.
    pub(super) async fn choose_rerun(&self, id: &str, key: String) -> anyhow::Result<String> {
        let choice = Choice::Rerun { key: key.clone() };
        match self.first_choice(id, choice).await? {
            Choice::Rerun { key: first } => Ok(first),
            Choice::Drop => Ok(key),
            Choice::Retry => bail!(Refused(format!(
                "{id} is being retried, so it cannot also be run again"
            ))),
        }
    }

    /// Stores `choice`, and refuses if one that rules it out was stored first. The same choice may be made again, which
    /// finishes an action that a crash cut short.
    async fn record_choice(&self, letter: &DeadLetter, choice: Choice) -> anyhow::Result<()> {
        let id = &letter.id;
        let first = self.first_choice(id, choice.clone()).await?;
        let refusal = match (first, choice) {
            (Choice::Retry, Choice::Drop) => "is being retried, so it cannot be dropped",
            (Choice::Drop, Choice::Retry) => "has been dropped, so it cannot be retried",
            (Choice::Rerun { .. }, Choice::Retry) => "has been run again, so it cannot be retried",
            _ => return Ok(()),
        };
        bail!(Refused(format!("{id} {refusal}")))
    }

    async fn first_choice(&self, id: &str, choice: Choice) -> anyhow::Result<Choice> {
        let key = digest(&["dead letter", id]);
        let saved = self.store.saved_values();
        Ok(saved.get_or_insert(&key, choice).await?)
    }
}
