//! A generation is everything that is built from one reading of the configuration. A reload starts a new generation
//! beside the old one.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;

use super::health::HealthReporter;
use super::shared::Shared;
use crate::admin::telemetry::Exporter;
use crate::admin::{Admin, Tokens};
use crate::config::Config;
use crate::improve;
use crate::integrations::{self, Purpose};
use crate::model::Models;
use crate::os::shutdown::Shutdown;
use crate::ports::Services;
use crate::runtime::activity::Activity;
use crate::runtime::intake::{Intake, IntakeContext};
use crate::runtime::outbox::Outbox;
use crate::runtime::pulls::PullWatcher;
use crate::runtime::watchdog::Watchdog;
use crate::runtime::worker::Worker;
use crate::store::Store;

const MAX_FIRST_SWEEP_DELAY: Duration = Duration::from_secs(60);

pub struct Generation {
    pub config: Arc<Config>,
    pub tasks: Tasks,
    pub health: Arc<HealthReporter>,
    pub routes: Router,
    pub admin_routes: Router,
}

#[derive(Clone, Default)]
pub struct Tasks {
    /// The worker, the watchdog and the periodic jobs.
    pub work: Shutdown,
    /// Intake, the outbox and telemetry. They stop after `work`, so that schedules are fired and replies are sent for
    /// as long as runs are being handed back.
    pub io: Shutdown,
}

impl Generation {
    /// Starts every part of the daemon. After an error, the parts that had started are told to stop.
    pub async fn start(shared: &Arc<Shared>, config: Arc<Config>) -> anyhow::Result<Self> {
        let tasks = Tasks::default();
        let result = Self::start_parts(shared, config, &tasks).await;
        if result.is_err() {
            tasks.retire();
        }
        result
    }

    async fn start_parts(
        shared: &Arc<Shared>,
        config: Arc<Config>,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let store = &shared.store;
        let settings = &config.settings;
        // A token may be created here, so this comes before the redactor that must mask it.
        let tokens = match shared.admin_address {
            Some(_) => Some(Tokens::of(settings)?),
            None => None,
        };
        let redactor = Arc::new(config.redactor());
        // Whatever can fail because of the settings alone is built before any task starts.
        let services = integrations::connect(settings, Purpose::Daemon)?;
        let models = Models::new(settings, |_| shared.role.runs_worker())?;
        let watchdog = Watchdog::new(
            config.clone(),
            store.clone(),
            services.clone(),
            shared.id.clone(),
        )?;

        Exporter::start(&config, store, &shared.activity, &tasks.io).await?;
        let intake = start_intake(shared, &config, &services, &tasks.io).await?;
        tasks.work.spawn_until_stop(watchdog.watch());
        if shared.role.runs_worker() {
            start_worker(shared, &config, &services, models, &tasks.work).await?;
        }
        // Every role runs the outbox, or nobody would send the alert that the workers have gone.
        Outbox::start(
            settings,
            store.clone(),
            services,
            redactor.clone(),
            &tasks.io,
        )
        .await?;

        let admin_routes = match tokens {
            Some(tokens) => {
                let admin = Admin {
                    config: config.clone(),
                    store: store.clone(),
                    redactor: redactor.clone(),
                    activity: shared.activity.clone(),
                    run_cache: shared.run_cache.clone(),
                    tokens,
                };
                admin.end_sessions_of_former_tokens().await;
                admin.routes()
            }
            None => Router::new(),
        };
        let webhook_routes = intake.routes();
        let health = Arc::new(HealthReporter {
            shared: shared.clone(),
            config: config.clone(),
            intake,
            stopping: tasks.work.stop.clone(),
            redactor,
        });
        Ok(Self {
            config,
            tasks: tasks.clone(),
            routes: webhook_routes.merge(health.routes()),
            admin_routes: admin_routes.merge(health.routes()),
            health,
        })
    }
}

impl Tasks {
    /// Tells the tasks to stop. Steps in flight finish, and their runs go back to the queue.
    pub fn retire(&self) {
        self.work.stop.cancel();
        self.io.stop.cancel();
    }

    pub fn have_ended(&self) -> bool {
        self.work.tasks.is_empty() && self.io.tasks.is_empty()
    }
}

/// Returns an intake that does nothing if the daemon's role has none.
async fn start_intake(
    shared: &Shared,
    config: &Arc<Config>,
    services: &Arc<Services>,
    shutdown: &Shutdown,
) -> anyhow::Result<Intake> {
    if !shared.role.runs_intake() {
        return Ok(Intake::default());
    }
    let context = IntakeContext::new(
        config.clone(),
        shared.store.clone(),
        services.clone(),
        shared.activity.clone(),
    );
    let listeners = integrations::listeners(&context)?;
    Intake::start(context, listeners, shutdown).await
}

/// Starts the worker, and the periodic jobs that run beside it.
async fn start_worker(
    shared: &Shared,
    config: &Arc<Config>,
    services: &Arc<Services>,
    models: Models,
    shutdown: &Shutdown,
) -> anyhow::Result<()> {
    let store = &shared.store;
    let activity = &shared.activity;
    shutdown.spawn_until_stop(sweep_old_runs(
        config.clone(),
        store.clone(),
        activity.clone(),
    ));
    improve::start_background_tasks(config, store, activity, shutdown);
    let watcher = PullWatcher::new(
        config.clone(),
        store.clone(),
        services.clone(),
        activity.clone(),
    );
    watcher.start(shortest_poll(config), shutdown).await?;
    let worker = Worker::new(
        config,
        config.agents.keys().cloned().collect(),
        store.clone(),
        services.clone(),
        shutdown.clone(),
        models,
        activity.clone(),
    );
    let slots = shared.worker_slots(config.settings.worker.concurrency.get().into());
    Arc::new(worker).serve_all(slots).await?;
    Ok(())
}

/// Returns the shortest time between two polls of a forge, if any is polled.
fn shortest_poll(config: &Config) -> Option<Duration> {
    let github = config.settings.github.as_ref().and_then(|forge| forge.poll);
    let gitea = config.settings.gitea.as_ref().and_then(|forge| forge.poll);
    github.into_iter().chain(gitea).min()
}

async fn sweep_old_runs(config: Arc<Config>, store: Store, activity: Arc<Activity>) {
    let retention = &config.settings.retention;
    let daemon = config.settings.daemon_id();
    let interval = store.retention().interval(retention);
    let mut memory = Default::default();
    tokio::time::sleep(interval.min(MAX_FIRST_SWEEP_DELAY)).await;
    loop {
        let sweep = store.retention().sweep(retention, &daemon, &mut memory);
        match sweep.await {
            Ok(()) => activity.clear("retention"),
            Err(error) => {
                activity.warn("retention", format!("old runs cannot be removed: {error}"))
            }
        }
        tokio::time::sleep(interval).await;
    }
}
