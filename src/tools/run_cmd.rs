//! The `run_cmd` tool.

use std::collections::BTreeSet;

use ratchetd_core::run::Changes;
use ratchetd_core::text::{clip, join};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::sandbox::new_record;
use crate::workspace::{Error, IN_LFS, ShellRequest, ShellResult, Workspace, refuse};

const MAX_COMMAND_BYTES: usize = 100_000;

/// Runs a program in a sandbox, on your copy of the repository, and keeps what it changes there. The project is
/// installed, and its package manager can add a dependency. Git works, but only the files count: do not commit or
/// push. There is no shell unless you run one, and no input. Long output loses its middle.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// The program and then each argument, such as `["sh", "-c", "make test"]`.
    command: Vec<String>,
    /// Why you are running it, and what you expect.
    note: Option<String>,
    /// The folder to run it in, whose `.venv` is then on `PATH`. The top of the repository unless given.
    cwd: Option<String>,
}

impl Tool for tool::RunCmd {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let size: usize = arguments.command.iter().map(|word| word.len() + 1).sum();
        if arguments.command.is_empty() || size > MAX_COMMAND_BYTES {
            return refuse("`command` must name a program, and be under 100 kB");
        }
        let workspace = &context.workspace;
        let cwd = workspace
            .resolve(arguments.cwd.as_deref().unwrap_or_default())
            .await?;
        let note = arguments
            .note
            .map(|note| clip(&context.redactor.redact(&note), 2_000).into_owned());
        let record = new_record(
            arguments.command,
            cwd.to_string(),
            note,
            &context.run.commands,
        );
        let order = ShellRequest {
            prefers_project: true,
            ..ShellRequest::plain(record)
        };
        let ran = context.shell.run(workspace, order).await?;

        Ok(outcome(ran.record.report(), ran, workspace))
    }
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
