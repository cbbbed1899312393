//! A client of the Agent Client Protocol, version 1.
//!
//! A [`Session`] is given an agent's output and input, and knows nothing of processes or runs. It keeps nothing across a
//! crash. What it yields is bounded, but secrets in it are not masked.

mod error;
mod handshake;
mod permission;
mod session;
#[cfg(test)]
mod tests;
mod tool_call;
mod tool_input;
mod turn;
mod wire;

use crate::tools::mcp_endpoint::McpAddress;
use std::path::PathBuf;
use std::time::Duration;

use ratchetd_core::run::EngineUpdate;

pub use error::Error;
pub use permission::{Decision, PermissionId, PermissionRequest};
pub use session::Session;

/// What a session is opened with.
pub struct Setup {
    /// The absolute path of the workspace, as the agent sees it.
    pub cwd: PathBuf,
    pub mcp_servers: Vec<McpAddress>,
    /// Options for one make of agent, which are sent as the `_meta` of `session/new`.
    pub meta: Option<serde_json::Map<String, serde_json::Value>>,
    /// The whole handshake may take this long.
    pub start_timeout: Duration,
    /// An agent that waits for no tool and no permission may be silent for this long.
    pub silence_timeout: Duration,
}

impl Setup {
    pub fn new(cwd: impl Into<PathBuf>) -> Self {
        Self {
            cwd: cwd.into(),
            mcp_servers: Vec::new(),
            meta: None,
            start_timeout: Duration::from_secs(60),
            silence_timeout: Duration::from_secs(600),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Event {
    Update(EngineUpdate),
    /// The agent waits for [`Session::answer_permission`].
    Permission(PermissionRequest),
    /// The turn is over. The answer is its last message, without the narration before that.
    Ended {
        reason: StopReason,
        answer: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    EndTurn,
    MaxTokens,
    MaxTurnRequests,
    Refusal,
    Cancelled,
}

/// Cuts `text` to `limit` bytes. The cut is between words where it can be, since half a secret would not be masked.
fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let kept = &text[..text.floor_char_boundary(limit)];
    let end = kept.rfind([' ', '\n', '\t', '"']).unwrap_or(kept.len());
    format!("{}…", &kept[..end])
}
