//! Runs the private server: on loopback, behind a random token, syncing every write. It is started again if it
//! dies or hangs, and the kernel kills it if this process does.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use ratchetd_core::fault::Backoff;
use rustix::process::{self as os, Pid, Signal};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, Command};
use tokio::sync::oneshot;

use super::endpoint::{ENDPOINT_FILE, Endpoint};
use super::hang;

const RESTART_BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(200),
    longest: Duration::from_secs(5),
};
/// With its indexes, a server starts in far less time, however large the store.
const START_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// These warnings are not passed on. The first is about our own token. The others follow any stop that was not
/// clean, and mean no loss.
const ROUTINE_WARNINGS: [&str; 3] = [
    "Plaintext passwords detected",
    "Stream state outdated",
    "Recovering stream state from index errored",
];

/// A handle on the thread that runs and supervises the server.
pub struct Server {
    stop: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

impl Server {
    pub async fn start(
        binary: PathBuf,
        folder: PathBuf,
        lock: File,
    ) -> anyhow::Result<(Self, Endpoint)> {
        let launcher = Launcher {
            binary,
            folder,
            lock,
            token: String::new(),
        };
        let (stop, must_stop) = oneshot::channel();
        let (has_stopped, stopped) = oneshot::channel::<()>();
        let (started, endpoint) = oneshot::channel();
        // The kernel kills the server when the thread that spawned it ends, so it gets a thread of its own. That thread
        // has its own runtime too, since it may have to stop the server after the main runtime has gone.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        std::thread::Builder::new()
            .name("nats-server".to_owned())
            .spawn(move || {
                runtime.block_on(launcher.supervise(started, must_stop));
                drop(has_stopped);
            })?;
        Ok((Self { stop, stopped }, endpoint.await??))
    }

    pub async fn stop(self) {
        drop(self.stop);
        self.stopped.await.ok();
    }
}

struct Launcher {
    binary: PathBuf,
    folder: PathBuf,
    lock: File,
    token: String,
}

type ServerLog = Lines<BufReader<ChildStderr>>;

struct Running {
    child: Child,
    log: ServerLog,
    port: u16,
}

impl Launcher {
    /// Starts the server, reports the outcome on `started`, and keeps it running until `must_stop` fires.
    async fn supervise(
        mut self,
        started: oneshot::Sender<anyhow::Result<Endpoint>>,
        mut must_stop: oneshot::Receiver<()>,
    ) {
        let mut running = match self.launch_first().await {
            Ok(running) => running,
            Err(error) => {
                started.send(Err(error)).ok();
                return;
            }
        };
        started.send(Ok(self.endpoint(running.port))).ok();
        loop {
            let hung = hang::until_hung(self.endpoint(running.port));
            tokio::select! {
                () = running.relay_log() => {}
                () = hung => {
                    tracing::error!("the private NATS server has stopped answering; replacing it");
                    running.child.kill().await.ok();
                    hang::remove_indexes(&self.folder);
                }
                _ = &mut must_stop => break,
            }
            let status = running.child.wait().await;
            let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
            tracing::error!(status, "the private NATS server died; starting it again");
            tokio::select! {
                again = self.relaunch(running.port) => running = again,
                _ = &mut must_stop => break,
            }
        }
        running.stop().await;
    }

    /// Reuses the last server's port and token if the port is free, so that a command which was using it can carry on.
    async fn launch_first(&mut self) -> anyhow::Result<Running> {
        if let Some(last) = Endpoint::read(&self.folder)
            && let Some(port) = last.port()
            && is_free(port)
        {
            self.token = last.token;
            if let Ok(running) = self.launch(Some(port)).await {
                return Ok(running);
            }
        }
        let mut token = [0; 32];
        getrandom::fill(&mut token)
            .map_err(|error| anyhow::anyhow!("no source of randomness: {error}"))?;
        self.token = hex::encode(token);
        self.launch(None).await
    }

    /// Starts the server again on the port that its clients know, however many tries that takes.
    async fn relaunch(&self, port: u16) -> Running {
        let mut failures = 0;
        loop {
            tokio::time::sleep(RESTART_BACKOFF.after(failures)).await;
            match self.launch(Some(port)).await {
                Ok(running) => return running,
                Err(error) => tracing::error!("{error:#}"),
            }
            failures += 1;
        }
    }

    async fn launch(&self, port: Option<u16>) -> anyhow::Result<Running> {
        let mut child = self.spawn(port)?;
        let ready = match self.until_ready_or_stuck(&mut child).await {
            Some(ready) => ready,
            None => {
                tracing::warn!(
                    "the private NATS server is not starting; it will check every block of the store"
                );
                child.kill().await.ok();
                hang::remove_indexes(&self.folder);
                child = self.spawn(port)?;
                until_ready(&mut child).await
            }
        };
        let (log, port) = ready
            .with_context(|| format!("{} ended before it was ready", self.binary.display()))?;
        self.write_private(ENDPOINT_FILE, &serde_json::to_vec(&self.endpoint(port))?)?;
        Ok(Running { child, log, port })
    }

    /// Returns `None` if the server is slow to start although it had indexes, which suggests a damaged block.
    async fn until_ready_or_stuck(
        &self,
        child: &mut Child,
    ) -> Option<anyhow::Result<(ServerLog, u16)>> {
        let mut ready = std::pin::pin!(until_ready(child));
        match tokio::time::timeout(START_TIMEOUT, &mut ready).await {
            Ok(ready) => Some(ready),
            Err(_) if hang::remove_indexes(&self.folder) => None,
            // With no index the server reads the whole store, which can take long.
            Err(_) => Some(ready.await),
        }
    }

    /// With no `port`, the server picks a free one.
    fn spawn(&self, port: Option<u16>) -> anyhow::Result<Child> {
        let port = port.map_or(-1, i32::from);
        // By default the server limits storage to a share of the space that is free at each start, which a large store
        // exceeds.
        let config = format!(
            "host: 127.0.0.1\nport: {port}\nauthorization {{ token: \"{}\" }}\njetstream {{ store_dir: \".\", sync_interval: always, max_file_store: 1000TB }}\n",
            self.token
        );
        self.write_private("server.conf", config.as_bytes())?;
        let mut command = Command::new(&self.binary);
        command
            .args(["--config", "server.conf"])
            .current_dir(&self.folder)
            .env_clear();
        // The server's heap is mostly buffers, which are cheap to collect. By default it may grow to twice what is in use.
        command.env("GOGC", "50");
        // In a process group of its own, the server misses a Ctrl-C, so the daemon can still hand its runs back.
        command.process_group(0).kill_on_drop(true);
        command
            .stdin(self.lock.try_clone()?)
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        die_with_this_thread(&mut command);
        let spawned = command.spawn();
        spawned.with_context(|| format!("cannot start {}", self.binary.display()))
    }

    fn endpoint(&self, port: u16) -> Endpoint {
        Endpoint {
            url: format!("nats://127.0.0.1:{port}"),
            token: self.token.clone(),
        }
    }

    /// Replaces a file in one step. A temporary file is readable by its owner alone.
    fn write_private(&self, name: &str, content: &[u8]) -> anyhow::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(content)?;
        file.persist(self.folder.join(name))?;
        Ok(())
    }
}

impl Running {
    /// Copies the server's log to ours, until the server closes it.
    async fn relay_log(&mut self) {
        while let Ok(Some(line)) = self.log.next_line().await {
            relay(&line);
            // After a failed write the server may run on without its store, or with a stream that takes no more writes.
            if line.contains("no space left on device") || line.contains("will be DISABLED") {
                self.child.start_kill().ok();
            }
        }
    }

    async fn stop(mut self) {
        if let Some(pid) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            os::kill_process(pid, Signal::INT).ok();
            tokio::time::timeout(STOP_TIMEOUT, self.relay_log())
                .await
                .ok();
        }
        self.child.kill().await.ok();
    }
}

/// Returns the rest of the server's log, and its port. The error is the log's last line.
async fn until_ready(child: &mut Child) -> anyhow::Result<(ServerLog, u16)> {
    let mut log = BufReader::new(child.stderr.take().context("the server has no log")?).lines();
    let mut port = None;
    let mut last_line = String::new();
    while let Some(line) = log.next_line().await? {
        relay(&line);
        if let Some((_, listening)) =
            line.split_once("Listening for client connections on 127.0.0.1:")
        {
            port = listening.trim().parse().ok();
        }
        if let Some(port) = port
            && line.ends_with("Server is ready")
        {
            return Ok((log, port));
        }
        last_line = line;
    }
    bail!("{last_line}")
}

fn is_free(port: u16) -> bool {
    std::net::TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, port)).is_ok()
}

/// Logs one line of the server's log, at the matching level.
fn relay(line: &str) {
    if let Some((_, message)) = line
        .split_once("[ERR] ")
        .or_else(|| line.split_once("[FTL] "))
    {
        tracing::error!("nats-server: {message}");
    } else if let Some((_, message)) = line.split_once("[WRN] ")
        && !ROUTINE_WARNINGS
            .iter()
            .any(|routine| message.contains(routine))
    {
        tracing::warn!("nats-server: {message}");
    } else {
        tracing::debug!("nats-server: {line}");
    }
}

#[expect(
    unsafe_code,
    reason = "the request must be made in the child, between fork and exec"
)]
fn die_with_this_thread(command: &mut Command) {
    let parent = os::getpid();
    let request_death_signal = move || {
        os::set_parent_process_death_signal(Some(Signal::KILL))?;
        // The parent may have died before the request was made.
        if os::getppid() == Some(parent) {
            Ok(())
        } else {
            Err(std::io::ErrorKind::BrokenPipe.into())
        }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(request_death_signal) };
}
