//! A command that the operator has declared as a tool.

use ratchetd_core::conversation::{ToolCall, ToolSpec};
use ratchetd_core::harness::CustomTool;
use ratchetd_core::run::Changes;
use ratchetd_core::text::join;
use serde_json::Value;

use super::run_cmd::outcome;
use super::{BAD_ARGUMENTS, Context, Output, arguments};
use crate::sandbox::new_record;
use crate::workspace::{Error, ShellRequest, refuse};

pub fn spec(
    CustomTool {
        name,
        description,
        parameters,
        ..
    }: &CustomTool,
) -> ToolSpec {
    ToolSpec {
        name: name.clone(),
        description: description.trim().to_owned(),
        parameters: parameters.clone(),
    }
}

pub(super) async fn run(
    tool: &CustomTool,
    call: &ToolCall,
    context: &Context<'_>,
) -> Result<Output, Error> {
    let given: Value = arguments(call)?;
    let schema = jsonschema::validator_for(&tool.parameters)
        .map_err(|error| Error::Refused(error.to_string()))?;
    let violations = join(
        schema
            .iter_errors(&given)
            .take(5)
            .map(|error| format!("{} {error}", error.instance_path())),
        ";",
    );
    if !violations.is_empty() {
        return refuse(format!(
            "{BAD_ARGUMENTS} do not fit the schema of {}:{violations}",
            tool.name
        ));
    }
    let record = new_record(
        tool.command.0.clone(),
        String::new(),
        Some(tool.name.clone()),
        &context.run.commands,
    );
    let order = ShellRequest {
        timeout: Some(tool.timeout),
        program: Some((tool.grants(), given.to_string())),
        ..ShellRequest::plain(record)
    };
    let mut ran = context.shell.run(&context.workspace, order).await?;
    let text = match ran
        .answer
        .take()
        .filter(|answer| ran.record.succeeded() && !answer.trim().is_empty())
    {
        Some(answer) => context.redactor.redact(answer.trim_end()),
        None => ran.record.report(),
    };
    if tool.read_only {
        ran.changes = Ok(Changes::new());
    }
    Ok(outcome(text, ran, &context.workspace))
}
