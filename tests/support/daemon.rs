//! Starts and stops `ratchetd serve`, keeps its log, and sends it requests.

use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{Signal, World, http, kill, text, wait_until};

impl World {
    pub async fn start(&mut self) {
        self.daemon = Some(Daemon::start(self.command(&["serve"])).await);
        if let Some(gitea) = &self.gitea {
            gitea.webhooks.deliver_to(Some(&self.daemon().url));
        }
    }

    pub fn daemon(&self) -> &Daemon {
        self.daemon.as_ref().unwrap()
    }

    /// Sends the daemon `signal`, and returns its exit code.
    pub async fn stop(&mut self, signal: Signal) -> Option<i32> {
        let mut daemon = self.daemon.take().unwrap();
        if let Some(gitea) = &self.gitea {
            gitea.webhooks.deliver_to(None);
        }
        kill(daemon.pid(), signal);
        let status = daemon.process.wait().await.unwrap();
        let log = daemon.log();
        assert!(!log.contains("panicked"), "{log}");
        status.code()
    }

    /// Prepares a `serve` that shares the settings, and has the folder `name` as its `data_dir`.
    pub fn another_daemon(&self, name: &str, arguments: &[&str]) -> Command {
        self.teardown.note_another_daemon();
        let mut settings = self.settings.clone();
        settings.insert("data_dir".to_owned(), name.into());
        let config = format!("{name}.toml");
        self.write(&config, settings.to_string());
        let program = Command::new(env!("CARGO_BIN_EXE_ratchetd"));
        self.command_as(&config, program, &[&["serve"], arguments].concat())
    }

    pub async fn until_logged(&self, words: &str) {
        let what = format!("the daemon to log {words:?}");
        wait_until(&what, async || self.daemon().log().contains(words)).await;
    }

    /// Returns the status and the body.
    pub async fn get(&self, path: &str) -> (u16, String) {
        send(http().get(format!("{}{path}", self.daemon().url))).await
    }

    /// Returns the status and the body.
    pub async fn post(
        &self,
        path: &str,
        headers: &[(&str, String)],
        body: impl Into<Vec<u8>>,
    ) -> (u16, String) {
        let mut request = http().post(format!("{}{path}", self.daemon().url));
        for (name, value) in headers {
            request = request.header(*name, value);
        }
        send(request.body(body.into())).await
    }
}

async fn send(request: reqwest::RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

/// A running `ratchetd serve`. Dropping it kills the process.
pub struct Daemon {
    pub process: Child,
    pub url: String,
    log: Arc<Mutex<String>>,
}

impl Daemon {
    pub async fn start(command: Command) -> Self {
        Self::try_start(command)
            .await
            .unwrap_or_else(|log| panic!("the daemon ended: {log}"))
    }

    /// Waits until the daemon listens. If it ends first, the error is its log.
    pub async fn try_start(mut command: Command) -> Result<Self, String> {
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let mut log = String::new();
        let address = loop {
            let Ok(Some(line)) = lines.next_line().await else {
                return Err(log);
            };
            log += &format!("{line}\n");
            let event: Value = serde_json::from_str(&line).unwrap_or_default();
            if event["message"] == "listening" {
                break text(&event["address"]);
            }
        };
        let log = Arc::new(Mutex::new(log));
        let shared_log = log.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                *shared_log.lock().unwrap() += &format!("{line}\n");
            }
        });
        Ok(Self {
            process,
            url: format!("http://{address}"),
            log,
        })
    }

    pub fn pid(&self) -> u32 {
        self.process.id().unwrap()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// The ID of the private `nats-server`, which is a child of one of the daemon's threads.
    pub fn server_pid(&self) -> Option<u32> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
        let children: String = threads
            .flatten()
            .filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok())
            .collect();
        let is_server = |pid: &&str| {
            std::fs::read_to_string(Path::new("/proc").join(pid).join("comm"))
                .is_ok_and(|name| name.trim() == "nats-server")
        };
        let server = children.split_whitespace().find(is_server)?;
        Some(server.parse().unwrap())
    }
}
