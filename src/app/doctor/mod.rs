//! Tries each part of a configuration for real. It posts and pushes nothing, and costs a few short calls to each model.

mod models;
mod repositories;

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use chrono::TimeDelta;

use super::terminal::Terminal;
use crate::config::{Agent, Config, DaemonRole};
use crate::integrations::{self, Doctor as _};
use crate::sandbox::{Gap, Runner};
use crate::store::{Connection, Role};

/// A GitHub App's sign-in fails beyond a minute, and Slack's signatures beyond five.
const MAX_CLOCK_DRIFT: TimeDelta = TimeDelta::seconds(50);
const LEAST_FREE_MIB: u64 = 1024;
const CANNOT_INSTALL: &str = "Nothing can be installed, and no test can listen";

/// Shows each finding as it is made.
pub struct Doctor<'a> {
    config: &'a Config,
    terminal: Terminal,
    as_json: bool,
    failures: usize,
}

impl<'a> Doctor<'a> {
    /// Returns the number of failures.
    pub async fn examine(config: &'a Config, as_json: bool) -> usize {
        let mut doctor = Self {
            config,
            terminal: Terminal::new(config.redactor()),
            as_json,
            failures: 0,
        };
        let environment = config
            .check_environment(DaemonRole::All)
            .map_err(Into::into);
        doctor.report(
            "secrets",
            environment.map(|()| "all can be read".to_owned()),
        );
        doctor.report("store", store(config).await);
        doctor.report("disk", disk(config));
        if config.agents.values().any(Agent::runs_commands) {
            let finding = sandbox(config).await.and_then(|finding| {
                ensure!(!finding.contains(CANNOT_INSTALL), "{finding}");
                Ok(finding)
            });
            doctor.report("sandbox", finding);
        }
        doctor.models().await;
        doctor.services().await;
        doctor.repositories().await;
        doctor.failures
    }

    async fn services(&mut self) {
        let mut drift = None;
        for integration in integrations::ALL {
            drift = drift.max(integration.examine(self.config, self).await);
        }
        let finding = match drift {
            None => Ok("not compared, since no service gave its time".to_owned()),
            Some(drift) if drift <= MAX_CLOCK_DRIFT => {
                Ok(format!("within {} s of theirs", drift.num_seconds() + 1))
            }
            Some(drift) => Err(anyhow!(
                "it is {} s off, so signatures fail; run `timedatectl set-ntp true`",
                drift.num_seconds()
            )),
        };
        self.report("clock", finding);
    }
}

impl integrations::Doctor for Doctor<'_> {
    fn report(&mut self, subject: &str, finding: anyhow::Result<String>) {
        let is_ok = finding.is_ok();
        let detail = finding.unwrap_or_else(|error| format!("{error:#}"));
        self.failures += usize::from(!is_ok);
        if self.as_json {
            self.terminal
                .json(&serde_json::json!({ "check": subject, "ok": is_ok, "detail": detail }))
                .ok();
        } else {
            self.terminal.verdict(
                is_ok,
                if is_ok { "ok  " } else { "FAIL" },
                &format!("  {subject}: {detail}"),
            );
        }
    }
}

async fn store(config: &Config) -> anyhow::Result<String> {
    let connection = Connection::open(&config.settings, Role::Command).await?;
    let (written, version) = (
        connection.store.health().probe().await,
        connection.store.server_version(),
    );
    connection.close().await;
    written.context("a test write failed; check the server's log, and its limits on storage")?;
    Ok(format!("nats-server {version} takes writes"))
}

fn disk(config: &Config) -> anyhow::Result<String> {
    let folder = &config.settings.data_dir;
    let writable = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    writable.with_context(|| {
        format!(
            "cannot write in {}; give it to this user, or change data_dir",
            folder.display()
        )
    })?;
    let free = rustix::fs::statvfs(folder)
        .map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >> 20)?;
    ensure!(
        free >= LEAST_FREE_MIB,
        "only {free} MiB are free; free {LEAST_FREE_MIB} at least, or move data_dir"
    );
    Ok(format!("{} GiB free", free >> 10))
}

pub async fn sandbox(config: &Config) -> anyhow::Result<String> {
    let sandbox = &config.settings.sandbox;
    if sandbox.is_off {
        return Ok("The sandbox is off: commands can do whatever this user can.".to_owned());
    }
    let mut gaps = Runner::new(config, Arc::default()).gaps().await?;
    let no_sockets = gaps.pop_if(|gap| matches!(gap, Gap::NoSockets { .. }));
    let confined = match (sandbox.wrapper.first(), gaps.as_slice()) {
        (Some(wrapper), _) => format!("Commands are confined by {wrapper}."),
        (None, []) => "Commands are confined by Landlock, seccomp and namespaces.".to_owned(),
        (None, gaps) => format!(
            "Commands are confined by Landlock and seccomp. For want of namespaces, these are not confined: {}.",
            Gap::join(gaps)
        ),
    };
    Ok(match no_sockets {
        Some(cure) => format!("{confined} {CANNOT_INSTALL}, since {cure}."),
        None => confined,
    })
}
