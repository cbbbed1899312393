//! Gathers what the judge sees. It is one JSON value, so nothing in it can pass for the judge's instructions.

use std::borrow::Cow;

use ratchetd_core::conversation::{Attachment, Content};
use ratchetd_core::harness::{Criterion, ModelSettings};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{CommandRecord, Grade, ReportedCall, Row, Run};
use ratchetd_core::text::clip;
use regex::regex;
use serde_json::{Value, json};

use super::request::{Question, QuestionKind};
use crate::grade::facts;

const MAX_DIFF_BYTES: usize = 200_000;
/// The limit for all tool calls together. The newest are shown whole, since they show how the work ended.
const MAX_TOOL_CALLS_BYTES: usize = 400_000;
/// About how much JSON surrounds each tool call.
const CALL_OVERHEAD_BYTES: usize = 130;
const MAX_ARGUMENTS_BYTES: usize = 2_000;
const MAX_COMMANDS: usize = 100;
/// One earlier turn, and one command, is shown for this many tokens of the judge's context.
const TOKENS_PER_TURN: usize = 20_000;
const TOKENS_PER_COMMAND: usize = 1_000;

/// Gathers the evidence for `request`, cut to fit the context of `judge`.
///
/// Each large part gets a byte for each token of the context, which is about a quarter of it.
pub fn gather(request: &Question<'_>, judge: &ModelSettings) -> Value {
    let Question {
        run,
        criteria,
        redactor,
        ..
    } = *request;
    let context = context_tokens(run, judge);
    let attempt = run.attempts.last();
    let show_diff = |diff: &str| fit_diff(&redactor.mask(diff), MAX_DIFF_BYTES.min(context));
    let mut evidence = json!({
        "criteria": criteria.iter().copied().map(criterion).collect::<Vec<_>>(),
        "earlier_turns": last(&run.context.earlier_turns, context / TOKENS_PER_TURN),
        "request": run.task_with_discussion(),
        "added_by_the_requester": run.context.follow_ups,
        "attachments": run.context.attachments.iter().map(attachment).collect::<Vec<_>>(),
        "diff": show_diff(attempt.map_or("", |attempt| &attempt.diff)),
    });
    if let Some(whole_diff) = request.whole_diff {
        evidence["whole_pull_request"] = json!(show_diff(whole_diff));
    }
    if request.matter == QuestionKind::AlteredTests {
        return evidence;
    }
    let commands = last(
        &run.commands,
        MAX_COMMANDS.min(context / TOKENS_PER_COMMAND),
    );
    let grades = attempt.into_iter().flat_map(|attempt| &attempt.grades);
    evidence["answer"] = json!(redactor.mask(attempt.map_or("", |attempt| &attempt.answer)));
    evidence["tool_calls"] = json!(tool_calls(run, MAX_TOOL_CALLS_BYTES.min(context), redactor));
    evidence["commands"] = commands.iter().map(command).collect();
    evidence["checks"] = grades.map(check).collect();
    evidence["facts"] = facts::for_judge(run)
        .iter()
        .map(|fact| redactor.mask(fact))
        .collect();
    evidence
}

/// Whether `judge` sees only a part of the change.
pub fn is_diff_truncated(request: &Question<'_>, judge: &ModelSettings) -> bool {
    let max_bytes = MAX_DIFF_BYTES.min(context_tokens(request.run, judge));
    let attempt_diff = request
        .run
        .attempts
        .last()
        .map(|attempt| attempt.diff.as_str());
    let mut diffs = attempt_diff.into_iter().chain(request.whole_diff);
    diffs.any(|diff| drop_lock_files_if_over(diff, max_bytes).len() > max_bytes)
}

/// Returns the size of the judge's context, or `usize::MAX` if that is not known.
fn context_tokens(run: &Run, judge: &ModelSettings) -> usize {
    match judge.context_tokens {
        Some(tokens) => tokens.get() as usize,
        None => run.context.learned_limit.unwrap_or(usize::MAX),
    }
}

fn last<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}

fn fit_diff(diff: &str, max_bytes: usize) -> String {
    match clip(&drop_lock_files_if_over(diff, max_bytes), max_bytes) {
        Cow::Borrowed(whole) => whole.to_owned(),
        Cow::Owned(start) => format!("{start}\n[The diff is too long to show whole.]"),
    }
}

/// A diff that is too long loses its lock files first, since a package manager wrote those.
fn drop_lock_files_if_over(diff: &str, max_bytes: usize) -> String {
    if diff.len() <= max_bytes {
        return diff.to_owned();
    }
    let mut kept = String::new();
    let mut is_in_lock_file = false;
    for line in diff.split_inclusive('\n') {
        if line.starts_with("diff --git ") {
            is_in_lock_file =
                regex!(r"(?:[.-]lock(?:\.json|\.yaml)?|/go\.sum)$").is_match(line.trim_end());
            kept += line;
            if is_in_lock_file {
                kept += "[a lock file, left out for length]\n";
            }
        } else if !is_in_lock_file {
            kept += line;
        }
    }
    kept
}

fn check(grade: &Grade) -> Value {
    let mut shown = json!({ "id": grade.id, "outcome": grade.outcome, "reason": grade.reason });
    if !grade.proof.is_empty() {
        shown["tests"] = json!(Row::by_code(grade).details);
    }
    shown
}

fn criterion(criterion: &Criterion) -> Value {
    let mut shown = json!({ "id": criterion.id, "criterion": criterion.check.statement() });
    for (key, examples) in [
        ("examples_that_pass", &criterion.passing_examples),
        ("examples_that_fail", &criterion.failing_examples),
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

/// The full output is left out, because the tool calls have it for the agent's own commands.
fn command(record: &CommandRecord) -> Value {
    let CommandRecord {
        command,
        cwd,
        note,
        exit_code,
        error,
        ..
    } = record;
    json!({ "command": command, "cwd": cwd, "note": note, "exit_code": exit_code, "error": error, "last_output": record.failure_summary() })
}

/// A tool call of the built-in agent or of an engine, with its result.
struct Exchange<'a> {
    tool: &'a str,
    arguments: &'a str,
    output: &'a str,
    short_output: &'a str,
    reported: Option<&'a ReportedCall<'a>>,
}

impl<'a> Exchange<'a> {
    fn reported(call: &'a ReportedCall<'a>) -> Self {
        Self {
            tool: call.tool,
            arguments: call.input,
            output: call.output,
            short_output: call.output,
            reported: Some(call),
        }
    }
}

/// Shows the newest tool calls that fit in `budget` bytes, in the order in which they were made.
fn tool_calls(run: &Run, mut budget: usize, redactor: &Redactor) -> Vec<Value> {
    let reported = run.reported_calls();
    let own = run.exchanges().map(|(call, result)| Exchange {
        tool: &call.name,
        arguments: &call.arguments,
        output: result.in_full(),
        short_output: &result.output,
        reported: None,
    });
    let exchanges: Vec<_> = own.chain(reported.iter().map(Exchange::reported)).collect();
    let total = exchanges.len();
    let mut shown = Vec::new();
    for exchange in exchanges.into_iter().rev() {
        let title = exchange.reported.map_or("", |call| call.title);
        let arguments = clip(&redactor.mask(exchange.arguments), MAX_ARGUMENTS_BYTES).into_owned();
        let Some(left) = budget.checked_sub(arguments.len() + title.len() + CALL_OVERHEAD_BYTES)
        else {
            break;
        };
        budget = left;
        let mut output = exchange.output;
        // A long result may still fit as the agent first saw it.
        if output.len() > budget {
            output = exchange.short_output;
        }
        if output.len() <= budget {
            budget -= output.len();
        } else {
            output = "[left out for length; the agent did see it]";
        }
        let mut item = json!({ "tool": exchange.tool, "arguments": arguments, "result": output });
        if let Some(call) = exchange.reported {
            item["status"] = json!(call.status);
            if !call.is_by_daemon {
                item["title"] = json!(title);
                item["reported_by"] = json!("the engine");
            }
        }
        shown.push(item);
    }
    if shown.len() < total {
        shown.push(json!(format!(
            "[{} earlier calls are left out for length]",
            total - shown.len()
        )));
    }
    shown.reverse();
    shown
}
