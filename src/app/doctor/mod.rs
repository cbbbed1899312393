//! The `doctor` command, which tries each part of a configuration for real. It posts and pushes nothing, and costs a
//! few short calls to each model.

mod engines;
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
use crate::workspace::check_signing_key;

/// A GitHub App's sign-in fails beyond a minute, and Slack's signatures beyond five.
const MAX_CLOCK_DRIFT: TimeDelta = TimeDelta::seconds(50);
const MIN_FREE_MIB: u64 = 1024;

/// Runs the checks, and prints each finding as it is made.
pub struct Doctor<'a> {
    config: &'a Config,
    terminal: Terminal,
    as_json: bool,
    failures: usize,
}

impl<'a> Doctor<'a> {
    /// Runs every check, and returns the number of failures.
    pub async fn examine(config: &'a Config, as_json: bool) -> usize {
        let mut doctor = Self {
            config,
            terminal: Terminal::new(config.redactor()),
            as_json,
            failures: 0,
        };
        doctor.report("secrets", check_secrets(config));
        for (forge, key) in config.settings.signing_keys() {
            let finding = check_signing_key(forge, key).map_err(Into::into);
            doctor.report(&format!("{} signing key", forge.id), finding);
        }
        doctor.report("store", check_store(config).await);
        doctor.report("disk", check_disk(config));
        if config.agents.values().any(Agent::runs_commands) {
            doctor.report("sandbox", check_sandbox(config).await);
        }
        doctor.check_models().await;
        doctor.check_services().await;
        doctor.check_repositories().await;
        doctor.failures
    }

    /// Checks each integration, and then this machine's clock against the services' clocks.
    async fn check_services(&mut self) {
        let mut drift = None;
        for integration in integrations::ALL {
            drift = drift.max(integration.examine(self.config, self).await);
        }
        let finding = match drift {
            None => Ok("not compared, since no service gave its time".to_owned()),
            Some(drift) if drift <= MAX_CLOCK_DRIFT => Ok(format!(
                "within {} s of the services' clocks",
                drift.num_seconds() + 1
            )),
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
        if !is_ok {
            self.failures += 1;
        }
        if self.as_json {
            let line = serde_json::json!({ "check": subject, "ok": is_ok, "detail": detail });
            self.terminal.print_json(&line).ok();
        } else {
            let label = if is_ok { "ok  " } else { "FAIL" };
            self.terminal
                .print_status(is_ok, label, &format!("  {subject}: {detail}"));
        }
    }

    fn warn(&self, subject: &str, detail: &str) {
        if self.as_json {
            let line = serde_json::json!({ "check": subject, "ok": true, "warning": true, "detail": detail });
            self.terminal.print_json(&line).ok();
        } else {
            self.terminal
                .print_status(false, "warn", &format!("  {subject}: {detail}"));
        }
    }
}

fn check_secrets(config: &Config) -> anyhow::Result<String> {
    config.check_environment(DaemonRole::All)?;
    Ok("all can be read".to_owned())
}

async fn check_store(config: &Config) -> anyhow::Result<String> {
    let connection = Connection::open(&config.settings, Role::Command).await?;
    let written = connection.store.health().probe().await;
    let version = connection.store.server_version();
    connection.close().await;
    written.context("a test write failed; check the server's log, and its limits on storage")?;
    Ok(format!("nats-server {version} takes writes"))
}

fn check_disk(config: &Config) -> anyhow::Result<String> {
    let folder = &config.settings.data_dir;
    let test_file = std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    test_file.with_context(|| {
        format!(
            "cannot write in {}; give it to this user, or change data_dir",
            folder.display()
        )
    })?;
    let disk = rustix::fs::statvfs(folder)?;
    let free_mib = disk.f_bavail.saturating_mul(disk.f_frsize) / (1024 * 1024);
    ensure!(
        free_mib >= MIN_FREE_MIB,
        "only {free_mib} MiB are free; free {MIN_FREE_MIB} at least, or move data_dir"
    );
    Ok(format!("{} GiB free", free_mib / 1024))
}

async fn check_sandbox(config: &Config) -> anyhow::Result<String> {
    let sandbox = examine_sandbox(config).await?;
    ensure!(sandbox.allows_sockets, "{}", sandbox.description);
    Ok(sandbox.description)
}

/// How commands are confined on this machine.
pub struct SandboxReport {
    pub description: String,
    /// Whether commands can open sockets, which installs and some tests need.
    allows_sockets: bool,
}

pub async fn examine_sandbox(config: &Config) -> anyhow::Result<SandboxReport> {
    let sandbox = &config.settings.sandbox;
    if sandbox.is_off {
        return Ok(SandboxReport {
            description: "The sandbox is off: commands can do whatever this user can.".to_owned(),
            allows_sockets: true,
        });
    }
    let mut gaps = Runner::new(config, Arc::default()).gaps().await?;
    let no_sockets = gaps.pop_if(|gap| matches!(gap, Gap::NoSockets { .. }));
    let mut description = match sandbox.wrapper.first() {
        Some(wrapper) => format!("Commands are confined by {wrapper}."),
        None if gaps.is_empty() => {
            "Commands are confined by Landlock, seccomp and namespaces.".to_owned()
        }
        None => format!(
            "Commands are confined by Landlock and seccomp. Without namespaces, these are not confined: {}.",
            Gap::join(&gaps)
        ),
    };
    if let Some(reason) = &no_sockets {
        description +=
            &format!(" Nothing can be installed, and no test can listen, since {reason}.");
    }
    Ok(SandboxReport {
        description,
        allows_sockets: no_sockets.is_none(),
    })
}
