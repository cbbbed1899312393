//! What the judge sees. It is one JSON value, so nothing in it can pass for the judge's instructions.

use serde_json::{Value, json};

use crate::config::Criterion;
use crate::redact::Redactor;
use crate::run::{Fact, Run};
use crate::text::clip;

const LONGEST_DIFF: usize = 200_000;
/// For all the tool calls together. The newest are shown whole, since they show how the work ended.
const TOOL_BUDGET: usize = 200_000;
const LONGEST_ARGUMENTS: usize = 2_000;

pub fn gather(run: &Run, criteria: &[Criterion], redactor: &Redactor) -> Value {
    let (answer, diff) = run.attempts.last().map_or(("", ""), |attempt| (&attempt.answer, &attempt.diff));
    let mut diff = redactor.mask(diff).into_owned();
    if diff.len() > LONGEST_DIFF {
        let note = "The diff is too long to show whole. A criterion that depends on the rest of it fails.";
        diff = format!("{}\n[{note}]", clip(&diff, LONGEST_DIFF));
    }
    json!({
        "criteria": criteria.iter().map(|criterion| json!({ "id": criterion.id, "criterion": criterion.judge })).collect::<Vec<_>>(),
        "earlier_turns": run.earlier,
        "request": run.request.prompt(),
        "answer": redactor.mask(answer),
        "diff": diff,
        "tool_calls": tool_calls(run, redactor),
    })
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
