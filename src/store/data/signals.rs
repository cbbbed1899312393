//! The SIGNALS stream: what must reach a thread without waiting in its inbox.
//!
//! Signals and commands are stored, each once. A nudge is not stored: it only tells the worker that holds a thread
//! to look now.

use std::time::Duration;

use async_nats::RequestErrorKind;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use ratchetd_core::event::{Answer, Request, Signal, SignalKind, StoredCommand};
use ratchetd_core::id::{QuestionId, RunId, ThreadKey};

use crate::store::nats::JsonStream;
use crate::store::queue::{Queue, Source};
use crate::store::state::keys;
use crate::store::{Error, Scope, Store, Stored};

/// The server has this long to say that nobody listens for a nudge.
const NO_RESPONDERS_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Signals<'a> {
    pub(in crate::store) store: &'a Store,
}

impl<'a> Signals<'a> {
    /// Returns false if the same signal was sent before. A question takes one answer, so the first wins.
    pub async fn send(self, thread: &ThreadKey, signal: &Signal) -> Result<bool, Error> {
        let subject = match &signal.kind {
            SignalKind::Cancel | SignalKind::Withdraw => action_subject(thread, signal, "cancel"),
            SignalKind::Retry => action_subject(thread, signal, "retry"),
            SignalKind::Answer(answer) => answer_subject(thread, &answer.question),
        };
        self.stream().write_once(&subject, signal).await
    }

    /// Stores `cancel` on the subject that a retry of its run would need, so that no retry can follow. Returns false
    /// if that subject is already taken.
    pub async fn block_retry(self, thread: &ThreadKey, cancel: &Signal) -> Result<bool, Error> {
        let subject = action_subject(thread, cancel, "retry");
        self.stream().write_once(&subject, cancel).await
    }

    /// Returns the thread's first signal past sequence `after`.
    pub async fn next(
        self,
        thread: &ThreadKey,
        after: u64,
    ) -> Result<Option<Stored<Signal>>, Error> {
        self.stream().next(&format!("sig.{thread}.*"), after).await
    }

    /// Returns the answer that counts, even if no worker has applied it yet.
    pub async fn answer(
        self,
        thread: &ThreadKey,
        question: &QuestionId,
    ) -> Result<Option<Answer>, Error> {
        let subject = answer_subject(thread, question);
        let stored = self.stream().last::<Signal>(&subject).await?;
        Ok(stored.and_then(|stored| match stored.value.kind {
            SignalKind::Answer(answer) => Some(answer),
            SignalKind::Cancel | SignalKind::Withdraw | SignalKind::Retry => None,
        }))
    }

    pub(super) async fn has_answer(
        self,
        thread: &ThreadKey,
        question: &QuestionId,
    ) -> Result<bool, Error> {
        self.stream()
            .contains(&answer_subject(thread, question))
            .await
    }

    pub fn queue(self, scope: &Scope) -> Queue {
        Queue::new(self.store, Source::Signals, scope)
    }

    /// Queues a command from a thread, such as `stop`. A worker authorizes it and then turns it into signals. Returns
    /// false if it was queued before.
    pub async fn submit_command(self, command: &StoredCommand) -> Result<bool, Error> {
        self.stream()
            .write_once(&command_subject(&command.message), command)
            .await
    }

    /// Returns whether `message` was queued as a command.
    pub async fn has_command(self, message: &Request) -> Result<bool, Error> {
        self.stream().contains(&command_subject(message)).await
    }

    pub async fn is_command_done(self, id: &RunId) -> Result<bool, Error> {
        self.store.state().contains(&keys::CommandDone { id }).await
    }

    pub async fn mark_command_done(self, id: &RunId) -> Result<(), Error> {
        self.store
            .state()
            .write_once(&keys::CommandDone { id }, &())
            .await?;
        Ok(())
    }

    /// Asks the thread's holder to look for signals now. Returns false if no worker holds the thread.
    pub async fn nudge(self, thread: &ThreadKey) -> Result<bool, Error> {
        // A holder never answers. Only the server does, to say that nobody listens.
        let request = async_nats::Request::new().timeout(Some(NO_RESPONDERS_TIMEOUT));
        let answer = self
            .store
            .client()
            .send_request(nudge_subject(thread), request)
            .await;
        match answer.map_err(|error| error.kind()) {
            Ok(_) | Err(RequestErrorKind::TimedOut) => Ok(true),
            Err(RequestErrorKind::NoResponders) => Ok(false),
            Err(other) => Err(Error::unavailable(other)),
        }
    }

    /// Tells the thread's holder, if it has one, that a request has come. This may be lost.
    pub async fn nudge_without_waiting(self, thread: &ThreadKey) {
        self.store
            .client()
            .publish(nudge_subject(thread), Bytes::new())
            .await
            .ok();
    }

    /// Subscribes to the thread's nudges.
    pub async fn nudges(self, thread: &ThreadKey) -> Result<impl Stream<Item = ()> + use<>, Error> {
        let nudges = self.store.client().subscribe(nudge_subject(thread)).await;
        Ok(nudges.map_err(Error::unavailable)?.map(drop))
    }

    fn stream(self) -> &'a JsonStream {
        &self.store.streams().signals
    }
}

fn action_subject(thread: &ThreadKey, signal: &Signal, action: &str) -> String {
    format!("sig.{thread}.{}-{}-{action}", signal.run, signal.generation)
}

fn answer_subject(thread: &ThreadKey, question: &QuestionId) -> String {
    format!("sig.{thread}.{question}")
}

fn command_subject(message: &Request) -> String {
    format!("sig.{}.order.{}", message.thread.key(), message.run_id())
}

fn nudge_subject(thread: &ThreadKey) -> String {
    format!("nudge.{thread}")
}
