//! The ways in which a conversation with an agent fails, each with its cause and its cure.

use std::time::Duration;

use agent_client_protocol::RawJsonRpcError;
use humantime::format_duration;
use ratchetd_core::text::excerpt;

/// An error quotes at most this many bytes of what the agent wrote.
const MAX_QUOTE_BYTES: usize = 500;

const CHECK_COMMAND: &str =
    "check that `engine.command` starts it as an ACP agent, which often takes `acp` or `--acp`";
const UPDATE_AGENT: &str = "try another release of the agent, and report this to its makers";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the engine did not answer `{method}` within {}{}; {CHECK_COMMAND}",
        format_duration(*.waited),
        printed(.stray_line.as_deref())
    )]
    NoAnswer {
        method: String,
        waited: Duration,
        stray_line: Option<String>,
    },
    #[error(
        "the engine was silent for {} with no tool running, so it seems to hang; {UPDATE_AGENT}",
        format_duration(*.0)
    )]
    Silent(Duration),
    #[error(
        "the engine exited before it answered `{method}`{}; {}",
        printed(.stray_line.as_deref()),
        cure_for_exit(.method)
    )]
    Closed {
        method: String,
        stray_line: Option<String>,
    },
    #[error("the engine flooded its output with {0}; {UPDATE_AGENT}")]
    Flood(String),
    #[error(
        "the engine keeps printing what is not the Agent Client Protocol, such as {0:?}; \
         send its logs to standard error, and {CHECK_COMMAND}"
    )]
    NotProtocol(String),
    #[error("the engine broke the Agent Client Protocol: {0}; {UPDATE_AGENT}")]
    Invalid(String),
    #[error(
        "the engine speaks version {0} of the Agent Client Protocol, and ratchetd speaks version 1; \
         install a release of the agent that supports version 1"
    )]
    Version(u16),
    #[error(
        "the engine demands a login ({0}); set `engine.model`, or grant it its key with `engine.secrets`"
    )]
    NeedsLogin(String),
    #[error(
        "the engine answered `{method}` with an error: {message}; check the agent's own settings and its model"
    )]
    Refused { method: String, message: String },
    #[error("the engine went on after it was told to cancel; {UPDATE_AGENT}")]
    IgnoredCancel,
}

impl Error {
    /// Says whether the agent's output ended, in which case its exit code and standard error tell more.
    pub fn is_closed(&self) -> bool {
        matches!(self, Self::Closed { .. })
    }

    /// Describes the error with which the agent answered a request.
    pub(super) fn from_answer(method: &str, error: RawJsonRpcError) -> Self {
        let error = error.into_acp_error();
        // Many agents say only "Internal error", and put the cause in the data.
        let message = match &error.data {
            Some(data) if !data.is_null() => quote(&format!("{} {data}", error.message)),
            Some(_) | None => quote(&error.message),
        };
        if error.code == agent_client_protocol::Error::auth_required().code {
            return Self::NeedsLogin(message);
        }
        Self::Refused {
            method: method.to_owned(),
            message,
        }
    }
}

/// Shortens what the agent wrote, so that an error can hold it.
pub(super) fn quote(text: &str) -> String {
    excerpt(super::shorten(text, MAX_QUOTE_BYTES).as_str(), usize::MAX)
}

fn printed(stray_line: Option<&str>) -> String {
    stray_line.map_or_else(String::new, |line| format!(" (it printed {line:?})"))
}

fn cure_for_exit(method: &str) -> &'static str {
    if method == "initialize" {
        CHECK_COMMAND
    } else {
        "look for the cause in its standard error"
    }
}
