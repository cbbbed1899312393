//! Loop 3: takes a thread from the queue, performs its run's steps, and lets it go.
//!
//! Nothing here outlives a crash but what [`Thread::commit`] stored.

mod admit;
mod audience;
mod authorize;
mod budget;
mod choose;
mod converse;
mod delegate;
mod drive;
mod effects;
mod grading;
mod harnesses;
mod hooks;
mod interruption;
mod listener;
mod orders;
mod orient;
mod perform;
mod pin;
mod post_reply;
mod progress;
mod publishing;
mod questions;
mod rebuild;
mod repair;
mod repeat;
mod signals;
mod steer;
mod take_up;
mod thread;
mod trial;
mod wording;

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures_util::future::join;
use harnesses::Harnesses;
pub use harnesses::{AgentVersions, model};
use perform::RunResources;
use ratchetd_core::fault::Diagnosis;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Claim, Stop};
use repair::Repair;
pub use repair::{AffectedRuns, repair_threads};
pub use signals::apply_as_sole_worker;
use thread::Thread;
pub use thread::finish_effects;
pub use trial::RETRIES_IN_TRIALS;

use super::activity::Activity;
use crate::config::Config;
use crate::model::Models;
use crate::os::shutdown::Shutdown;
use crate::ports::Services;
use crate::store::{Delivery, Disposition, Error, Scope, Slots, Store, Timer, retry_until};
use crate::tools::mcp::Sessions;
use crate::workspace::{Repositories, Shells};

/// If a run is taken over more often than this with no progress, it is assumed to be what kills its workers.
const MAX_CLAIMS: u32 = 5;
/// Signals and timers are brief, and must get through while every run's slot is taken.
const SIGNAL_SLOTS: usize = 32;
/// A seat is one of the runs that an agent's `limits.concurrency` allows across all daemons. A message tries this many
/// times to get one, and then goes back to the queue.
const MAX_SEAT_TRIES: u32 = 10;
const SEAT_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Worker {
    store: Store,
    services: Arc<Services>,
    redactor: Arc<Redactor>,
    models: Models,
    repositories: Repositories,
    shells: Shells,
    harnesses: Harnesses,
    concurrency: usize,
    max_retries: u32,
    step_deadline: Duration,
    retention: Duration,
    activity: Arc<Activity>,
    spend_lock: tokio::sync::Mutex<()>,
    shutdown: Shutdown,
}

impl Worker {
    pub fn new(
        config: &Arc<Config>,
        agents: Vec<String>,
        store: Store,
        services: Arc<Services>,
        shutdown: Shutdown,
        models: Models,
        activity: Arc<Activity>,
    ) -> Self {
        let settings = &config.settings;
        let redactor = Arc::new(config.redactor());
        Self {
            shells: Shells::new(config, redactor.clone()),
            harnesses: Harnesses::new(config.clone(), agents),
            repositories: Repositories::new(&settings.data_dir),
            concurrency: settings.worker.concurrency.get().into(),
            max_retries: settings.worker.max_retries,
            step_deadline: settings.watchdog.step_deadline,
            retention: settings.retention.runs,
            activity,
            spend_lock: Default::default(),
            store,
            services,
            redactor,
            models,
            shutdown,
        }
    }

    /// Serves every agent's queue, as a daemon does.
    pub async fn serve_all(self: &Arc<Self>, slots: Slots) -> Result<(), Error> {
        self.harnesses.announce(&self.store).await?;
        self.serve(
            self.harnesses.agents.iter().cloned().map(Scope::Agent),
            &Scope::All,
            slots,
        );
        Ok(())
    }

    /// Serves the requests of `inboxes`, and the signals and timers of `others`.
    pub fn serve(
        self: &Arc<Self>,
        inboxes: impl IntoIterator<Item = Scope>,
        others: &Scope,
        slots: Slots,
    ) {
        let signal_slots = Slots::new(SIGNAL_SLOTS);
        // One slot is kept from each agent, so that its long runs cannot shut the others out.
        let max_per_agent =
            (self.concurrency - usize::from(self.harnesses.agents.len() > 1)).max(1);
        for scope in inboxes {
            let seats = if let Scope::Agent(agent) = &scope {
                self.seats(agent)
            } else {
                None
            };
            let share = slots.share(seats.unwrap_or(max_per_agent).min(max_per_agent));
            self.store.inbox().queue(&scope).serve(
                self.clone(),
                Self::handle,
                share,
                &self.shutdown,
            );
        }
        self.store.signals().queue(others).serve(
            self.clone(),
            signals::handle,
            signal_slots.clone(),
            &self.shutdown,
        );
        self.store.timers().queue(others).serve(
            self.store.clone(),
            fire_timer,
            signal_slots,
            &self.shutdown,
        );
    }

    /// Handles a message of the inbox queue. A request and a wake-up both mean the same: look at this thread.
    async fn handle(self: Arc<Self>, delivery: Arc<Delivery>) -> Result<Disposition, Error> {
        if self.shutdown.stop.is_cancelled() {
            return Ok(Disposition::Later(Duration::ZERO));
        }
        let mut thread = Thread::open(&self.store, delivery.thread.clone()).await?;
        match thread.head.claim(delivery.sequence) {
            Claim::Granted => {}
            Claim::Covered => return Ok(Disposition::Done),
            Claim::Busy => return Ok(delivery.not_yet()),
        }
        // A pause holds back new requests. What is under way goes on, and so does a retry, which may lift it.
        let is_new_work = thread.head.has_only_new_work();
        if is_new_work
            && self
                .store
                .agents()
                .health(&thread.key.agent)
                .await?
                .paused
                .is_some()
        {
            return Ok(delivery.not_yet());
        }
        let seats = self.seats(&delivery.thread.agent);
        if let Some(seats) = seats
            && !self.wait_for_seat(&delivery, seats).await?
        {
            return Ok(Disposition::Later(Duration::ZERO));
        }
        if delivery.is_request() {
            thread.known_request = delivery.sequence;
        }
        // Giving up on the store would throw away a reply that was paid for.
        let held = self.hold(&mut thread, delivery.floor);
        let outcome = match retry_until(self.shutdown.abandon.clone(), held).await {
            Err(damage @ Error::Damaged(_)) => {
                // The thread would otherwise stand still until a census noticed.
                Box::pin(self.repair().thread(&delivery.thread)).await?;
                return Err(damage);
            }
            Err(Error::Conflict) => {
                tracing::info!(thread = %delivery.thread, "another worker has the thread");
                let holder = self
                    .store
                    .journal()
                    .last_record(&delivery.thread)
                    .await?
                    .and_then(|last| last.value.head.holder);
                if holder == Some(delivery.sequence) {
                    Disposition::Lost
                } else {
                    delivery.not_yet()
                }
            }
            outcome => outcome?,
        };
        if seats.is_some() && outcome == Disposition::Done {
            self.store.permits().release(&delivery).await?;
        }
        Ok(outcome)
    }

    /// Prepares the repair of a single thread, for which no stream has to be rebuilt.
    fn repair(&self) -> Repair<'_> {
        Repair {
            store: &self.store,
            damage: None,
            retention: self.retention,
        }
    }

    fn seats(&self, agent: &str) -> Option<usize> {
        Some(self.harnesses.limits(agent)?.concurrency?.get().into())
    }

    /// The wait is bounded, because the run that has the seat may be a dead worker's, and behind this one in the queue.
    async fn wait_for_seat(&self, delivery: &Delivery, seats: usize) -> Result<bool, Error> {
        for _ in 0..MAX_SEAT_TRIES {
            if self.store.permits().try_acquire(delivery, seats).await? {
                return Ok(true);
            }
            tokio::time::sleep(SEAT_POLL_INTERVAL).await;
        }
        self.store
            .permits()
            .release_abandoned(&delivery.thread.agent)
            .await
            .map(|()| false)
    }

    /// Works on the thread's next run until that ends, has to wait, or is handed back.
    async fn hold(&self, thread: &mut Thread<'_>, floor: u64) -> Result<Disposition, Error> {
        let Some(mut run) = Box::pin(self.take_up(thread, floor)).await? else {
            thread.release().await?;
            return thread.commit().await.map(|()| Disposition::Done);
        };
        if thread.head.claims > MAX_CLAIMS {
            let diagnosis = Diagnosis {
                cause: format!(
                    "the worker was lost {MAX_CLAIMS} times in a row at the same step of this run"
                ),
                cure: "Look in the daemon's log for a crash, or for the machine running out of memory."
                    .to_owned(),
            };
            return Box::pin(thread.end(&mut run, Stop::Failed(diagnosis)))
                .await
                .map(|()| Disposition::Done);
        }
        let harness = match self.harnesses.of(&self.store, &run).await {
            Err(Error::Damaged(_)) => {
                Box::pin(thread.end(&mut run, Stop::Damaged)).await?;
                return Ok(Disposition::Done);
            }
            harness => harness?,
        };
        let agent = self
            .shells
            .open(&harness.workspace_config, harness.check_names());
        let resources = RunResources {
            mcp: Sessions::new(&self.shells, &self.redactor),
            checks: agent.for_checks(),
            agent,
        };
        let outcome = self.drive(thread, &mut run, &harness, &resources).await;
        Box::pin(join(resources.agent.close(), resources.checks.close())).await;
        outcome
    }
}

/// The server holds a timer, as a delayed message, until it is due.
async fn fire_timer(store: Store, delivery: Arc<Delivery>) -> Result<Disposition, Error> {
    let Timer { due, record } = delivery.read().await?;
    match (due - Utc::now()).to_std() {
        Ok(left) => Ok(Disposition::Later(left)),
        Err(_) => store
            .inbox()
            .wake(&delivery.thread, &format!("timer-{record}"))
            .await
            .map(|()| Disposition::Done),
    }
}
