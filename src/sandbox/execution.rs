//! The daemon's side of one command: starts its supervisor, collects its output, and completes its record.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures_util::FutureExt;
use futures_util::future::maybe_done;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::CommandRecord;
use rustix::fs::{CWD, Mode};
use tokio::io::DuplexStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use super::capture::Capture;
use super::endpoint::Endpoint;
use super::folders::CommandFolders;
use super::gap::Gap;
use super::protocol::{self, CommandSpec, Ending, HELPER_ARGUMENT, Report};
use super::proxy::Proxy;
use super::traffic::TrafficLog;
use crate::os::nonce;

/// How long output may continue after the process tree has ended. Only a wrapper's daemon can hold a pipe that long.
const OUTPUT_DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

/// The standard input and output of a command that the caller talks to while it runs.
pub struct Pipes {
    /// A named pipe, which the caller holds open for writing.
    pub input: PathBuf,
    pub output: DuplexStream,
}

/// The ways in which a caller is connected to a command while it runs.
#[derive(Default)]
pub struct Connections {
    pub pipes: Option<Pipes>,
    pub endpoint: Option<Endpoint>,
    /// Cancelling this kills the command. Its record is still returned, which is not so if its future is dropped.
    pub stop: CancellationToken,
    /// A caller that keeps this can see what the command has downloaded before it ends.
    pub traffic: Arc<TrafficLog>,
}

impl Pipes {
    /// Makes the pipes for a command in `folders`. Also returns the caller's ends of its input and its output.
    pub fn open(folders: &CommandFolders) -> io::Result<(Self, pipe::Sender, DuplexStream)> {
        let input = folders.root.join("input");
        // An earlier command may have left its own.
        std::fs::remove_file(&input).ok();
        rustix::fs::mkfifoat(CWD, &input, Mode::RUSR | Mode::WUSR)?;
        let sender = pipe::OpenOptions::new()
            .read_write(true)
            .open_sender(&input)?;
        let (reader, output) = tokio::io::duplex(OUTPUT_BUFFER_BYTES);
        Ok((Self { input, output }, sender, reader))
    }
}

/// The result of a command, whether or not it succeeded.
pub struct Finished {
    pub record: CommandRecord,
    /// The whole of standard output and standard error, if the job asked for them and they were not too large.
    pub transcript: Option<[String; 2]>,
    /// The whole of standard output, not redacted. It is `None` above `MAX_FULL_OUTPUT_BYTES`, and for a confined command
    /// that had no input.
    pub answer: Option<String>,
    pub gaps: Vec<Gap>,
}

/// What a command has written so far.
pub struct CapturedOutput<'a> {
    stdout: Capture<'a>,
    stderr: Capture<'a>,
}

/// Runs a command under a new supervisor, and returns its report, or `None` if it died without one.
///
/// Dropping the future closes the supervisor's socket, which kills the command. With pipes, standard output goes
/// there and is not captured.
pub async fn execute(
    spec: &CommandSpec,
    proxy: Option<&Proxy<'_>>,
    connections: &mut Connections,
    output: &mut CapturedOutput<'_>,
) -> io::Result<Option<Report>> {
    let Connections {
        pipes,
        endpoint,
        stop,
        ..
    } = connections;
    let (daemon_end, supervisor_end) = UnixStream::pair()?;
    let mut supervisor = spawn_supervisor(supervisor_end)?;
    let mut stdout = supervisor.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let stderr = supervisor.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;

    let mut read_output = pin!(maybe_done(async {
        let read_stdout = async {
            match pipes {
                Some(pipes) => drop(tokio::io::copy(&mut stdout, &mut pipes.output).await),
                None => output.stdout.read(stdout).await,
            }
        };
        tokio::join!(read_stdout, output.stderr.read(stderr))
    }));
    let await_report = async {
        let serve_proxy = |sockets| match proxy {
            Some(proxy) => proxy.serve(sockets).boxed(),
            None => std::future::pending().boxed(),
        };
        let report =
            protocol::exchange(daemon_end, spec, endpoint.as_ref(), stop, serve_proxy).await;
        supervisor.wait().await.and(report)
    };
    // The output is read meanwhile, so that the command never blocks on a full pipe.
    let report = tokio::select! {
        report = await_report => report,
        never = async { read_output.as_mut().await; std::future::pending().await } => never,
    };
    tokio::time::timeout(OUTPUT_DRAIN_TIMEOUT, read_output)
        .await
        .ok();
    report
}

fn spawn_supervisor(socket: UnixStream) -> io::Result<Child> {
    // This path still works after an upgrade has replaced the binary.
    Command::new("/proc/self/exe")
        .arg0("ratchetd")
        .arg(HELPER_ARGUMENT)
        .env_clear()
        .process_group(0)
        .stdin(OwnedFd::from(socket))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

impl<'a> CapturedOutput<'a> {
    pub fn new(redactor: &'a Redactor, keeps_transcript: bool) -> Self {
        Self {
            stdout: Capture::new(redactor, keeps_transcript),
            stderr: Capture::new(redactor, keeps_transcript),
        }
    }

    /// Returns standard output as it was written, unless it is too large.
    pub fn raw_stdout(&self) -> Option<String> {
        self.stdout.raw()
    }

    /// Completes `record` with the command's output and its `ending`.
    pub fn finish(
        mut self,
        record: CommandRecord,
        ending: Ending,
        raw_stdout: Option<String>,
    ) -> Finished {
        let transcript = self
            .stdout
            .take_transcript()
            .zip(self.stderr.take_transcript());
        Finished {
            record: CommandRecord {
                exit_code: ending.exit.clone().ok(),
                error: ending.exit.err(),
                stdout_tail: self.stdout.finish(),
                stderr_tail: self.stderr.finish(),
                ..record
            },
            transcript: transcript.map(Into::into),
            answer: raw_stdout,
            gaps: ending.gaps,
        }
    }
}

/// Starts the record of a command that is about to run. `history` holds the run's earlier commands.
pub fn new_record(
    command: Vec<String>,
    cwd: String,
    note: Option<String>,
    history: &[CommandRecord],
) -> CommandRecord {
    CommandRecord::new(nonce(), Utc::now(), command, cwd, note, history)
}
