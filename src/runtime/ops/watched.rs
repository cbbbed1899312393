//! One run, read from its journal as that grows.

use std::time::Duration;

use anyhow::Context;
use ratchetd_core::event::{Signal, SignalKind};
use ratchetd_core::id::RunId;
use ratchetd_core::message::{Outgoing, Purpose};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Run, Status};

use super::index::Index;
use super::{Missing, Refused, trace};
use crate::store::{Error, Store, Stored};

const POLL: Duration = Duration::from_millis(50);

pub struct Watched {
    pub run: Run,
    /// The request's sequence in the inbox.
    pub(super) request: u64,
    read_up_to: u64,
    /// The thread's requests up to here have been removed.
    swept: u64,
    /// How many entries `follow` has shown.
    shown: usize,
    pub messages: Vec<Outgoing>,
}

impl Watched {
    /// By its ID, or by as much of it as no other run shares.
    pub async fn find(store: &Store, id: &str) -> anyhow::Result<Self> {
        let sequence = match RunId::parse(id) {
            Some(whole) => {
                store
                    .inbox()
                    .find(&whole)
                    .await?
                    .with_context(|| Missing::run(id))?
                    .sequence
            }
            None => Index::of(store).await?.sequence_of(id)?,
        };
        Self::at(store, sequence)
            .await?
            .with_context(|| Missing::swept(id))
    }

    /// The run of the request at `sequence`, unless it has been swept away.
    pub async fn at(store: &Store, sequence: u64) -> Result<Option<Self>, Error> {
        let Some(request) = store.inbox().at(sequence).await? else {
            return Ok(None);
        };
        let run = Run::new(request);
        let mut watched = Self {
            run,
            request: sequence,
            read_up_to: 0,
            swept: 0,
            shown: 0,
            messages: Vec::new(),
        };
        watched.refresh(store).await?;
        Ok((watched.swept < sequence).then_some(watched))
    }

    async fn refresh(&mut self, store: &Store) -> Result<(), Error> {
        let id = self.run.id.clone();
        for Stored { sequence, value } in store
            .journal()
            .records(&self.run.request.thread.key(), self.read_up_to)
            .await?
        {
            value
                .entries
                .into_iter()
                .filter(|entry| entry.run == id)
                .try_for_each(|entry| self.run.apply(entry))?;
            let answers = value
                .messages
                .into_iter()
                .filter(|message| matches!(message.purpose, Purpose::Answer(_)));
            self.messages
                .extend(answers.filter(|message| message.run == id));
            (self.read_up_to, self.swept) = (sequence, value.head.swept);
        }
        Ok(())
    }

    pub async fn until(
        &mut self,
        store: &Store,
        is_reached: impl Fn(&Run) -> bool,
    ) -> Result<(), Error> {
        while !is_reached(&self.run) {
            tokio::time::sleep(POLL).await;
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
        loop {
            let recorded = self.run.entries.len();
            self.run.entries[self.shown..]
                .iter()
                .flat_map(|entry| trace::lines(&self.run, entry, redactor))
                .for_each(&mut show);
            self.shown = recorded;
            if self.run.ending.is_some() {
                return Ok(());
            }
            self.until(store, |run| run.entries.len() > recorded)
                .await?;
        }
    }

    /// Refuses one that would do nothing.
    pub(super) fn signal(&self, kind: SignalKind, by: &str) -> Result<Signal, Refused> {
        let Run {
            id,
            generation,
            ending,
            ..
        } = &self.run;
        match (&kind, self.run.status()) {
            (SignalKind::Cancel, status) if ending.is_some() => {
                return Err(Refused(format!("run {id} has already ended, as {status}")));
            }
            (SignalKind::Retry, status)
                if status != Status::Dead || self.run.request.is_trial() =>
            {
                return Err(Refused(format!(
                    "run {id} is {status}, and only a dead run can be retried"
                )));
            }
            _ => {}
        }
        Ok(Signal {
            run: id.clone(),
            request: self.request,
            generation: *generation,
            kind,
            by: by.to_owned(),
        })
    }
}
