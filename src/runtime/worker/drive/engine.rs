//! Answers an engine that is at work: admits its model calls, has people decide on its requests, and steers it.

use std::time::Duration;

use futures_util::Stream;
use ratchetd_core::conversation::{ToolCall, Usage};
use ratchetd_core::run::{Clearance, EngineUpdate, Fact, Job, Stop, Subject};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Drive;
use super::together::Batch;
use crate::runtime::worker::steps::{Interruption, Permission};
use crate::store::Error;

/// A call that people are deciding on while its engine waits.
pub(super) struct HeldCall {
    job: usize,
    call: ToolCall,
    reply: oneshot::Sender<Permission>,
    /// When the engine is stopped, so that the run can wait without a worker.
    pub until: Instant,
}

impl<N: Stream<Item = ()> + Unpin + Send> Drive<'_, '_, N> {
    pub(super) async fn record_from_engine(
        &mut self,
        batch: &mut Batch<'_>,
        index: usize,
        fact: Fact,
    ) -> Result<(), Error> {
        let lineage = &batch.jobs[index].lineage;
        if let Fact::EngineUpdate(update) = &fact
            && !self.run.descendant(lineage).engine.has_room_for(update)
        {
            return Ok(());
        }
        self.charge_and_record(lineage, vec![fact], batch.lap())
            .await
    }

    /// Counts, by estimate, the calls that were in flight when their engine was lost.
    pub(super) async fn record_cut_engine_calls(&mut self) -> Result<(), Error> {
        for (lineage, fact) in self.run.cut_engine_calls() {
            self.charge_and_record(&lineage, vec![fact], Duration::ZERO)
                .await?;
        }
        Ok(())
    }

    /// Stores that a model call begins and returns its number, or else returns why it may not.
    pub(super) async fn admit_call(
        &mut self,
        job: &Job<'_>,
        model: String,
        estimate: Usage,
        took: Duration,
    ) -> Result<Result<u64, Interruption>, Error> {
        let run = self.run.descendant(&job.lineage);
        if let Some(halt) = run.engine_step_limit(job.harness) {
            return Ok(Err(Interruption::Stop(Stop::Halted(halt))));
        }
        // A sub-agent spends the top run's allowance.
        if let Err(interruption) = self.worker.check_budget(self.run, job.harness).await {
            return Ok(Err(interruption));
        }
        let number = run.engine.next_call_number();
        let began = Fact::EngineCallBegan {
            number,
            model,
            estimate,
        };
        self.thread.record_in(self.run, &job.lineage, began, took)?;
        self.thread.flush().await?;
        Ok(Ok(number))
    }

    /// Replies whether `call` may be made, or asks people and holds the call.
    pub(super) async fn clear_call(
        &mut self,
        batch: &mut Batch<'_>,
        index: usize,
        call: ToolCall,
        reply: oneshot::Sender<Permission>,
    ) -> Result<(), Error> {
        let job = &batch.jobs[index];
        let lineage = &job.lineage;
        let refusal = match self.run.descendant(lineage).clearance(&call, job.harness) {
            Clearance::Free => None,
            Clearance::Barred(refusal) => Some(refusal),
            // A run has one question at a time. This engine stops, and asks again after that one's answer.
            Clearance::Ask if self.run.questions.open.is_some() => return Ok(()),
            Clearance::Ask => {
                let requested = Fact::EngineUpdate(EngineUpdate::Requested(call.clone()).into());
                self.record_from_engine(batch, index, requested).await?;
                self.thread
                    .ask(self.run, lineage.clone(), Subject::Tool, job.harness)?;
                batch.held = Some(HeldCall {
                    job: index,
                    call,
                    reply,
                    until: Instant::now() + job.harness.approvals.live_wait(),
                });
                return self.thread.commit().await;
            }
            Clearance::Decided { refusal } => {
                let is_allowed = refusal.is_none();
                let decided = Fact::EngineUpdate(EngineUpdate::Decided { call, is_allowed }.into());
                self.record_from_engine(batch, index, decided).await?;
                // The journal shows the approval as used before it is, so that a crash cannot make it count twice.
                self.thread.commit().await?;
                refusal
            }
        };
        let permission = refusal.map_or(Permission::Granted, Permission::Refused);
        reply.send(permission).ok();
        Ok(())
    }

    /// Gives the held call its decision, if that has come.
    pub(super) async fn look_for_decision(&mut self, batch: &mut Batch<'_>) -> Result<(), Error> {
        if batch.held.is_none() {
            return Ok(());
        }
        let worker = self.worker;
        Box::pin(worker.await_answer(self.thread, self.run, &mut self.stop)).await?;
        if self.run.questions.open.is_some() || self.stop.is_some() {
            return Ok(());
        }
        batch.lap();
        match batch.held.take() {
            Some(held) => {
                self.clear_call(batch, held.job, held.call, held.reply)
                    .await
            }
            None => Ok(()),
        }
    }

    /// Takes the requester's new messages into the run, and returns them.
    pub(super) async fn steer_engine(&mut self, job: &Job<'_>) -> Result<Vec<String>, Error> {
        if !job.lineage.is_empty() {
            return Ok(Vec::new());
        }
        let known = self.run.context.follow_ups.len();
        let worker = self.worker;
        Box::pin(worker.take_follow_ups(self.thread, self.run, job.harness)).await?;
        let new = self.run.context.follow_ups[known..].iter();
        Ok(new.map(|text| self.run.with_names(text)).collect())
    }
}
