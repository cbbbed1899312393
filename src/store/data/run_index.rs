//! The RUNS stream: an outline of each ending, so that lists, totals and exports need not read the journals.

use ratchetd_core::id::ThreadKey;
use ratchetd_core::run::Outline;

use crate::store::nats::{JsonStream, Payloads, parse};
use crate::store::queue::{Queue, Source};
use crate::store::{Error, Scope, Store, Stored};

#[derive(Clone, Copy)]
pub struct RunIndex<'a> {
    pub(in crate::store) store: &'a Store,
}

impl<'a> RunIndex<'a> {
    /// Adding the same ending again does nothing.
    pub async fn add(self, thread: &ThreadKey, outline: &Outline) -> Result<(), Error> {
        self.stream()
            .write_once(&subject(thread, outline), outline)
            .await?;
        Ok(())
    }

    pub async fn contains(self, thread: &ThreadKey, outline: &Outline) -> Result<bool, Error> {
        self.stream().contains(&subject(thread, outline)).await
    }

    /// Returns the thread's outlines, oldest first.
    pub async fn of_thread(self, thread: &ThreadKey) -> Result<Vec<Outline>, Error> {
        self.stream().values(&thread_subjects(thread)).await
    }

    /// Returns the outlines past `after`, of one agent or of all, and the sequence to continue from.
    pub async fn list(
        self,
        agent: Option<&str>,
        after: u64,
    ) -> Result<(Vec<Stored<Outline>>, u64), Error> {
        let subjects = format!("run.{}.>", agent.unwrap_or("*"));
        let read = |subject: &str, _, payload: &[u8]| parse(subject, payload);
        self.stream()
            .scan(&subjects, after, Payloads::Fetch, read)
            .await
    }

    /// The queue delivers the runs that end after it is first used.
    pub fn export_queue(self) -> Queue {
        Queue::new(self.store, Source::RunIndex, &Scope::All)
    }

    /// Removes the queue if there is one, so that runs which end while exporting is off are not exported later.
    pub async fn remove_export_queue(self) {
        self.export_queue().delete_consumer().await;
    }

    /// Returns the sequence of the thread's last outline, or 0.
    pub(in crate::store) async fn newest_sequence(self, thread: &ThreadKey) -> Result<u64, Error> {
        self.stream().last_sequence(&thread_subjects(thread)).await
    }

    /// Removes the thread's outlines up to and including sequence `last`.
    pub(in crate::store) async fn remove_through(
        self,
        thread: &ThreadKey,
        last: u64,
    ) -> Result<(), Error> {
        self.stream()
            .remove_through(&thread_subjects(thread), last)
            .await
    }

    fn stream(self) -> &'a JsonStream {
        &self.store.streams().runs
    }
}

fn subject(thread: &ThreadKey, outline: &Outline) -> String {
    format!(
        "run.{thread}.{}-{}-{}",
        outline.run, outline.generation, outline.status
    )
}

fn thread_subjects(thread: &ThreadKey) -> String {
    format!("run.{thread}.*")
}
