//! What the judge sees. It is one JSON value, so nothing in it can pass for the judge's instructions.

use std::borrow::Cow;

use ratchetd_core::conversation::{Attachment, Content};
use ratchetd_core::harness::Criterion;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{CommandRecord, Grade, Row, Run};
use ratchetd_core::text::clip;
use regex::regex;
use serde_json::{Value, json};

use super::{Matter, Question, facts};

const LONGEST_DIFF: usize = 200_000;
/// For all the tool calls together. The newest are shown whole, since they show how the work ended.
const TOOL_BUDGET: usize = 400_000;
const WRAPPING: usize = 130;
const MOST_COMMANDS: usize = 100;
const LONGEST_ARGUMENTS: usize = 2_000;

/// `limit` is the judge's context in tokens, if that is known.
pub fn gather(question: &Question<'_>, limit: Option<usize>) -> Value {
    let Question {
        run,
        criteria,
        redactor,
        ..
    } = *question;
    // About a quarter of the context for each of the large parts.
    let room = limit.unwrap_or(usize::MAX);
    let attempt = run.attempts.last();
    let shown = |diff: &str| {
        let diff = fitted(&redactor.mask(diff), limit);
        match clip(&diff, LONGEST_DIFF.min(room)) {
            Cow::Borrowed(whole) => whole.to_owned(),
            Cow::Owned(start) => format!("{start}\n[The diff is too long to show whole.]"),
        }
    };
    let mut evidence = json!({
        "criteria": criteria.iter().map(|it| criterion(it)).collect::<Vec<_>>(),
        "earlier_turns": run.earlier[run.earlier.len().saturating_sub(room / 20_000)..],
        "request": run.task(),
        "added_by_the_requester": run.steers,
        "attachments": run.attachments.iter().map(attachment).collect::<Vec<_>>(),
        "diff": shown(attempt.map_or("", |it| &it.diff)),
    });
    if let Some(whole) = question.whole_diff {
        evidence["whole_pull_request"] = json!(shown(whole));
    }
    if question.matter == Matter::AlteredTests {
        return evidence;
    }
    let most_commands = MOST_COMMANDS.min(room / 1_000);
    let commands = &run.commands[run.commands.len().saturating_sub(most_commands)..];
    let checks = attempt.into_iter().flat_map(|it| &it.grades);
    let check = |grade: &Grade| {
        let mut check = json!({ "id": grade.id, "outcome": grade.outcome, "reason": grade.reason });
        if !grade.proof.is_empty() {
            check["tests"] = json!(Row::by_code(grade).details);
        }
        check
    };
    evidence["answer"] = json!(redactor.mask(attempt.map_or("", |it| &it.answer)));
    evidence["tool_calls"] = json!(tool_calls(run, TOOL_BUDGET.min(room), redactor));
    evidence["commands"] = commands.iter().map(command).collect();
    evidence["checks"] = checks.map(check).collect();
    evidence["facts"] = facts::of(run).iter().map(|it| redactor.mask(it)).collect();
    evidence
}

/// Whether the judge sees only a part of the change.
pub fn is_cut(question: &Question<'_>, limit: Option<usize>) -> bool {
    let own = question.run.attempts.last().map(|it| it.diff.as_str());
    let mut diffs = own.into_iter().chain(question.whole_diff);
    diffs.any(|diff| fitted(diff, limit).len() > LONGEST_DIFF.min(limit.unwrap_or(usize::MAX)))
}

/// A diff that is too long loses its lock files first, since a package manager wrote those.
fn fitted(diff: &str, limit: Option<usize>) -> String {
    if diff.len() <= LONGEST_DIFF.min(limit.unwrap_or(usize::MAX)) {
        return diff.to_owned();
    }
    let mut kept = String::new();
    let mut is_in_lock_file = false;
    for line in diff.split_inclusive('\n') {
        if line.starts_with("diff --git ") {
            is_in_lock_file =
                regex!(r"(?:[.-]lock(?:\.json|\.yaml)?|/go\.sum)$").is_match(line.trim_end());
            kept += line;
            kept += if is_in_lock_file {
                "[a lock file, left out for length]\n"
            } else {
                ""
            };
        } else if !is_in_lock_file {
            kept += line;
        }
    }
    kept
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
