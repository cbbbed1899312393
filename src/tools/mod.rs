//! The tools that an agent can call, one to a file. A tool that reads a service is in that service's folder of
//! `integrations`.
//!
//! To add a tool, add a line to `built_in_tools!` in the core crate, and implement [`Tool`] for its type in a new file.
//!
//! A tool returns its changes to files, which are stored with its result. So only commands and MCP servers can have an
//! effect outside, and any other call whose result was lost in a crash is simply made again.

mod ask_user;
mod ci_logs;
pub mod custom;
mod delete_file;
mod edit_file;
mod fetch_url;
mod files;
mod image;
mod list_files;
mod matches;
pub mod mcp;
pub mod mcp_bridge;
pub mod mcp_endpoint;
mod move_file;
mod pr_diff;
mod read_discussion;
mod read_file;
mod read_result;
mod read_skill;
mod remember;
mod report_finding;
mod run_cmd;
mod search;
pub mod sources;
mod spec;
mod task;
mod todo;
mod update_state;
mod write_file;

use std::sync::Mutex;

use ratchetd_core::built_in_tools;
use ratchetd_core::conversation::{Image, ToolCall, ToolResult, ToolSpec};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, ToolName};
use ratchetd_core::markup;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::review::Finding;
use ratchetd_core::run::{Changes, CommandRecord, Fact, Memory, Run};
use ratchetd_core::text::{clip, join};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use task::collect;

use crate::ports::Services;
use crate::store::Store;
use crate::workspace::{Error, Remote, Shell, Workspace, refuse};

/// One result may add this many bytes to the conversation. A tool that reaches the limit says how to get the rest.
pub const MAX_OUTPUT_BYTES: usize = 100_000;
const MAX_ERROR_BYTES: usize = 2_000;

// A stored result is only text, so `is_misuse` recognises these two kinds of error by how they start.
const UNKNOWN_TOOL: &str = "unknown tool";
const BAD_ARGUMENTS: &str = "the arguments";

pub trait Tool {
    /// The doc comments of this type and its fields are the descriptions that the model reads.
    type Arguments: DeserializeOwned + JsonSchema;

    /// Returns `Error::Refused` for a mistake in the call, which the model is told about and can correct.
    async fn run(arguments: Self::Arguments, context: &Context<'_>) -> Result<Output, Error>;
}

/// What a tool works with.
pub struct Context<'a> {
    pub run: &'a Run,
    pub harness: &'a Harness,
    /// It is empty for a tool whose reach is the run or its sources, so that such a call fetches no repository.
    pub workspace: Workspace<'a>,
    /// The workspace's repository, if that is on a forge.
    pub remote: Option<Remote<'a>>,
    pub shell: &'a Shell<'a>,
    pub store: &'a Store,
    pub services: &'a Services,
    pub redactor: &'a Redactor,
    /// The paths that the call has named, whose folders may have conventions of their own.
    pub visited: Mutex<Vec<String>>,
}

/// A tool's result. Most tools give only text, and convert it with `into`.
#[derive(Default)]
pub struct Output {
    pub text: String,
    pub image: Option<Image>,
    pub is_error: bool,
    pub changes: Changes,
    pub commands: Vec<CommandRecord>,
    /// A write to memory, which is stored once the run has answered.
    pub memory: Option<Memory>,
    /// What could not be read. The reply tells people about each.
    pub gaps: Vec<String>,
    /// A reviewer's finding, which is verified once the agent has answered.
    pub finding: Option<Finding>,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }
}

macro_rules! dispatch {
    ($($(#[$attribute:meta])* $name:ident: $reach:ident,)*) => {
        /// Has a type for each built-in tool.
        pub mod tool {
            $(pub struct $name;)*
        }

        /// Describes a built-in tool to a model.
        pub fn spec(name: ToolName) -> ToolSpec {
            match name {
                $(ToolName::$name => spec::of::<<tool::$name as Tool>::Arguments>(name),)*
            }
        }

        /// Each future is boxed, so that the caller's is not as large as the largest tool's.
        async fn run_built_in(name: ToolName, call: &ToolCall, context: &Context<'_>) -> Result<Output, Error> {
            match name {
                $(ToolName::$name => Box::pin(tool::$name::run(arguments(call)?, context)).await,)*
            }
        }
    };
}

built_in_tools!(dispatch);

/// Runs a built-in or a custom tool. A mistake in the call is a result too, and only a fault of ours is an error.
pub async fn call(call: &ToolCall, context: &Context<'_>) -> Result<Fact, Fault> {
    match run(call, context).await {
        Ok(output) => {
            let text = context.redactor.mask(&output.text).into_owned();
            Ok(Fact::ToolReturned {
                result: ToolResult {
                    gaps: output.gaps,
                    image: output.image,
                    finding: output.finding.map(Box::new),
                    conventions: context.new_conventions(&output.changes),
                    ..ToolResult::new(call, text, output.is_error)
                },
                changes: output.changes,
                commands: output.commands,
                memory: output.memory.map(Box::new),
            })
        }
        Err(Error::Refused(why)) => Ok(error(call, &context.redactor.mask(&why))),
        Err(Error::Fault(fault)) => Err(fault),
    }
}

async fn run(call: &ToolCall, context: &Context<'_>) -> Result<Output, Error> {
    let offered = &context.harness.reaches;
    if offered.is_empty() {
        return refuse(format!("{UNKNOWN_TOOL}; you have none, so answer in text"));
    }
    if let Some(why) = markup::refusal(call) {
        return refuse(format!("{BAD_ARGUMENTS} were not read. {why}"));
    }
    if !offered.contains_key(&call.name) {
        let name = clip(&call.name, 100);
        return refuse(format!(
            "{UNKNOWN_TOOL} `{name}`; you have {}",
            join(offered.keys(), ", ")
        ));
    }
    if let Some(tool) = context.harness.extensions.custom_tool(&call.name) {
        return Box::pin(custom::run(tool, call, context)).await;
    }
    match ToolName::named(&call.name) {
        Some(name) => run_built_in(name, call, context).await,
        None => refuse("this version of ratchetd does not have that tool"),
    }
}

fn arguments<T: DeserializeOwned>(call: &ToolCall) -> Result<T, Error> {
    let written = match call.arguments.trim() {
        "" => "{}",
        written => written,
    };
    let problem = match serde_json::from_str(written) {
        Ok(object @ Value::Object(_)) => match serde_path_to_error::deserialize(object) {
            Ok(arguments) => return Ok(arguments),
            Err(error) => format!("do not fit the schema of {}: {error}", call.name),
        },
        Ok(_) => "must be a JSON object".to_owned(),
        Err(error) => format!("are not valid JSON: {error}"),
    };
    refuse(format!("{BAD_ARGUMENTS} {problem}"))
}

/// Makes the fact of a call that changed nothing.
pub fn returned(result: ToolResult) -> Fact {
    Fact::ToolReturned {
        result,
        changes: Changes::new(),
        commands: Vec::new(),
        memory: None,
    }
}

pub fn error(call: &ToolCall, why: &str) -> Fact {
    let text = format!("Error: {}", clip(why, MAX_ERROR_BYTES));
    returned(ToolResult::new(call, text, true))
}

/// Whether the call was not even tried, because the model got the tool or its arguments wrong.
pub fn is_misuse(result: &ToolResult) -> bool {
    match result.output.strip_prefix("Error: ") {
        Some(why) if result.is_error => {
            why.starts_with(UNKNOWN_TOOL) || why.starts_with(BAD_ARGUMENTS)
        }
        _ => false,
    }
}
