//! Performs jobs while the run goes on changing: those of several sub-agents, or an engine's attempt.
//!
//! Each result, and each of an engine's calls and updates, is charged and stored as it comes.

use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};
use ratchetd_core::run::Job;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::engine::HeldCall;
use super::listener::Heard;
use super::{Completion, Drive};
use crate::model::Meter;
use crate::runtime::worker::steps::{JobEvent, Link};
use crate::store::Error;

/// How long an engine has to stop and report, which is within the time that a shutdown leaves.
const WIND_DOWN_TIME: Duration = Duration::from_secs(2);

/// The jobs that are at work, with a meter and a link for each.
pub(super) struct Batch<'b> {
    pub jobs: &'b [Job<'b>],
    meters: &'b [Meter],
    links: &'b [Link],
    events: mpsc::UnboundedReceiver<(usize, JobEvent)>,
    /// The indexes of the jobs that have no result yet.
    unfinished: Vec<usize>,
    /// The call for which an engine is kept waiting while people decide.
    pub held: Option<HeldCall>,
    last_entry_at: Instant,
}

impl Batch<'_> {
    /// Returns the time since the last entry, so that the entries add up to the time at work. A wait for people is none.
    pub fn lap(&mut self) -> Duration {
        let since = std::mem::replace(&mut self.last_entry_at, Instant::now());
        match self.held {
            Some(_) => Duration::ZERO,
            None => since.elapsed(),
        }
    }

    fn has_engine_at_work(&self) -> bool {
        let mut unfinished = self.unfinished.iter();
        unfinished.any(|index| self.jobs[*index].action.runs_engine())
    }
}

impl<N: Stream<Item = ()> + Unpin + Send> Drive<'_, '_, N> {
    pub(super) async fn perform_together(&mut self, jobs: &[Job<'_>]) -> Result<Completion, Error> {
        let worker = self.worker;
        let resources = self.resources;
        // The jobs read a copy, because the run changes while they are at work.
        let at_start = &self.run.clone();
        let (sender, events) = mpsc::unbounded_channel();
        let meters = Vec::from_iter(jobs.iter().map(|_| Meter::default()));
        let links = Vec::from_iter((0..jobs.len()).map(|index| Link::new(index, sender.clone())));
        let perform = async |index: usize| {
            let link = &links[index];
            let result = worker
                .perform_job(
                    &jobs[index],
                    at_start,
                    resources,
                    &meters[index],
                    Some(link),
                )
                .await;
            link.send(JobEvent::Finished(result));
        };
        let mut at_work: FuturesUnordered<_> = (0..jobs.len()).map(perform).collect();
        // The others must go on while one's result is stored, since they may hold a lock that storing needs.
        let keep_working = async {
            while at_work.next().await.is_some() {}
            std::future::pending().await
        };
        let mut batch = Batch {
            jobs,
            meters: &meters,
            links: &links,
            events,
            unfinished: (0..jobs.len()).collect(),
            held: None,
            last_entry_at: Instant::now(),
        };
        let completion = tokio::select! {
            completion = self.attend(&mut batch) => completion?,
            never = keep_working => never,
        };
        // A call that is still in flight goes on its meter when it is dropped.
        drop(at_work);
        for (job, meter) in jobs.iter().zip(&meters) {
            self.record_lost_calls(job, meter).await?;
        }
        self.record_cut_engine_calls().await?;
        Ok(completion)
    }

    async fn attend(&mut self, batch: &mut Batch<'_>) -> Result<Completion, Error> {
        while !batch.unfinished.is_empty() {
            let held_until = batch.held.as_ref().map(|held| held.until);
            let next = async {
                match held_until {
                    Some(until) => tokio::time::timeout_at(until, batch.events.recv())
                        .await
                        .ok()?,
                    None => batch.events.recv().await,
                }
            };
            let heard = self
                .listener
                .next(next, self.thread, self.run, &mut self.stop);
            match heard.await? {
                Heard::Output(Some((index, event))) => self.take_event(batch, index, event).await?,
                // With no reply, the engine stops, and the run parks until people have decided.
                Heard::Output(None) => {
                    batch.lap();
                    batch.held = None;
                }
                Heard::Nudge => {
                    self.look_for_decision(batch).await?;
                    batch.links.iter().for_each(|link| link.nudged.notify_one());
                }
                Heard::Stop => return self.wind_down(batch).await,
            }
            if self.stop.is_some() {
                return self.wind_down(batch).await;
            }
            // What has come meanwhile shares a record, so a chatty engine does not wait for the store at each update.
            if batch.events.is_empty() {
                self.thread.flush().await?;
            }
        }
        Ok(Completion::Finished)
    }

    async fn take_event(
        &mut self,
        batch: &mut Batch<'_>,
        index: usize,
        event: JobEvent,
    ) -> Result<(), Error> {
        let job = &batch.jobs[index];
        match event {
            JobEvent::Finished(result) => {
                batch.unfinished.retain(|other| *other != index);
                self.record_lost_calls(job, &batch.meters[index]).await?;
                self.take_result(job, result, batch.lap()).await
            }
            JobEvent::Happened(fact) => self.record_from_engine(batch, index, fact).await,
            JobEvent::WantsModel {
                model,
                estimate,
                reply,
            } => {
                let admission = self.admit_call(job, model, estimate, batch.lap()).await?;
                reply.send(admission).ok();
                Ok(())
            }
            JobEvent::WantsPermission { call, reply } => {
                self.clear_call(batch, index, call, reply).await
            }
            JobEvent::WantsFollowUps(reply) => {
                reply.send(self.steer_engine(job).await?).ok();
                Ok(())
            }
        }
    }

    /// Gives engines a moment to stop and to report what they have spent.
    ///
    /// Nothing is committed here. A record that showed a cancel as applied, and had no ending, could lose the cancel.
    async fn wind_down(&mut self, batch: &mut Batch<'_>) -> Result<Completion, Error> {
        if batch.held.is_some() {
            batch.lap();
            batch.held = None;
        }
        batch.links.iter().for_each(|link| link.stop.cancel());
        let deadline = Instant::now() + WIND_DOWN_TIME;
        while batch.has_engine_at_work()
            && let Ok(Some((index, event))) =
                tokio::time::timeout_at(deadline, batch.events.recv()).await
        {
            match event {
                JobEvent::Happened(fact) => self.record_from_engine(batch, index, fact).await?,
                JobEvent::Finished(result) => {
                    batch.unfinished.retain(|other| *other != index);
                    let facts = result.unwrap_or_default();
                    self.charge_and_record(&batch.jobs[index].lineage, facts, batch.lap())
                        .await?;
                }
                JobEvent::WantsModel { .. }
                | JobEvent::WantsPermission { .. }
                | JobEvent::WantsFollowUps(_) => {}
            }
        }
        Ok(Completion::Dropped)
    }
}
