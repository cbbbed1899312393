//! Prints a run's model calls, and what the model was sent in one of them, for `runs show`.

use ratchetd_core::run::Run;
use ratchetd_core::text::{join, name_of};

use super::format::{Format, or_dash};
use super::session::Session;
use crate::runtime::ops::model_calls::{self, CallSummary};
use crate::runtime::ops::model_input::{Input, SentMessage};
use crate::runtime::ops::trace::block;

pub async fn list(session: &Session, run: &Run, format: Format) -> anyhow::Result<()> {
    let calls = match &run.harness {
        Some(id) => model_calls::list(run, &session.store.harnesses().get(id).await?)?,
        None => Vec::new(),
    };
    let heading = ["CALL", "FOR", "AGENT", "ATTEMPT", "TOKENS", "RESULT"];
    let if_empty = "The run has called no model that the daemon could see.";
    format.print_list(&session.terminal, &calls, if_empty, heading, row)
}

fn row(call: &CallSummary) -> [String; 6] {
    let result = if call.answered { "answered" } else { "failed" };
    [
        call.call.to_string(),
        name_of(&call.purpose),
        call.agent.clone(),
        or_dash(call.path.first()),
        call.tokens.to_string(),
        result.to_owned(),
    ]
}

pub async fn show_input(
    session: &Session,
    run: &Run,
    number: usize,
    format: Format,
) -> anyhow::Result<()> {
    let terminal = &session.terminal;
    let input = Input::of(&session.store, run, number, &terminal.redactor).await?;
    if format.json {
        terminal.print_json(&input)?;
    } else {
        terminal.print(describe(&input).join("\n"));
    }
    Ok(())
}

fn describe(input: &Input) -> Vec<String> {
    let summary = &input.summary;
    let mut lines = vec![
        format!("call      {}", summary.call),
        format!("for       {}", name_of(&summary.purpose)),
        format!("agent     {}", summary.agent),
        format!("model     {}", or_dash(input.model.as_ref())),
    ];
    lines.extend(input.missing.map(|why| format!("missing   {why}")));
    lines.push(String::new());
    if let Some(system) = &input.system {
        lines.extend(block("system:", system));
    }
    for tool in &input.tools {
        let field = |name: &str| tool[name].as_str().unwrap_or_default();
        let text = format!("{}\n{}", field("description"), tool["parameters"]);
        lines.extend(block(&format!("offered tool {}:", field("name")), &text));
    }
    if let Some(schema) = &input.schema {
        lines.extend(block("schema of the reply:", &schema.to_string()));
    }
    lines.extend(input.messages.iter().flat_map(describe_message));
    lines
}

fn describe_message(message: &SentMessage) -> Vec<String> {
    let heading = match &message.tool {
        Some(tool) => format!("result of {tool}:"),
        None => format!("{}:", name_of(&message.role)),
    };
    let mut parts = Vec::new();
    if !message.text.is_empty() {
        parts.push(message.text.clone());
    }
    for call in &message.calls {
        parts.push(format!("{} {}", call.name, call.arguments));
    }
    if let Some(image) = &message.image {
        parts.push(format!("[an image: {image}]"));
    }
    block(&heading, &join(parts, "\n"))
}
