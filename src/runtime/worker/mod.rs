//! Loop 3: takes a thread from the queue, performs its run's steps, and lets it go.
//!
//! A chat message goes through five files on the way from its delivery to its reply:
//!
//! 1. `claim.rs` takes the thread, and finds or starts its run.
//! 2. `drive/mod.rs` asks the run what comes next, has that done, and records the result.
//! 3. `steps/mod.rs` performs one step, such as a call to the model. The larger steps have files beside it.
//! 4. `thread/mod.rs` writes the journal, and ends the run with its reply.
//! 5. `thread/effects.rs` puts the reply in the outbox, once it is in the journal.
//!
//! | Elsewhere | Job |
//! |---|---|
//! | `signals.rs`, `commands.rs` | Cancels, retries and answers, and thread commands such as `stop` |
//! | `harnesses/` | Builds the harness that a run starts with, and finds it again |
//! | `post_reply.rs` | Replies to an agent's post, and the restricted runs that some of them get |
//! | `trial.rs` | Runs a case for loop 4, without a queue |
//! | `repair/` | Repairs threads after the store has lost messages |
//! | `wording/` | Everything that the daemon says in a thread |
//!
//! Nothing here outlives a crash but what [`Thread::commit`](thread::Thread::commit) stored.

mod claim;
mod commands;
mod drive;
mod harnesses;
mod post_reply;
mod repair;
mod signals;
mod steps;
mod thread;
mod trial;
mod wording;

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use harnesses::Harnesses;
pub use harnesses::{AgentVersions, for_run as harness_for_run, model};
use ratchetd_core::redact::Redactor;
pub use repair::{AffectedRuns, repair_threads};
pub use signals::apply_as_sole_worker;
pub use thread::finish_effects;
pub use trial::RETRIES_IN_TRIALS;

use super::activity::Activity;
use crate::config::Config;
use crate::model::Models;
use crate::os::shutdown::Shutdown;
use crate::ports::Services;
use crate::store::{Delivery, Disposition, Error, Scope, Slots, Store, Timer};
use crate::workspace::{Repositories, Shells};

/// Signals and timers are brief, and must get through while every run's slot is taken.
const SIGNAL_SLOTS: usize = 32;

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
            let permits = if let Scope::Agent(agent) = &scope {
                self.permits(agent)
            } else {
                None
            };
            let share = slots.share(permits.unwrap_or(max_per_agent).min(max_per_agent));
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
}

/// The server holds a timer, as a delayed message, until it is due.
async fn fire_timer(store: Store, delivery: Arc<Delivery>) -> Result<Disposition, Error> {
    let Timer { due, record } = delivery.read().await?;
    if let Ok(left) = (due - Utc::now()).to_std() {
        return Ok(Disposition::Later(left));
    }
    let name = format!("timer-{record}");
    store.inbox().wake(&delivery.thread, &name).await?;
    Ok(Disposition::Done)
}
