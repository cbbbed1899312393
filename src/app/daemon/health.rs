//! What a daemon says about itself: to probes over HTTP, and to a roll call in the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use ratchetd_core::redact::Redactor;
use tokio_util::sync::CancellationToken;

use super::shared::Shared;
use crate::config::Config;
use crate::runtime::intake::Intake;
use crate::store::Presence;

pub struct HealthReporter {
    pub shared: Arc<Shared>,
    pub config: Arc<Config>,
    pub intake: Intake,
    pub stopping: CancellationToken,
    pub redactor: Arc<Redactor>,
}

impl HealthReporter {
    pub fn routes(self: &Arc<Self>) -> Router {
        let reporter = self.clone();
        Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(async move || reporter.readiness().await))
    }

    /// Returns the daemon's answer to a roll call.
    pub fn presence(&self) -> Presence {
        let shared = &self.shared;
        let agents = &self.config.agents;
        let served = if shared.role.runs_worker() {
            agents.keys().cloned().collect()
        } else {
            Vec::new()
        };
        let shadowed = agents.values().filter(|agent| agent.is_shadow);
        Presence {
            id: shared.id.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            listen: shared.address.to_string(),
            admin_listen: shared.admin_address.map(|address| address.to_string()),
            role: shared.role,
            agents: served,
            shadowed: shadowed.map(|agent| agent.name.clone()).collect(),
            telemetry: self.config.settings.telemetry.describe(),
            problems: self.intake_problems(),
            warnings: self.warnings(),
            steps: shared.activity.steps(),
        }
    }

    fn warnings(&self) -> BTreeMap<String, String> {
        let settings = &self.config.settings;
        let mut warnings = self.shared.activity.warnings(settings.watchdog.stuck_after);
        warnings.extend(self.intake.warnings());
        if let Some(warning) = self.shared.store.health().unreadable_message() {
            warnings.insert("unreadable".to_owned(), warning);
        }
        if let Ok(disk) = rustix::fs::statvfs(&settings.data_dir)
            && disk.f_bavail < disk.f_blocks / 10
        {
            let warning = "the disk of data_dir is over 90% full";
            warnings.insert("disk".to_owned(), warning.to_owned());
        }
        for warning in warnings.values_mut() {
            *warning = self.redactor.redact(warning);
        }
        warnings
    }

    fn intake_problems(&self) -> Vec<String> {
        self.intake
            .problems()
            .iter()
            .map(|problem| self.redactor.redact(problem))
            .collect()
    }

    async fn readiness(&self) -> (StatusCode, String) {
        let mut problems = self.intake_problems();
        if self.stopping.is_cancelled() {
            problems.push("the daemon is stopping".to_owned());
        }
        problems.extend(self.shared.store.health().problem().await);
        if problems.is_empty() {
            (StatusCode::OK, "ready\n".to_owned())
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n")
        }
    }
}
