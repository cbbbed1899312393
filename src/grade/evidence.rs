//! What the judge sees. It is one JSON value, so nothing in it can pass for the judge's instructions.

use serde_json::{Value, json};

use crate::config::Criterion;
use crate::conversation::{Attachment, Content};
use crate::redact::Redactor;
use crate::run::{CommandRecord, Run};
use crate::text::clip;

const LONGEST_DIFF: usize = 200_000;
/// For all the tool calls together. The newest are shown whole, since they show how the work ended.
const TOOL_BUDGET: usize = 400_000;
const WRAPPING: usize = 130;
const MOST_COMMANDS: usize = 100;
const LONGEST_ARGUMENTS: usize = 2_000;

/// `limit` is the judge's context in tokens, if that is known.
pub fn gather(
    run: &Run,
    criteria: &[&Criterion],
    limit: Option<usize>,
    redactor: &Redactor,
) -> Value {
    // About a quarter of the context for each of the large parts.
    let room = limit.unwrap_or(usize::MAX);
    let (longest_diff, most_commands) = (LONGEST_DIFF.min(room), MOST_COMMANDS.min(room / 1_000));
    let (answer, diff) = run
        .attempts
        .last()
        .map_or(("", ""), |attempt| (&attempt.answer, &attempt.diff));
    let mut diff = redactor.mask(diff).into_owned();
    if diff.len() > longest_diff {
        let note =
            "The diff is too long to show whole. A criterion that depends on the rest of it fails.";
        diff = format!("{}\n[{note}]", clip(&diff, longest_diff));
    }
    let checks = run
        .attempts
        .last()
        .into_iter()
        .flat_map(|attempt| &attempt.grades);
    json!({
        "criteria": criteria.iter().map(|it| criterion(it)).collect::<Vec<_>>(),
        "earlier_turns": run.earlier[run.earlier.len().saturating_sub(room / 20_000)..],
        "request": run.task(),
        "added_by_the_requester": run.steers,
        "answer": redactor.mask(answer),
        "diff": diff,
        "attachments": run.attachments.iter().map(attachment).collect::<Vec<_>>(),
        "tool_calls": tool_calls(run, TOOL_BUDGET.min(room), redactor),
        "commands": run.commands.iter().rev().take(most_commands).rev().map(command).collect::<Vec<_>>(),
        "checks": checks.map(|grade| json!({ "id": grade.id, "outcome": grade.outcome, "reason": grade.reason })).collect::<Vec<_>>(),
    })
}

fn criterion(
    Criterion {
        id,
        check,
        passing,
        failing,
        ..
    }: &Criterion,
) -> Value {
    let mut shown = json!({ "id": id, "criterion": check.statement() });
    for (key, examples) in [
        ("examples_that_pass", passing),
        ("examples_that_fail", failing),
    ] {
        if !examples.is_empty() {
            shown[key] = json!(examples);
        }
    }
    shown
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
    let CommandRecord {
        command,
        cwd,
        note,
        exit_code,
        error,
        ..
    } = record;
    json!({ "command": command, "cwd": cwd, "note": note, "exit_code": exit_code, "error": error, "last_output": record.complaint() })
}

fn tool_calls(run: &Run, mut budget: usize, redactor: &Redactor) -> Vec<Value> {
    let exchanges: Vec<_> = run.exchanges().collect();
    let (all, mut shown) = (exchanges.len(), Vec::new());
    for (call, result) in exchanges.into_iter().rev() {
        let arguments = clip(&redactor.mask(&call.arguments), LONGEST_ARGUMENTS).into_owned();
        let Some(left) = budget.checked_sub(arguments.len() + WRAPPING) else {
            break;
        };
        let output = Some(result.in_full()).filter(|whole| whole.len() <= left);
        budget = left - output.map_or(0, str::len);
        let output = output.unwrap_or("[left out for length; the agent did see it]");
        shown.push(json!({ "tool": call.name, "arguments": arguments, "result": output }));
    }
    if shown.len() < all {
        shown.push(json!(format!(
            "[{} earlier calls are left out for length]",
            all - shown.len()
        )));
    }
    shown.reverse();
    shown
}
