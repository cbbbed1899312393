//! Reads what the store still has of one thread.

use std::collections::BTreeSet;

use ratchetd_core::event::Request;
use ratchetd_core::id::RunId;
use ratchetd_core::message::Purpose;
use ratchetd_core::run::{Entry, Fact, Outline, Record, RunRef};

use crate::runtime::worker::thread::Thread;
use crate::store::{Error, Stored};

pub struct SurvivingData {
    pub requests: Vec<Stored<Request>>,
    records: Vec<Stored<Record>>,
    outlines: Vec<Outline>,
    runs_with_posted_questions: Vec<RunId>,
}

impl SurvivingData {
    /// Fails with [`Error::Conflict`] if the thread has been written to since it was opened.
    pub async fn read(thread: &Thread<'_>) -> Result<Self, Error> {
        let store = thread.store;
        let key = &thread.key;
        let mut runs_with_posted_questions = Vec::new();
        for (message, _) in store.outbox().messages(Some(key)).await? {
            if matches!(message.purpose, Purpose::Question | Purpose::Decision(_)) {
                runs_with_posted_questions.push(message.run);
            }
        }
        let outlines = store.run_index().of_thread(key).await?;
        // The journal is read after the messages and outlines, so that a run which moves on meanwhile does not seem to
        // be behind them.
        let records = store.journal().records(key, 0).await?;
        let requests = store.inbox().of_thread(key).await?;
        if records.last().map_or(0, |last| last.sequence) != thread.sequence() {
            return Err(Error::Conflict);
        }
        Ok(Self {
            requests,
            records,
            outlines,
            runs_with_posted_questions,
        })
    }

    /// Returns every run that has left an entry, an outline or a question.
    pub fn known_runs(&self) -> BTreeSet<RunId> {
        let mut runs = BTreeSet::new();
        runs.extend(self.entries().map(|entry| entry.run.clone()));
        runs.extend(self.outlines.iter().map(|outline| outline.run.clone()));
        runs.extend(self.runs_with_posted_questions.iter().cloned());
        runs
    }

    /// Returns the run's entries that count, which are the ones since it was last salvaged.
    pub fn entries_of(&self, run: &RunId) -> Vec<&Entry> {
        let mut entries: Vec<&Entry> = self.entries().filter(|entry| entry.run == *run).collect();
        let last_salvage = entries
            .iter()
            .rposition(|entry| matches!(entry.fact, Fact::Salvaged { .. }));
        entries.split_off(last_salvage.unwrap_or(0))
    }

    pub fn has_entries_of(&self, run: &RunId) -> bool {
        self.entries().any(|entry| entry.run == *run)
    }

    /// Whether a record is missing between the run's start and the end of the journal.
    pub fn has_gap_in(&self, run: &RunId) -> bool {
        let is_start = |entry: &Entry| {
            entry.run == *run && matches!(entry.fact, Fact::Started { .. } | Fact::Salvaged { .. })
        };
        let has_start = |record: &Stored<Record>| record.value.entries.iter().any(is_start);
        let Some(start) = self.records.iter().rposition(has_start) else {
            return false;
        };
        self.records[start..].windows(2).any(|pair| {
            let follows = pair[1].value.follows;
            follows.is_some_and(|sequence| sequence != pair[0].sequence)
        })
    }

    pub fn has_request(&self, run: &RunRef) -> bool {
        let mut requests = self.requests.iter();
        requests.any(|request| request.sequence == run.request && request.value.run_id() == run.id)
    }

    /// A repair can store an outline after a later one, so their order does not tell which is the last.
    pub fn last_outline(&self, run: &RunId) -> Option<&Outline> {
        let outlines = self.outlines.iter().filter(|outline| outline.run == *run);
        outlines.max_by_key(|outline| (outline.generation, outline.status.is_ending()))
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.records.iter().flat_map(|record| &record.value.entries)
    }
}
