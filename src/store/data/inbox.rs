//! The EVENTS stream: requests, and wake-ups for threads that have more to do. Each is written once.

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use ratchetd_core::event::{Request, Timestamp};
use ratchetd_core::id::{RunId, ThreadKey};

use crate::store::nats::{JsonStream, Payloads};
use crate::store::queue::{AGENT_CONSUMER_PREFIX, Queue, Source};
use crate::store::{Error, Scope, Store, Stored};

const CONCURRENT_READS: usize = 16;

#[derive(Clone, Copy)]
pub struct Inbox<'a> {
    pub(in crate::store) store: &'a Store,
}

/// What can be told about a request without reading its payload.
pub struct Listing {
    pub run: RunId,
    pub thread: ThreadKey,
    pub at: Timestamp,
}

impl<'a> Inbox<'a> {
    /// Queues a request. Returns false if its event was seen before.
    pub async fn submit(self, request: &Request) -> Result<bool, Error> {
        self.store.health().require_free_space()?;
        let subject = request_subject(&request.thread.key(), &request.run_id());
        let _arrival = self.store.bursts().arrival();
        self.stream().write_once(&subject, request).await
    }

    /// Puts the thread at the back of its agent's queue. A second wake-up with the same `cause` does nothing.
    pub async fn wake(self, thread: &ThreadKey, cause: &str) -> Result<(), Error> {
        let subject = format!("wake.{thread}.{cause}");
        self.stream().write_once(&subject, &()).await?;
        Ok(())
    }

    pub fn queue(self, scope: &Scope) -> Queue {
        Queue::new(self.store, Source::Inbox, scope)
    }

    /// Lists every agent that has ever had a queue, whether or not it is still configured.
    pub async fn agents_with_queues(self) -> Result<Vec<String>, Error> {
        let consumers = self.stream().raw.consumer_names().try_collect().await;
        let consumers: Vec<String> = consumers.map_err(Error::unavailable)?;
        let agents = consumers
            .iter()
            .filter_map(|name| name.strip_prefix(AGENT_CONSUMER_PREFIX));
        Ok(agents.map(str::to_owned).collect())
    }

    pub async fn get(
        self,
        thread: &ThreadKey,
        run: &RunId,
    ) -> Result<Option<Stored<Request>>, Error> {
        self.stream().last(&request_subject(thread, run)).await
    }

    /// Looks for a run's request in every thread.
    pub async fn find(self, run: &RunId) -> Result<Option<Stored<Request>>, Error> {
        self.stream().last(&format!("ev.*.*.{run}")).await
    }

    /// Returns `None` once retention has removed the request.
    pub async fn at(self, sequence: u64) -> Result<Option<Request>, Error> {
        let stored = self.stream().at(sequence, "ev.").await?;
        Ok(stored.map(|stored| stored.value))
    }

    /// Returns the sequence of the thread's last request, or 0.
    pub async fn newest_sequence(self, thread: &ThreadKey) -> Result<u64, Error> {
        self.stream().last_sequence(&thread_subjects(thread)).await
    }

    /// Returns the thread's first request past `after`. The server searches from there, so pass the highest sequence
    /// that is known to be safe.
    pub async fn next(
        self,
        thread: &ThreadKey,
        after: u64,
    ) -> Result<Option<Stored<Request>>, Error> {
        self.stream().next(&thread_subjects(thread), after).await
    }

    /// Returns every request of the thread, oldest first.
    pub async fn of_thread(self, thread: &ThreadKey) -> Result<Vec<Stored<Request>>, Error> {
        self.stream().all(&thread_subjects(thread), 0).await
    }

    pub async fn newest_first(
        self,
    ) -> Result<impl Stream<Item = Result<Stored<Request>, Error>>, Error> {
        let events = self.stream();
        let state = events.info().await?.state;
        let sequences = state.first_sequence.max(1)..=state.last_sequence;
        Ok(stream::iter(sequences.rev())
            .map(move |sequence| events.at(sequence, "ev."))
            .buffered(CONCURRENT_READS)
            .try_filter_map(async |found| Ok(found)))
    }

    /// Lists the requests past `after`, and returns the sequence to continue from.
    pub async fn listings(self, after: u64) -> Result<(Vec<Stored<Listing>>, u64), Error> {
        let read = |subject: &str, at, _: &[u8]| {
            let run = subject.rsplit('.').next().and_then(RunId::parse);
            match (run, ThreadKey::in_subject(subject)) {
                (Some(run), Some(thread)) => Ok(Listing { run, thread, at }),
                _ => Err(Error::Damaged(format!("{subject} names no run"))),
            }
        };
        self.stream()
            .scan("ev.>", after, Payloads::Skip, read)
            .await
    }

    /// Counts requests and wake-ups together, which gives an upper bound on the requests.
    pub async fn message_count(self) -> Result<u64, Error> {
        Ok(self.stream().info().await?.state.messages)
    }

    /// Returns whether no request was ever stored.
    pub async fn is_unused(self) -> Result<bool, Error> {
        Ok(self.stream().info().await?.state.last_sequence == 0)
    }

    fn stream(self) -> &'a JsonStream {
        &self.store.streams().events
    }
}

fn request_subject(thread: &ThreadKey, run: &RunId) -> String {
    format!("ev.{thread}.{run}")
}

fn thread_subjects(thread: &ThreadKey) -> String {
    format!("ev.{thread}.*")
}
