//! The `run_cmd` tool.

use std::borrow::Cow;
use std::collections::BTreeSet;

use ratchetd_core::harness::ToolName;
use ratchetd_core::run::Changes;
use ratchetd_core::text::{clip, join};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::sandbox::new_record;
use crate::workspace::{Error, IN_LFS, Shell, ShellRequest, ShellResult, Workspace, refuse};

const MAX_COMMAND_BYTES: usize = 100_000;
/// The journal keeps this much of each stream.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// Runs a command in a sandbox, on your copy of the repository, and keeps what it changes there. The project is
/// installed, and its package manager can add a dependency. Git works, but only the files count: do not commit or
/// push. It gets no input, and each call starts a new shell. Long output is shown by its two ends, and read_result
/// has the rest.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// One string for the shell, such as `make test | tail`. Or a list of the program and each argument.
    command: CommandLine,
    /// Why you are running it, and what you expect.
    note: Option<String>,
    /// The folder to run it in, whose `.venv` is then on `PATH`. The top of the repository unless given.
    cwd: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
pub(super) enum CommandLine {
    Script(String),
    Words(Vec<String>),
}

impl CommandLine {
    /// Returns the program and its arguments, or nothing for a blank script.
    pub(super) fn into_words(self, shell: &Shell<'_>) -> Vec<String> {
        match self {
            Self::Script(script) if script.trim().is_empty() => Vec::new(),
            Self::Script(script) => shell.command_for(script),
            Self::Words(words) => words,
        }
    }
}

impl Tool for tool::RunCmd {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let command = arguments.command.into_words(context.shell);
        let size: usize = command.iter().map(|word| word.len() + 1).sum();
        if command.is_empty() || size > MAX_COMMAND_BYTES {
            return refuse("`command` must name a program, and be under 100 kB");
        }
        let workspace = &context.workspace;
        let cwd = context
            .resolve(arguments.cwd.as_deref().unwrap_or_default())
            .await?;
        let note = arguments
            .note
            .map(|note| clip(&context.redactor.redact(&note), 2_000).into_owned());
        let record = new_record(command, cwd.to_string(), note, &context.run.commands);
        let order = ShellRequest {
            prefers_project: true,
            // A harness from before `read_result` came with this tool could not shorten long output.
            keeps_transcript: context.harness.has_tool(ToolName::ReadResult),
            keeps_absolute_paths: true,
            skills: Some(&context.harness.skills),
            ..ShellRequest::plain(record)
        };
        let ran = context.shell.run(workspace, order).await?;

        let report = match &ran.transcript {
            Some([stdout, stderr]) => ran.record.report_with(&bounded(stdout), &bounded(stderr)),
            None => ran.record.report(),
        };
        Ok(outcome(report, ran, workspace))
    }
}

/// Leaves out the middle of a stream that is too long to keep. It is redacted already, so no cut can split a secret.
fn bounded(stream: &str) -> Cow<'_, str> {
    if stream.len() <= MAX_KEPT_BYTES {
        return stream.into();
    }
    let head = &stream[..stream.floor_char_boundary(MAX_KEPT_BYTES / 2)];
    let tail = &stream[stream.ceil_char_boundary(stream.len() - MAX_KEPT_BYTES / 2)..];
    let lost = stream.len() - head.len() - tail.len();
    // The model is shown only the two ends, so the loss is stated at the end too.
    let note =
        format!("[{lost} bytes were not kept; write such long output to a file under $TMPDIR]");
    format!("{head}\n{note}\n{tail}\n{note}").into()
}

/// Keeps the changes that the agent may make, and adds a line to `text` about each kind that was undone.
pub(super) fn outcome(mut text: String, ran: ShellResult, workspace: &Workspace<'_>) -> Output {
    let commands = ran.records();
    let all = ran.changes.unwrap_or_else(|why| {
        text += &format!(
            "\n[its changes to files were undone, because {why}; list build output in .gitignore]"
        );
        Changes::new()
    });
    let (changes, undone): (Changes, Changes) = all
        .into_iter()
        .partition(|(path, _)| workspace.may_change(path).is_ok());
    if !undone.is_empty() {
        text += &format!(
            "\n[undone, because you may not change them: {}]",
            clip(&join(undone.keys(), ", "), 1_000)
        );
    }
    for path in ran.in_lfs.iter().take(10) {
        text += &format!("\n[undone, because {path} {IN_LFS}]");
    }
    let prepared = &ran.prepared;
    if !ran.record.succeeded() || !prepared.records.is_empty() {
        let failures: BTreeSet<_> = prepared
            .failures
            .iter()
            .map(|failure| failure.describe())
            .collect();
        for note in failures.into_iter().chain(prepared.missing.iter().cloned()) {
            text += &format!("\n[{note}]");
        }
    }
    Output {
        text,
        is_error: !ran.record.succeeded(),
        changes,
        commands,
        ..Output::default()
    }
}
