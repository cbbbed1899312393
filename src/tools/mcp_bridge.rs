//! Makes this program an MCP server on standard input and output, for an engine that cannot use one over HTTP.
//!
//! The engine starts it inside its own sandbox. It posts each line to the [`super::mcp_endpoint`], and prints the answer.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use url::Url;

use super::mcp_endpoint::failure;
use crate::tools::mcp_endpoint::McpAddress;
use crate::{net, sandbox};

/// The first argument by which this program knows to act as a bridge.
pub const ARGUMENT: &str = "__mcp";
/// This holds the URL and the headers as JSON. The token is among them, so they are not put in an argument list.
const SERVER_VARIABLE: &str = "RATCHETD_MCP_SERVER";
const INTERNAL_ERROR: i32 = -32603;

/// How to start a bridge. The program's only argument is [`ARGUMENT`].
pub struct Launch {
    pub program: PathBuf,
    /// The name and the value of a variable that it needs.
    pub variable: (&'static str, String),
}

#[derive(Clone)]
struct Bridge {
    client: Client,
    url: Url,
    headers: Vec<(String, String)>,
}

impl Launch {
    pub fn to(server: &McpAddress) -> Self {
        let address = serde_json::json!([server.url, server.headers]);
        Self {
            program: sandbox::own_program(),
            variable: (SERVER_VARIABLE, address.to_string()),
        }
    }
}

/// Acts as a bridge until standard input ends.
pub fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> anyhow::Result<()> {
    let address = std::env::var(SERVER_VARIABLE).unwrap_or_default();
    let (url, headers): (Url, _) = serde_json::from_str(&address).with_context(|| {
        format!("{SERVER_VARIABLE} names no server; pass on the `env` that came with this command")
    })?;
    let bridge = Bridge {
        client: net::client(&url)?,
        url,
        headers,
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(bridge.relay_all(read_lines()));
    Ok(())
}

fn read_lines() -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let lines = io::stdin().lines().map_while(Result::ok);
        lines
            .filter(|line| !line.trim().is_empty())
            .try_for_each(|line| sender.blocking_send(line))
    });
    receiver
}

impl Bridge {
    /// Messages are relayed side by side, so that a call that waits for approval can be cancelled.
    async fn relay_all(&self, mut lines: mpsc::Receiver<String>) {
        let mut open = JoinSet::new();
        while let Some(line) = lines.recv().await {
            while open.try_join_next().is_some() {}
            open.spawn(self.clone().relay(line));
        }
        open.join_all().await;
    }

    async fn relay(self, line: String) {
        let id = serde_json::from_str::<Value>(&line).unwrap_or_default()["id"].clone();
        let answer = match self.post(line).await {
            Ok(None) => return,
            Ok(Some(mut answer)) => {
                // The daemon refuses some requests without reading them, and the engine must learn which.
                if let Some(unknown @ Value::Null) = answer.get_mut("id") {
                    *unknown = id;
                }
                answer
            }
            Err(error) => failure(
                &id,
                (INTERNAL_ERROR, format!("cannot reach ratchetd: {error}")),
            ),
        };
        writeln!(io::stdout(), "{answer}").ok();
    }

    async fn post(&self, line: String) -> reqwest::Result<Option<Value>> {
        let mut request = self.client.post(self.url.clone());
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let request = request.header(CONTENT_TYPE, "application/json").body(line);
        let response = request.send().await?;
        if response.status() == StatusCode::ACCEPTED {
            return Ok(None);
        }
        response.json().await.map(Some)
    }
}
