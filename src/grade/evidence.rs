//! What the judge sees. It is one JSON value, so nothing in it can pass for the judge's instructions.

use serde_json::{Value, json};

use crate::config::Criterion;
use crate::conversation::{Attachment, Content};
use crate::redact::Redactor;
use crate::run::{CommandRecord, Fact, Run};
use crate::text::clip;

const LONGEST_DIFF: usize = 200_000;
/// For all the tool calls together. The newest are shown whole, since they show how the work ended.
const TOOL_BUDGET: usize = 400_000;
const MOST_COMMANDS: usize = 100;
const LONGEST_ARGUMENTS: usize = 2_000;

pub fn gather(run: &Run, criteria: &[&Criterion], redactor: &Redactor) -> Value {
    let (answer, diff) = run.attempts.last().map_or(("", ""), |attempt| (&attempt.answer, &attempt.diff));
    let mut diff = redactor.mask(diff).into_owned();
    if diff.len() > LONGEST_DIFF {
        let note = "The diff is too long to show whole. A criterion that depends on the rest of it fails.";
        diff = format!("{}\n[{note}]", clip(&diff, LONGEST_DIFF));
    }
    let checks = run.attempts.last().into_iter().flat_map(|attempt| &attempt.grades);
    json!({
        "criteria": criteria.iter().map(|criterion| json!({ "id": criterion.id, "criterion": criterion.check.statement() })).collect::<Vec<_>>(),
        "earlier_turns": run.earlier,
        "request": run.task(),
        "answer": redactor.mask(answer),
        "diff": diff,
        "attachments": run.attachments.iter().map(attachment).collect::<Vec<_>>(),
        "tool_calls": tool_calls(run, redactor),
        "commands": run.commands.iter().rev().take(MOST_COMMANDS).rev().map(command).collect::<Vec<_>>(),
        "checks": checks.map(|grade| json!({ "id": grade.id, "outcome": grade.outcome, "reason": grade.reason })).collect::<Vec<_>>(),
    })
}

fn attachment(Attachment { name, content }: &Attachment) -> Value {
    let text = match content {
        Content::Text(text) => text,
        Content::Image(_) => "[an image, which the agent saw]",
        Content::Unreadable(_) => "[it could not be read]",
    };
    json!({ "name": name, "text": text })
}

/// The agent's own commands have their output among the tool calls.
fn command(record: &CommandRecord) -> Value {
    let CommandRecord { command, cwd, note, exit_code, error, .. } = record;
    json!({ "command": command, "cwd": cwd, "note": note, "exit_code": exit_code, "error": error, "last_output": record.complaint() })
}

fn tool_calls(run: &Run, redactor: &Redactor) -> Vec<Value> {
    let (mut calls, mut results) = (Vec::new(), Vec::new());
    for entry in &run.entries {
        match &entry.fact {
            Fact::Replied(reply) => calls.extend(&reply.calls),
            Fact::ToolReturned { result, .. } => results.push(result),
            _ => {}
        }
    }
    let mut budget = TOOL_BUDGET;
    let newest_first = calls.into_iter().zip(results).rev().map(|(call, result)| {
        let output = match budget.checked_sub(result.output.len()) {
            Some(left) => {
                budget = left;
                result.output.as_str()
            }
            None => "[left out for length; the agent did see it]",
        };
        json!({ "tool": call.name, "arguments": clip(&redactor.mask(&call.arguments), LONGEST_ARGUMENTS), "result": output })
    });
    let mut shown: Vec<Value> = newest_first.collect();
    shown.reverse();
    shown
}
