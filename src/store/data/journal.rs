//! Each thread's journal: one subject, on which every append names the record that it follows.

use std::collections::BTreeMap;

use ratchetd_core::event::Request;
use ratchetd_core::id::ThreadKey;
use ratchetd_core::run::{Record, Run};

use crate::store::nats::{JOURNAL_SHARDS, JsonStream, serialize_as};
use crate::store::{Error, Store, Stored};

/// Stands in for the agent of a thread that is known only from its journal, whose subject names none. No real agent
/// can have this name.
pub const UNKNOWN_AGENT: &str = "@unknown";

#[derive(Clone, Copy)]
pub struct Journal<'a> {
    pub(in crate::store) store: &'a Store,
}

impl<'a> Journal<'a> {
    /// Appends `record` after the record at sequence `after`, and returns its own sequence. [`Error::Conflict`] means
    /// that the thread has another writer now.
    pub async fn append(
        self,
        thread: &ThreadKey,
        after: u64,
        record: &Record,
    ) -> Result<u64, Error> {
        let (stream, subject) = self.locate(thread);
        let json = serialize_as(record.format(), record)?;
        stream.append_json(&subject, after, json).await
    }

    pub async fn last_record(self, thread: &ThreadKey) -> Result<Option<Stored<Record>>, Error> {
        let (stream, subject) = self.locate(thread);
        stream.last(&subject).await
    }

    /// Returns the thread's records past sequence `after`, oldest first, without those that have expired.
    pub async fn records(
        self,
        thread: &ThreadKey,
        after: u64,
    ) -> Result<Vec<Stored<Record>>, Error> {
        let (stream, subject) = self.locate(thread);
        let mut records = stream.all::<Record>(&subject, after).await?;
        // What lies before retention's bare record may wait for a purge, which may have taken only a part of it.
        let swept = records.last().map_or(0, |last| last.value.head.swept);
        records.retain(|record| record.value.head.swept >= swept);
        Ok(records)
    }

    /// Rebuilds the run of `request` as recorded so far. The run must have no record at or before sequence `after`.
    pub async fn load_run(self, request: Request, after: u64) -> Result<Run, Error> {
        let records = self.records(&request.thread.key(), after).await?;
        let entries = records.iter().flat_map(|record| &record.value.entries);
        Ok(Run::fold(request, entries)?)
    }

    /// Returns whether the thread's first run is over, whatever people have asked since. That includes a thread
    /// which retention has removed.
    pub async fn has_finished(self, thread: &ThreadKey) -> Result<bool, Error> {
        let Some(record) = self.last_record(thread).await? else {
            return Ok(self.store.inbox().newest_sequence(thread).await? == 0);
        };
        let head = record.value.head;
        Ok(head.current.is_none() || head.previous.is_some())
    }

    /// Lists every thread that has a request, an outline, an outgoing message or a journal.
    pub async fn threads(self) -> Result<Vec<ThreadKey>, Error> {
        let streams = self.store.streams();
        let mut threads_by_hash = BTreeMap::new();
        for (stream, filter) in [
            (&streams.runs, "run.>"),
            (&streams.outbox, "out.>"),
            (&streams.events, "ev.>"),
        ] {
            for subject in stream.scan_subjects(filter).await? {
                if let Some(thread) = ThreadKey::in_subject(&subject) {
                    threads_by_hash.insert(thread.hash.clone(), thread);
                }
            }
        }
        for stream in &streams.journals {
            let subjects = stream.scan_subjects("j.>").await?;
            for hash in subjects
                .iter()
                .filter_map(|subject| subject.rsplit('.').next())
            {
                threads_by_hash
                    .entry(hash.to_owned())
                    .or_insert_with(|| ThreadKey {
                        agent: UNKNOWN_AGENT.to_owned(),
                        hash: hash.to_owned(),
                    });
            }
        }
        Ok(threads_by_hash.into_values().collect())
    }

    /// Returns the stream and the subject of the thread's journal.
    pub(in crate::store) fn locate(self, thread: &ThreadKey) -> (&'a JsonStream, String) {
        let shard = thread.hash.bytes().map(usize::from).sum::<usize>() % JOURNAL_SHARDS;
        let subject = format!("j.{shard}.{}", thread.hash);
        (&self.store.streams().journals[shard], subject)
    }
}
