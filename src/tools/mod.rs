//! The tools that an agent can call, one to a file.
//!
//! A change to files is returned, and stored with the result. So only commands and MCP servers can have an effect outside,
//! and any other call whose result was lost in a crash is simply made again.

mod ci_logs;
pub mod custom;
mod edit_file;
mod list_files;
pub mod mcp;
mod outside;
pub mod own;
mod pr_diff;
mod read_file;
mod run_cmd;
mod search;
mod spec;
mod write_file;

pub use outside::{Reader, read};
use ratchetd_core::conversation::{ToolCall, ToolResult};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, ToolName};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Changes, CommandRecord, Fact, File, Mode, Run};
use ratchetd_core::text::{clip, join};
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use spec::spec;

use crate::workspace::{
    Error, IN_LFS, LARGEST_FILE, Remote, Shell, Workspace, WorkspacePath, Writer, refuse,
};

/// What one result may add to the conversation. Tools that reach it say how to get the rest.
pub const LARGEST_OUTPUT: usize = 100_000;

/// A tool's arguments. Their doc comments are the descriptions that the model reads.
trait Tool: DeserializeOwned {
    async fn run(self, context: &Context<'_>) -> Result<Output, Error>;
}

pub struct Context<'a> {
    pub run: &'a Run,
    pub harness: &'a Harness,
    pub workspace: Workspace<'a>,
    pub shell: &'a Shell<'a>,
    pub remote: Option<Remote<'a>>,
    pub redactor: &'a Redactor,
}

#[derive(Default)]
struct Output {
    text: String,
    is_error: bool,
    changes: Changes,
    commands: Vec<CommandRecord>,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }
}

/// A mistake in the call is a result too. Only a fault of ours is an error.
pub async fn call(call: &ToolCall, context: &Context<'_>) -> Result<Fact, Fault> {
    let offered = &context.harness.reaches;
    let name = Some(call.name.as_str()).filter(|name| offered.contains_key(*name));
    let outcome = match name.and_then(ToolName::listed) {
        _ if let Some(tool) =
            name.and_then(|name| context.harness.extensions.custom_tool(name)) =>
        {
            Box::pin(custom::run(tool, call, context)).await
        }
        Some(ToolName::ReadFile) => run::<read_file::ReadFile>(call, context).await,
        Some(ToolName::ListFiles) => run::<list_files::ListFiles>(call, context).await,
        Some(ToolName::Search) => run::<search::Search>(call, context).await,
        Some(ToolName::EditFile) => run::<edit_file::EditFile>(call, context).await,
        Some(ToolName::WriteFile) => run::<write_file::WriteFile>(call, context).await,
        Some(ToolName::RunCmd) => Box::pin(run::<run_cmd::RunCmd>(call, context)).await,
        Some(ToolName::PrDiff) => Box::pin(run::<pr_diff::PrDiff>(call, context)).await,
        Some(ToolName::CiLogs) => Box::pin(run::<ci_logs::CiLogs>(call, context)).await,
        _ if offered.is_empty() => refuse("unknown tool; you have none, so answer in text"),
        _ => refuse(format!(
            "unknown tool `{}`; you have {}",
            clip(&call.name, 100),
            join(offered.keys(), ", ")
        )),
    };
    match outcome {
        Ok(Output {
            text,
            is_error,
            changes,
            commands,
        }) => Ok(Fact::ToolReturned {
            result: ToolResult::new(call, text, is_error),
            changes,
            commands,
            memory: None,
        }),
        Err(Error::Refused(why)) => Ok(error(call, &context.redactor.mask(&why))),
        Err(Error::Fault(fault)) => Err(fault),
    }
}

pub fn returned(result: ToolResult) -> Fact {
    Fact::ToolReturned {
        result,
        changes: Changes::new(),
        commands: Vec::new(),
        memory: None,
    }
}

pub fn error(call: &ToolCall, why: &str) -> Fact {
    returned(ToolResult::new(
        call,
        format!("Error: {}", clip(why, 2_000)),
        true,
    ))
}

async fn run<T: Tool>(call: &ToolCall, context: &Context<'_>) -> Result<Output, Error> {
    arguments::<T>(call)
        .map_err(Error::Refused)?
        .run(context)
        .await
}

fn arguments<T: DeserializeOwned>(call: &ToolCall) -> Result<T, String> {
    let written = Some(call.arguments.trim())
        .filter(|text| !text.is_empty())
        .unwrap_or("{}");
    match serde_json::from_str(written) {
        Ok(arguments @ Value::Object(_)) => {
            serde_path_to_error::deserialize(arguments).map_err(|error| {
                format!(
                    "the arguments do not fit the schema of {}: {error}",
                    call.name
                )
            })
        }
        Ok(_) => Err("the arguments must be a JSON object".to_owned()),
        Err(error) => Err(format!("the arguments are not valid JSON: {error}")),
    }
}

/// Whether the call was not even tried, because the model got the tool or its arguments wrong.
pub fn is_misuse(result: &ToolResult) -> bool {
    result.is_error
        && ["Error: the arguments ", "Error: unknown tool"]
            .iter()
            .any(|start| result.output.starts_with(start))
}

impl Context<'_> {
    async fn read_existing(&self, path: &WorkspacePath) -> Result<String, Error> {
        self.workspace
            .read(path)
            .await?
            .ok_or_else(|| Error::Refused(format!("there is no file {path}")))
    }

    /// The files at or under `path` whose paths match `glob`.
    async fn select(
        &self,
        path: Option<&str>,
        glob: Option<&str>,
    ) -> Result<Vec<WorkspacePath>, Error> {
        let path = self.workspace.resolve(path.unwrap_or_default()).await?;
        let mut files = self.workspace.files(&path);
        if files.is_empty() && !path.as_str().is_empty() {
            return refuse(format!("there is no file or folder {path}"));
        }
        if let Some(glob) = glob.filter(|glob| !glob.is_empty()) {
            let invalid = |error| Error::Refused(format!("the glob is not valid: {error}"));
            let anywhere = globset::Glob::new(&format!("**/{}", glob.trim_start_matches("./")))
                .map_err(invalid)?;
            let glob = globset::GlobSet::builder()
                .add(anywhere)
                .build()
                .map_err(invalid)?;
            files.retain(|file| glob.is_match(file.as_str()));
        }
        Ok(files)
    }

    /// The result of a write that leaves `content` at `path`.
    async fn written(
        &self,
        path: &WorkspacePath,
        before: Option<&str>,
        content: String,
        text: String,
    ) -> Result<Output, Error> {
        self.workspace.may_change(path.as_str())?;
        if path.as_str() == "STATE.md"
            && before.is_none()
            && self.harness.has_tool(ToolName::UpdateState)
        {
            return refuse("STATE.md is not part of the repository; write it with update_state");
        }
        if content.len() > LARGEST_FILE {
            return refuse(format!(
                "{path} would be larger than the limit of {} MiB",
                LARGEST_FILE >> 20
            ));
        } else if content.contains('\0') {
            return refuse("a text file cannot hold a NUL character");
        }
        let mode = self.workspace.mode(path.as_str()).unwrap_or(Mode::Regular);
        let file = File {
            mode,
            content: content.into(),
        };
        let written = Changes::from([(path.to_string(), Some(file))]);
        let conformed = self.workspace.conform(written, Writer::Model).await?;
        if !conformed.in_lfs.is_empty() {
            return refuse(format!("{path} {IN_LFS}"));
        }
        Ok(Output {
            changes: conformed.changes,
            ..text.into()
        })
    }
}
