//! A `nats-server` of the test's own, for daemons that are given a `nats.url`.

use std::path::PathBuf;

use async_nats::jetstream::{self, Context};
use futures_util::TryStreamExt;
use serde_json::Value;
use tokio::process::{Child, Command};

use super::{World, eventually, text};

pub struct Server {
    pub jetstream: Context,
    _process: Child,
}

/// The server that the binary itself finds or fetches.
pub async fn binary() -> PathBuf {
    let mut world = World::new().await;
    world.start().await;
    let server = world.daemon().server_pid().unwrap();
    let binary = std::fs::read_link(format!("/proc/{server}/exe")).unwrap();
    world.abandon("the daemon was started only to find its server");
    binary
}

/// Starts a server with JetStream and these `flags`, and returns its process and its URL.
pub async fn spawn(world: &World, flags: &[&str]) -> (Child, String) {
    let folder = world.path("shared-nats");
    std::fs::create_dir(&folder).unwrap();
    let mut command = Command::new(binary().await);
    command
        .args("-js -a 127.0.0.1 -p -1 -sd . -l log --ports_file_dir .".split(' '))
        .args(flags);
    let process = command
        .current_dir(&folder)
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let url = eventually("the server's port", async || {
        let mut files = std::fs::read_dir(&folder).ok()?.flatten();
        let ports = files.find(|file| file.path().extension().is_some_and(|end| end == "ports"))?;
        let urls: Value = std::fs::read_to_string(ports.path()).ok()?.parse().ok()?;
        Some(text(&urls["nats"][0]))
    });
    (process, url.await)
}

impl Server {
    /// Starts one, and points `world` at it.
    pub async fn start_for(world: &mut World) -> Self {
        let (process, url) = spawn(world, &["--user", "team", "--pass", "p@ss"]).await;
        world.configure(&format!(
            "nats.url = '{}'",
            url.replace("://", "://team:p%40ss@")
        ));
        let client =
            async_nats::ConnectOptions::with_user_and_password("team".into(), "p@ss".into())
                .connect(url)
                .await
                .unwrap();
        Self {
            jetstream: jetstream::new(client),
            _process: process,
        }
    }

    /// Counts the messages that were ever stored, in all streams.
    pub async fn appends(&self) -> u64 {
        self.jetstream
            .streams()
            .try_fold(0, async |sum, stream| Ok(sum + stream.state.last_sequence))
            .await
            .unwrap()
    }

    /// The subject and content of each message in the streams whose names start with `prefix`.
    pub async fn messages(&self, prefix: &str) -> Vec<(String, Value)> {
        let mut messages = Vec::new();
        for name in self.names(prefix).await {
            let stream = self.jetstream.get_stream(name).await.unwrap();
            for sequence in 1..=stream.cached_info().state.last_sequence {
                let Ok(message) = stream.get_raw_message(sequence).await else {
                    continue;
                };
                messages.push((
                    message.subject.to_string(),
                    serde_json::from_slice(&message.payload).unwrap_or_default(),
                ));
            }
        }
        messages
    }

    pub async fn names(&self, prefix: &str) -> Vec<String> {
        let names: Vec<String> = self.jetstream.stream_names().try_collect().await.unwrap();
        names
            .into_iter()
            .filter(|name| name.starts_with(prefix))
            .collect()
    }

    pub async fn publish(&self, subject: &str, content: &Value) {
        self.jetstream
            .publish(subject.to_owned(), content.to_string().into())
            .await
            .unwrap()
            .await
            .unwrap();
    }
}
