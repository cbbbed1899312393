//! The RUNS stream: an outline of each ending, so that lists, totals and exports need not read the journals.

use ratchetd_core::id::ThreadKey;
use ratchetd_core::run::Outline;

use crate::store::nats::{JsonStream, Payloads, parse, serialize};
use crate::store::queue::{Queue, Source};
use crate::store::{Error, Scope, Store, Stored};

#[derive(Clone, Copy)]
pub struct RunIndex<'a> {
    pub(in crate::store) store: &'a Store,
}

impl<'a> RunIndex<'a> {
    /// Adding the same ending again does nothing.
    pub async fn add(self, thread: &ThreadKey, outline: &Outline) -> Result<(), Error> {
        let stream = self.stream();
        let subject = subject(thread, outline);
        // A scan reads only what fits in a message. Without details, readers go to the journal.
        if serialize(outline)?.len() > stream.max_inline_bytes {
            let bare = outline.clone().without_details();
            stream.write_once(&subject, &bare).await?;
        } else {
            stream.write_once(&subject, outline).await?;
        }
        Ok(())
    }

    pub async fn contains(self, thread: &ThreadKey, outline: &Outline) -> Result<bool, Error> {
        self.stream().contains(&subject(thread, outline)).await
    }

    /// Returns `None` once retention has removed the outline.
    pub async fn at(self, sequence: u64) -> Result<Option<Outline>, Error> {
        let stored = self.stream().at(sequence, "run.").await?;
        Ok(stored.map(|stored| stored.value))
    }

    /// Returns the thread's outlines, oldest first.
    pub async fn of_thread(self, thread: &ThreadKey) -> Result<Vec<Outline>, Error> {
        self.stream().values(&thread_subjects(thread)).await
    }

    /// Returns the outlines past `after`, of one agent or of all and without details, and the sequence to continue from.
    pub async fn list(
        self,
        agent: Option<&str>,
        after: u64,
    ) -> Result<(Vec<Stored<Outline>>, u64), Error> {
        self.scan(agent, after, Outline::without_details).await
    }

    /// As [`Self::list`], but returns what `keep` makes of each whole outline.
    pub async fn scan<T>(
        self,
        agent: Option<&str>,
        after: u64,
        keep: impl Fn(Outline) -> T,
    ) -> Result<(Vec<Stored<T>>, u64), Error> {
        let subjects = format!("run.{}.>", agent.unwrap_or("*"));
        let read = |subject: &str, _, payload: &[u8]| parse(subject, payload).map(&keep);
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
