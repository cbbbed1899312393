//! The `task` tool.

use ratchetd_core::conversation::{ToolCall, ToolResult};
use ratchetd_core::run::{Changes, Fact, Run, Status};
use ratchetd_core::text::{clip, join};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

const MAX_SUMMARY_BYTES: usize = 20_000;

/// Hands a task to another agent, and returns its summary. Tasks for agents that only read run at the same time,
/// if you give them in one reply.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    agent: String,
    /// All that it needs to know, since it sees nothing of this conversation.
    task: String,
}

impl Tool for tool::Task {
    type Arguments = Arguments;

    /// Only a call that started no sub-agent comes here.
    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        if arguments.task.trim().is_empty() {
            return refuse("the task is empty");
        }
        refuse(format!(
            "there is no agent `{}`; you have {}",
            clip(&arguments.agent, 100),
            join(context.harness.subagents.keys(), ", ")
        ))
    }
}

/// Makes the result of `call` from the sub-agent that it started.
pub fn collect(call: &ToolCall, parent: &Run, child: &Run) -> Fact {
    let status = child.status();
    let best = if status.has_answer() {
        child.best()
    } else {
        None
    };
    let why = child
        .ending
        .as_ref()
        .map(|ending| ending.stop.to_string())
        .unwrap_or_default();
    let mut text = match best {
        Some(_) if let Some(grade) = child.rejection() => {
            format!(
                "[its work is held back, since it failed `{}`: {}]",
                grade.id,
                clip(&grade.reason, 500)
            )
        }
        Some(best) if matches!(status, Status::Passed | Status::Done) => {
            clip(&best.answer, MAX_SUMMARY_BYTES).into_owned()
        }
        Some(best) => {
            let failed = join(
                best.failed()
                    .map(|grade| format!("\n- {}: {}", grade.id, clip(&grade.reason, 500))),
                "",
            );
            format!(
                "[it fell short: {why}{failed}]\n{}",
                clip(&best.answer, MAX_SUMMARY_BYTES)
            )
        }
        None => format!("Error: it could not finish, and changed nothing: {why}"),
    };
    let mut changes = Changes::new();
    if let Some(best) = best
        && child.role.shares_files
        && child.rejection().is_none()
    {
        changes = best.changes.clone();
        changes.retain(|path, file| parent.changes.get(path) != Some(file));
    }
    if !changes.is_empty() {
        text += &format!(
            "\n[it changed {}]",
            clip(&join(changes.keys(), ", "), 2_000)
        );
    }
    let result = ToolResult {
        gaps: child.gaps().into_iter().map(str::to_owned).collect(),
        ..ToolResult::new(call, text, best.is_none())
    };
    Fact::ToolReturned {
        result,
        changes,
        commands: child.commands.clone(),
        memory: None,
    }
}
