//! Reads one run from its journal, and follows the journal as it grows.

use std::time::Duration;

use ratchetd_core::event::{Signal, SignalKind};

use ratchetd_core::message::Outgoing;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Run, Status};

use super::{Refused, trace};
use crate::store::{Error, Store};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct WatchedRun {
    pub run: Run,
    /// The request's sequence in the inbox.
    pub(super) request: u64,
    /// The sequence of the last journal record that was read.
    read_up_to: u64,
    /// That record's writer and the sequence that it follows, which stay the same when retention moves it.
    last_read: Option<(u32, u64)>,
    /// Retention has removed the thread's requests up to this sequence.
    swept: u64,
    /// How many entries `follow` has shown.
    shown: usize,
    /// The messages that carry the run's answer.
    pub messages: Vec<Outgoing>,
}

impl WatchedRun {
    /// Loads the run of the request at `sequence`, unless retention has removed it.
    pub async fn at(store: &Store, sequence: u64) -> Result<Option<Self>, Error> {
        let Some(request) = store.inbox().at(sequence).await? else {
            return Ok(None);
        };
        let run = Run::new(request);
        let mut watched = Self {
            run,
            request: sequence,
            read_up_to: 0,
            last_read: None,
            swept: 0,
            shown: 0,
            messages: Vec::new(),
        };
        watched.refresh(store).await?;
        if sequence <= watched.swept {
            return Ok(None);
        }
        Ok(Some(watched))
    }

    async fn refresh(&mut self, store: &Store) -> Result<(), Error> {
        let thread = self.run.request.thread.key();
        for record in store.journal().records(&thread, self.read_up_to).await? {
            self.read_up_to = record.sequence;
            let writer = record.value.writer;
            let identity = record.value.follows.map(|follows| (writer, follows));
            if identity.is_some() && identity == self.last_read {
                continue;
            }
            self.last_read = identity;
            for entry in record.value.entries {
                if entry.run == self.run.id {
                    self.run.apply(entry)?;
                }
            }
            for message in record.value.messages {
                if message.run == self.run.id && message.purpose.is_reply() {
                    self.messages.push(message);
                }
            }
            self.swept = record.value.head.swept;
        }
        Ok(())
    }

    /// Waits until `is_reached` is true of the run.
    pub async fn until(
        &mut self,
        store: &Store,
        is_reached: impl Fn(&Run) -> bool,
    ) -> Result<(), Error> {
        while !is_reached(&self.run) {
            tokio::time::sleep(POLL_INTERVAL).await;
            self.refresh(store).await?;
        }
        Ok(())
    }

    /// Shows each line of the trace as it is recorded, until the run has ended.
    pub async fn follow(
        &mut self,
        store: &Store,
        redactor: &Redactor,
        mut show: impl FnMut(String),
    ) -> Result<(), Error> {
        let mut harness = None;
        loop {
            if harness.is_none()
                && let Some(id) = &self.run.harness
            {
                harness = Some(store.harnesses().get(id).await?);
            }
            let recorded = self.run.entries.len();
            self.run.entries[self.shown..]
                .iter()
                .flat_map(|entry| trace::live_lines(&self.run, entry, harness.as_ref(), redactor))
                .for_each(&mut show);
            self.shown = recorded;
            if self.run.ending.is_some() {
                return Ok(());
            }
            self.until(store, |run| run.entries.len() > recorded)
                .await?;
        }
    }

    /// Builds the signal that cancels the run. Refuses if the run has ended.
    pub(super) fn cancel_signal(&self, by: &str) -> Result<Signal, Refused> {
        let id = &self.run.id;
        let status = self.run.status();
        if self.run.ending.is_some() {
            return Err(Refused(format!("run {id} has already ended, as {status}")));
        }
        Ok(self.signal(SignalKind::Cancel, by))
    }

    /// Builds the signal that retries the run. Refuses a trial, and a run that is not dead.
    pub(super) fn retry_signal(&self, by: &str) -> Result<Signal, Refused> {
        let id = &self.run.id;
        let status = self.run.status();
        if status != Status::Dead || self.run.request.is_trial() {
            return Err(Refused(format!(
                "run {id} is {status}, and only a dead run can be retried"
            )));
        }
        Ok(self.signal(SignalKind::Retry, by))
    }

    fn signal(&self, kind: SignalKind, by: &str) -> Signal {
        Signal {
            run: self.run.id.clone(),
            request: self.request,
            generation: self.run.generation,
            kind,
            by: by.to_owned(),
        }
    }
}
