//! Each thread's journal: one subject, on which every append names the record that it follows.

use std::collections::BTreeMap;

use ratchetd_core::event::Request;
use ratchetd_core::id::ThreadKey;
use ratchetd_core::run::{Record, Run};

use super::layout::JOURNAL_SHARDS;
use super::{Error, Log, Store, Stored};

/// A journal's subject names no agent. This stands in for one, and cannot be one.
pub const UNKNOWN_AGENT: &str = "@unknown";

impl Store {
    pub(super) fn journal(&self, thread: &ThreadKey) -> (&Log, String) {
        let shard = thread.hash.bytes().map(usize::from).sum::<usize>() % JOURNAL_SHARDS;
        (
            &self.0.journals[shard],
            format!("j.{shard}.{}", thread.hash),
        )
    }

    pub async fn last_record(&self, thread: &ThreadKey) -> Result<Option<Stored<Record>>, Error> {
        let (log, subject) = self.journal(thread);
        log.last(&subject).await
    }

    /// Every thread that has a request, an outline, a message or a journal.
    pub async fn threads(&self) -> Result<Vec<ThreadKey>, Error> {
        let subject = |subject: &str, _, _: &[u8]| Ok(subject.to_owned());
        let mut threads = BTreeMap::new();
        for (log, subjects) in [
            (&self.0.outlines, "run.>"),
            (&self.0.outbox, "out.>"),
            (&self.0.events, "ev.>"),
        ] {
            let (found, _) = log.scan(subjects, 0, false, subject).await?;
            let keys = found
                .iter()
                .filter_map(|it| ThreadKey::in_subject(&it.value));
            threads.extend(keys.map(|key| (key.hash.clone(), key)));
        }
        for log in &self.0.journals {
            let (found, _) = log.scan("j.>", 0, false, subject).await?;
            for hash in found.iter().filter_map(|it| it.value.rsplit('.').next()) {
                threads.entry(hash.to_owned()).or_insert_with(|| ThreadKey {
                    agent: UNKNOWN_AGENT.to_owned(),
                    hash: hash.to_owned(),
                });
            }
        }
        Ok(threads.into_values().collect())
    }

    /// Whether the thread's first run is over, whatever people have asked since. So is one that was swept away.
    pub async fn has_finished(&self, thread: &ThreadKey) -> Result<bool, Error> {
        Ok(match self.last_record(thread).await? {
            Some(record) => {
                record.value.head.current.is_none() || record.value.head.previous.is_some()
            }
            None => self.newest_request(thread).await? == 0,
        })
    }

    pub async fn records(
        &self,
        thread: &ThreadKey,
        after: u64,
    ) -> Result<Vec<Stored<Record>>, Error> {
        let (log, subject) = self.journal(thread);
        log.all(&subject, after).await
    }

    /// [`Error::Conflict`] means that the thread has another writer now.
    pub async fn append_record(
        &self,
        thread: &ThreadKey,
        after: u64,
        record: &Record,
    ) -> Result<u64, Error> {
        let (log, subject) = self.journal(thread);
        log.append(&subject, after, record).await
    }

    /// The run of `request` as recorded so far. It has no record at or before sequence `after`.
    pub async fn load_run(&self, request: Request, after: u64) -> Result<Run, Error> {
        let records = self.records(&request.thread.key(), after).await?;
        Ok(Run::fold(
            request,
            records.iter().flat_map(|record| &record.value.entries),
        )?)
    }
}
