//! Everything that is built from one reading of the configuration. A reload starts a new one beside the old.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;

use super::vitals::Vitals;
use crate::admin::telemetry::Exporter;
use crate::admin::{Admin, Catalogue, Token};
use crate::config::{Config, DaemonRole};
use crate::improve;
use crate::integrations::{self, Purpose};
use crate::model::Models;
use crate::os::shutdown::Shutdown;
use crate::runtime::activity::Activity;
use crate::runtime::intake::{Intake, IntakeContext};
use crate::runtime::outbox::Outbox;
use crate::runtime::watchdog::Watchdog;
use crate::runtime::worker::Worker;
use crate::store::{Slots, Store};

const LONGEST_BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);
const FIRST_SWEEP: Duration = Duration::from_secs(60);

/// What outlasts a reload.
pub struct Lasting {
    pub id: String,
    pub duty: DaemonRole,
    pub address: SocketAddr,
    pub admin_address: Option<SocketAddr>,
    pub store: Store,
    pub activity: Arc<Activity>,
    pub catalogue: Arc<Catalogue>,
    /// By their number, so that steps still in flight count against an unchanged `worker.concurrency`.
    pub slots: Mutex<HashMap<usize, Slots>>,
}

impl Lasting {
    fn slots(&self, count: usize) -> Slots {
        self.slots
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(count)
            .or_insert_with(|| Slots::new(count))
            .clone()
    }
}

#[derive(Clone, Default)]
pub struct Tasks {
    pub work: Shutdown,
    /// Schedules are fired, and replies sent, for as long as runs are being handed back.
    pub edges: Shutdown,
}

impl Tasks {
    /// Steps in flight finish, and their runs go back to the queue.
    pub fn retire(&self) {
        self.work.stop.cancel();
        self.edges.stop.cancel();
    }

    pub fn are_over(&self) -> bool {
        self.work.tasks.is_empty() && self.edges.tasks.is_empty()
    }
}

pub struct Generation {
    pub vitals: Arc<Vitals>,
    pub routes: Router,
    pub admin_routes: Router,
}

impl Generation {
    /// After an error, the caller retires `tasks`.
    pub async fn start(
        lasting: &Arc<Lasting>,
        config: Arc<Config>,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let (
            Lasting {
                id,
                duty,
                store,
                activity,
                ..
            },
            Tasks { work, edges },
        ) = (&**lasting, tasks);
        let settings = &config.settings;
        // The token may be made here, and is then among what is masked.
        let token = lasting
            .admin_address
            .map(|_| Token::of(settings))
            .transpose()?;
        let redactor = Arc::new(config.redactor());
        // Whatever the settings alone can spoil comes before anything is started.
        let (services, models) = (
            integrations::connect(settings, Purpose::Daemon)?,
            Models::new(settings, |_| duty.runs_worker())?,
        );
        let watchdog = Watchdog::new(config.clone(), store.clone(), services.clone(), id.clone())?;
        Exporter::start(&config, store, activity, edges).await?;

        let intake = match duty.runs_intake() {
            true => {
                let context = IntakeContext::new(
                    config.clone(),
                    store.clone(),
                    services.clone(),
                    activity.clone(),
                );
                let listeners = integrations::listeners(&context)?;
                Intake::start(context, listeners, edges).await?
            }
            false => Intake::default(),
        };
        work.spawn_until_stop(watchdog.watch());
        if duty.runs_worker() {
            work.spawn_until_stop(sweep_old_runs(
                config.clone(),
                store.clone(),
                activity.clone(),
            ));
            improve::keep(&config, store, activity, work);
            let worker = Worker::new(
                &config,
                config.agents.keys().cloned().collect(),
                store.clone(),
                services.clone(),
                work.clone(),
                models,
                activity.clone(),
            );
            Arc::new(worker)
                .serve_all(lasting.slots(settings.worker.concurrency.get().into()))
                .await?;
        }
        // In every role, or nobody would send the alert that the workers have gone.
        Outbox::start(settings, store.clone(), services, redactor.clone(), edges).await?;

        let admin = token.map(|token| Admin {
            config: config.clone(),
            store: store.clone(),
            redactor: redactor.clone(),
            activity: activity.clone(),
            catalogue: lasting.catalogue.clone(),
            token,
        });
        let hooks = intake.routes();
        let vitals = Arc::new(Vitals {
            lasting: lasting.clone(),
            config,
            intake,
            stopping: work.stop.clone(),
            redactor,
        });
        Ok(Self {
            routes: hooks.merge(vitals.routes()),
            admin_routes: admin
                .map(Admin::routes)
                .unwrap_or_default()
                .merge(vitals.routes()),
            vitals,
        })
    }
}

async fn sweep_old_runs(config: Arc<Config>, store: Store, activity: Arc<Activity>) {
    let retention = &config.settings.retention;
    let interval = (retention.runs / 4).min(LONGEST_BETWEEN_SWEEPS);
    tokio::time::sleep(interval.min(FIRST_SWEEP)).await;
    loop {
        match store.retention().sweep(retention).await {
            Ok(()) => activity.clear("retention"),
            Err(error) => {
                activity.warn("retention", format!("old runs cannot be removed: {error}"))
            }
        }
        tokio::time::sleep(interval).await;
    }
}
