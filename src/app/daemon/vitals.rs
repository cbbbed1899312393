//! What a daemon says about itself: to probes over HTTP, and to a roll call in the store.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use ratchetd_core::redact::Redactor;
use tokio_util::sync::CancellationToken;

use super::Lasting;
use crate::config::Config;
use crate::runtime::intake::Intake;
use crate::store::Presence;

pub struct Vitals {
    pub lasting: Arc<Lasting>,
    pub config: Arc<Config>,
    pub intake: Intake,
    pub stopping: CancellationToken,
    pub redactor: Arc<Redactor>,
}

impl Vitals {
    pub fn routes(self: &Arc<Self>) -> Router {
        let vitals = self.clone();
        Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(async move || vitals.readiness().await))
    }

    pub fn beat(&self) -> Presence {
        let (
            settings,
            Lasting {
                id,
                duty,
                address,
                admin_address,
                store,
                activity,
                ..
            },
        ) = (&self.config.settings, &*self.lasting);
        let mut warnings = activity.warnings(settings.watchdog.stuck_after);
        warnings.extend(self.intake.warnings());
        warnings.extend(
            store
                .health()
                .unreadable_message()
                .map(|why| ("unreadable".to_owned(), why)),
        );
        if rustix::fs::statvfs(&settings.data_dir)
            .is_ok_and(|disk| disk.f_bavail < disk.f_blocks / 10)
        {
            warnings.insert(
                "disk".to_owned(),
                "the disk of data_dir is over 90% full".to_owned(),
            );
        }
        warnings
            .values_mut()
            .for_each(|warning| *warning = self.redactor.redact(warning));
        Presence {
            id: id.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            listen: address.to_string(),
            admin_listen: admin_address.map(|address| address.to_string()),
            role: *duty,
            agents: self
                .config
                .agents
                .keys()
                .filter(|_| duty.runs_worker())
                .cloned()
                .collect(),
            shadowed: self
                .config
                .agents
                .values()
                .filter(|agent| agent.is_shadow)
                .map(|agent| agent.name.clone())
                .collect(),
            telemetry: settings.telemetry.describe(),
            problems: self.problems(),
            warnings,
            steps: activity.steps(),
        }
    }

    fn problems(&self) -> Vec<String> {
        self.intake
            .problems()
            .iter()
            .map(|problem| self.redactor.redact(problem))
            .collect()
    }

    async fn readiness(&self) -> (StatusCode, String) {
        let mut problems = self.problems();
        problems.extend(
            self.stopping
                .is_cancelled()
                .then(|| "the daemon is stopping".to_owned()),
        );
        problems.extend(self.lasting.store.health().problem().await);
        match problems.is_empty() {
            true => (StatusCode::OK, "ready\n".to_owned()),
            false => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
        }
    }
}
