//! A command of the agent's shell that stays alive while its caller talks to it, across any number of attempts.
//!
//! It runs in a task of its own, so its proxy and its standard error are served while nobody polls it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ratchetd_core::fault::Fault;
use ratchetd_core::run::CommandRecord;
use tokio::io::DuplexStream;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::shell::EnvironmentStatus;
use super::skills::SkillsOnDisk;
use crate::sandbox::{Connections, DownloadQuota, Job, Runner, TrafficLog};

/// A command that has been started, and the pipes to it.
pub struct Started {
    pub input: pipe::Sender,
    /// Its standard output, which ends when the command does.
    pub output: DuplexStream,
    pub command: LiveCommand,
    /// The working tree, at the path where the command sees it.
    pub cwd: PathBuf,
    pub prepared: EnvironmentStatus,
}

/// Dropping this kills the command, and every process that it started.
pub struct LiveCommand {
    task: AbortOnDropHandle<Result<CommandRecord, Fault>>,
    /// This is cancelled to stop the command, and also when it has ended by itself.
    stop: CancellationToken,
    runner: Arc<Runner>,
    /// The start of its record.
    begun: CommandRecord,
    began_at: Instant,
    traffic: Arc<TrafficLog>,
    /// How many downloads the last record from [`Self::record_if_downloaded`] had.
    downloads_recorded: usize,
}

/// An environment's hold on its live command. Dropping it kills the command, whose folders may go to another run.
pub(super) struct LiveGuard {
    pub stop: CancellationToken,
    pub _skills: Option<SkillsOnDisk>,
}

impl LiveCommand {
    pub(super) fn spawn(
        runner: Arc<Runner>,
        job: Job<'_>,
        allowance: Arc<DownloadQuota>,
        connections: Connections,
    ) -> Self {
        let stop = connections.stop.clone();
        let mark_ended = stop.clone().drop_guard();
        let begun = job.record.clone();
        let traffic = connections.traffic.clone();
        let task_runner = runner.clone();
        let place = job.place.clone();
        let limits = job.limits.clone();
        let Job {
            record,
            timeout,
            grants,
            ..
        } = job;
        let task = tokio::spawn(async move {
            let _mark_ended = mark_ended;
            let job = Job {
                record,
                place: &place,
                limits: &limits,
                timeout,
                grants,
                allowance: &allowance,
                keeps_transcript: false,
                input: None,
            };
            Ok(task_runner.run_connected(job, connections).await?.record)
        });
        Self {
            task: AbortOnDropHandle::new(task),
            stop,
            runner,
            begun,
            began_at: Instant::now(),
            traffic,
            downloads_recorded: 0,
        }
    }

    /// Returns the command's record as it stands, if it has downloaded anything new since this was last called.
    pub fn record_if_downloaded(&mut self) -> Option<CommandRecord> {
        let mut record = self.runner.record_so_far(&self.begun, &self.traffic);
        if record.downloads.len() == self.downloads_recorded {
            return None;
        }
        self.downloads_recorded = record.downloads.len();
        record.duration_ms = self.began_at.elapsed().as_millis() as u64;
        record.error = Some("it was still running".to_owned());
        Some(record)
    }

    /// Whether the command has exited, or is being killed.
    pub fn has_ended(&self) -> bool {
        self.stop.is_cancelled()
    }

    /// Gives the command `grace` to exit, and then kills it. Returns its record once none of its processes is left.
    ///
    /// A fault means that it could not be started in the sandbox.
    pub async fn stop(self, grace: Duration) -> Result<CommandRecord, Fault> {
        tokio::time::timeout(grace, self.stop.cancelled())
            .await
            .ok();
        self.stop.cancel();
        self.task
            .await
            .map_err(|error| Fault::transient(format!("a command's task was lost: {error}")))?
    }
}

impl LiveGuard {
    pub fn has_ended(&self) -> bool {
        self.stop.is_cancelled()
    }
}

impl Drop for LiveGuard {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
