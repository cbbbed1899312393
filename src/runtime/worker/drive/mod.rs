//! Takes a run from round to round until it ends, has to wait, or is handed back.
//!
//! [`Run::next_round`] decides what happens next, and this module carries it out.
//!
//! A run waits for its model with this whole future in memory, so what is large and seldom awaited is boxed.

mod jobs;

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures_util::Stream;
use ratchetd_core::event::Timestamp;
use ratchetd_core::harness::Harness;
use ratchetd_core::run::{Fact, Round, Run, Stop};

use super::listener::Listener;
use super::perform::RunResources;
use super::progress::ProgressMessage;
use super::{Thread, Worker, harnesses, repeat, signals};
use crate::store::{Disposition, Error};

/// `Break` means that the worker has let the thread go, and says what becomes of the message that held it.
type Flow = ControlFlow<Disposition>;

/// One run in one worker's hands.
struct Drive<'a, 's, N> {
    worker: &'a Worker,
    thread: &'a mut Thread<'s>,
    run: &'a mut Run,
    resources: &'a RunResources<'a>,
    listener: Listener<N>,
    /// A stop that does not follow from the run's entries, such as a cancel. The next round acts on it.
    stop: Option<Stop>,
}

impl Worker {
    pub(super) async fn drive(
        &self,
        thread: &mut Thread<'_>,
        run: &mut Run,
        harness: &Arc<Harness>,
        resources: &RunResources<'_>,
    ) -> Result<Disposition, Error> {
        // Subscribing comes before looking, so that no signal falls between the two.
        let nudges = pin!(Box::pin(self.store.signals().nudges(&thread.key)).await?);
        let cancel = signals::apply(thread, Some(run)).await?;
        let stop = cancel.or_else(|| thread.head.stop_if_merged(run));
        let listener = Listener {
            nudges,
            has_unread_requests: run.entries.len() > 1,
            progress: ProgressMessage::new(run, harness),
            abandon: self.shutdown.abandon.clone(),
        };
        let mut drive = Drive {
            worker: self,
            thread,
            run,
            resources,
            listener,
            stop,
        };
        loop {
            let harness = harnesses::with_goal(harness, drive.run);
            if let Flow::Break(disposition) = drive.play_round(&harness).await? {
                return Ok(disposition);
            }
        }
    }
}

impl<N: Stream<Item = ()> + Unpin> Drive<'_, '_, N> {
    async fn play_round(&mut self, harness: &Harness) -> Result<Flow, Error> {
        if self.run.was_just_accepted() && self.stop.is_none() {
            Box::pin(self.acknowledge_unless_repeat()).await?;
        }
        let round = match self.stop.take() {
            Some(stop) => self.run.ending_round(stop, harness),
            None => self.run.next_round(harness, &self.thread.head, Utc::now()),
        };
        match round {
            Round::Perform(jobs) => return self.perform_jobs(&jobs).await,
            Round::Record { lineage, fact } => self.record(&lineage, fact)?,
            Round::Ask {
                lineage,
                harness,
                subject,
            } => self.thread.ask(self.run, lineage, subject, harness)?,
            Round::AwaitAnswer => return self.await_answer().await,
            Round::Admit => self.thread.admit(self.run, harness)?,
            Round::Delay { until } => self.worker.delay(self.thread, self.run, harness, until)?,
            Round::Park { until } => return self.park(until).await,
            Round::End(stop) => {
                Box::pin(self.thread.end(self.run, stop)).await?;
                return Ok(Flow::Break(Disposition::Done));
            }
        }
        Ok(Flow::Continue(()))
    }

    /// Shows the requester that the request was taken, or stops the run if it repeats one that is still open.
    async fn acknowledge_unless_repeat(&mut self) -> Result<(), Error> {
        let Some(current) = &self.thread.head.current else {
            return Ok(());
        };
        self.stop = repeat::check(&self.worker.store, self.run, current.request).await?;
        if self.stop.is_none() {
            self.worker.react(&self.run.request);
        }
        Ok(())
    }

    async fn await_answer(&mut self) -> Result<Flow, Error> {
        let worker = self.worker;
        match Box::pin(worker.await_answer(self.thread, self.run, &mut self.stop)).await? {
            Some(next_look) => self.park(next_look).await,
            None => Ok(Flow::Continue(())),
        }
    }

    /// Records a fact that took no time.
    fn record(&mut self, lineage: &[usize], fact: Fact) -> Result<(), Error> {
        self.thread
            .record_in(self.run, lineage, fact, Duration::ZERO)
    }

    async fn park(&mut self, until: Timestamp) -> Result<Flow, Error> {
        self.thread.head.park(until);
        self.thread.commit().await?;
        Ok(Flow::Break(Disposition::Done))
    }

    /// The message stays the thread's holder, so the worker that gets it next carries on.
    async fn hand_back(&mut self) -> Result<Flow, Error> {
        self.thread.head.claims = 0;
        self.thread.commit().await?;
        Ok(Flow::Break(Disposition::Later(Duration::ZERO)))
    }
}
