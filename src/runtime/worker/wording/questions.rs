//! A run's questions, and what is shown of their answers.

use ratchetd_core::event::{Answer, Destination, RepoName, Verdict};
use ratchetd_core::harness::{Criterion, Harness, OnUnmet};
use ratchetd_core::markdown::closed_markdown;
use ratchetd_core::run::{Attempt, Proof, Question, Run, Stop, Subject};
use ratchetd_core::text::{clip, fenced, join, numbered};
use serde_json::Value;

use super::{engine, inline};
use crate::config::ForgeTrigger;
use crate::runtime::ops::approvals::Refusal;

const MAX_POSTED_BYTES: usize = 50_000;

pub const WITHDRAWN: &str = "**The run has ended, so this needs no answer.**";
pub const NOTHING_TO_DECIDE: &str = "Nothing here is waiting for a decision.";

/// Writes out all that is being decided. `run` is the one that asks, which may be a sub-agent's.
pub fn question(run: &Run, subject: &Subject, harness: &Harness) -> String {
    match subject {
        Subject::User => {
            let call = run.pending_calls().next();
            let text = call.and_then(|call| call.text("question"));
            closed_markdown(&text.unwrap_or_default())
        }
        Subject::Goal => format!(
            "Before I start, is this what done means?\n\n{}",
            numbered(&run.thread_goal.draft)
        ),
        Subject::Repository { offered, more } => {
            // Each is written as it must be in the answer, where the same name on two forges needs its forge.
            let first_forge = offered.first().map(RepoName::forge);
            let is_one_forge = offered.iter().all(|repo| Some(repo.forge()) == first_forge);
            let name = |repo: &RepoName| {
                if is_one_forge {
                    format!("`{repo}`")
                } else {
                    format!("`{}:{repo}`", repo.forge().id)
                }
            };
            let offered = join(offered.iter().map(name), ", ");
            match more {
                0 => format!("Which repository is this about: {offered}?"),
                _ => format!("Which repository is this about: {offered}, or one of {more} others?"),
            }
        }
        Subject::Tool => tool_approval(run, harness),
        Subject::Publishing { stop, .. } => publishing_approval(run, stop, harness),
        Subject::Pushing { .. } => format!(
            "**Approval needed** to publish this. It is pushed first, for CI to run with the repository's \
             secrets.\n\n{}",
            show_last_attempt(run)
        ),
        Subject::Criterion { id, judged } => format!(
            "{}\n\nThe request: {}\n\n{}",
            criterion_question(run, id, judged.is_some(), harness),
            inline(&run.request.text),
            show_last_attempt(run)
        ),
    }
}

fn tool_approval(run: &Run, harness: &Harness) -> String {
    let call = run.pending_calls().next();
    if harness.engine.is_some()
        && let Some(text) = call.and_then(|call| engine::permission(&run.agent, call))
    {
        return text;
    }
    let name = call.map_or("", |call| &call.name);
    let written = call.map_or("", |call| &call.arguments);
    // Show the arguments as the tool will read them. A key that is written twice could show one value and use another.
    let arguments = match written.parse::<Value>() {
        Ok(value) => format!("{value:#}"),
        Err(_) => written.to_owned(),
    };
    format!(
        "**Approval needed.** `{}` wants to call `{name}` with:\n\n{}",
        run.agent,
        fenced("json", &escape_hidden(&arguments))
    )
}

fn publishing_approval(run: &Run, stop: &Stop, harness: &Harness) -> String {
    let how = inline(stop.after(run.attempts.len()));
    let is_withheld = !matches!(stop, Stop::Passed | Stop::Answered)
        && harness.workspace_config.publish.on_unmet == OnUnmet::Withhold;
    let shown = match run.best() {
        Some(best) if is_withheld && !best.diff.is_empty() => format!(
            "{}\n\nThe change is withheld, whatever you decide.",
            show_answer(best)
        ),
        Some(best) => show_attempt(best),
        None => String::new(),
    };
    format!("**Approval needed** to publish this. The run {how}.\n\n{shown}")
}

fn criterion_question(run: &Run, id: &str, was_judged: bool, harness: &Harness) -> String {
    let altered = altered_tests(run, id);
    if !altered.is_empty() {
        return format!(
            "**Approval needed.** This change does not keep these old tests. Does the request call for that?\n\n{}",
            fenced("text", &escape_hidden(&altered))
        );
    }
    if id == Criterion::REVIEW && was_judged {
        return "**A review is needed.** This passed its checks. Do you agree?".to_owned();
    }
    let mut criteria = harness.rubric.iter().flat_map(|rubric| &rubric.criteria);
    let criterion = criteria.find(|criterion| criterion.id == id);
    let statement = criterion.and_then(|criterion| criterion.check.statement());
    let statement = statement.unwrap_or(id);
    if !was_judged {
        return format!("**A grade is needed.** Is this true? {statement}");
    }
    let mut text = format!("**The judges disagree.** Is this true? {statement}\n");
    for vote in &run.grading.votes {
        if let Some((passes, reason)) = vote.answers.get(id) {
            let word = if *passes { "yes" } else { "no" };
            text += &format!("\n- {} says {word}: {}", vote.judge, inline(reason));
        }
    }
    text
}

/// Lists, one to a line, the old tests that the last attempt altered without leave.
fn altered_tests(run: &Run, criterion: &str) -> String {
    let Some(attempt) = run.attempts.last() else {
        return String::new();
    };
    let grades = attempt.grades.iter().filter(|grade| grade.id == criterion);
    let proofs = grades.flat_map(|grade| &grade.proof);
    let changes = proofs.flat_map(Proof::unallowed);
    let lines = changes.map(|change| format!("{} {}", change.test, change.how));
    join(lines, "\n")
}

fn show_last_attempt(run: &Run) -> String {
    run.attempts.last().map(show_attempt).unwrap_or_default()
}

/// Shows the answer and the change in code blocks, where no markup can hide a part of them.
fn show_attempt(attempt: &Attempt) -> String {
    let mut paragraphs = vec![show_answer(attempt)];
    if !attempt.diff.is_empty() {
        let diff = fenced("diff", &escape_hidden(&attempt.diff));
        paragraphs.push(format!("The change:\n\n{diff}"));
    }
    for (path, file) in &attempt.changes {
        if let Some(file) = file
            && file.text().is_none()
        {
            paragraphs.push(show_non_utf8_file(path, &file.content));
        }
    }
    paragraphs.join("\n\n")
}

fn show_answer(attempt: &Attempt) -> String {
    let answer = fenced("text", &escape_hidden(&attempt.answer));
    format!("The reply:\n\n{answer}")
}

fn show_non_utf8_file(path: &str, content: &[u8]) -> String {
    let shown = if content.contains(&0) {
        "It is not shown.".to_owned()
    } else {
        content.escape_ascii().to_string().replace("\\n", "\n")
    };
    let text = format!("{}, {} bytes\n{shown}", escape_hidden(path), content.len());
    format!(
        "**A changed file is not UTF-8**, so the diff lacks it:\n\n{}",
        fenced("text", &text)
    )
}

/// Writes out the characters that hide or reorder text.
pub(super) fn escape_hidden(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if is_hidden(character) {
            escaped.extend(character.escape_unicode());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

fn is_hidden(character: char) -> bool {
    match character {
        '\n' | '\r' | '\t' => false,
        '\u{200b}'
        | '\u{200e}'
        | '\u{200f}'
        | '\u{202a}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}'
        | '\u{e0000}'..='\u{e007f}' => true,
        _ => character.is_control(),
    }
}

/// Returns as much of the question's text as may be posted.
pub fn posted(question: &Question, run: &Run) -> String {
    let Question {
        text, id, subject, ..
    } = question;
    let shows_work = matches!(
        subject,
        Subject::Publishing { .. } | Subject::Pushing { .. } | Subject::Criterion { .. }
    );
    // Where nobody can decide, showing the work would only publish it before the gate.
    if shows_work && question.deciders.is_empty() && question.to == run.request.origin.destination()
    {
        return format!(
            "**Approval needed.** An operator can read the work with `ratchetd approvals show {id}`."
        );
    }
    if text.len() <= MAX_POSTED_BYTES {
        return text.clone();
    }
    format!(
        "{}\n\n**This is only its beginning.** Read the rest before you decide: `ratchetd approvals show {id}`",
        closed_markdown(&clip(text, MAX_POSTED_BYTES))
    )
}

pub fn how_to_answer(question: &Question, harness: &Harness) -> String {
    let command = match &question.to {
        Some(Destination::Forge(conversation)) => {
            // An agent with no trigger still takes the default command on its own pull request.
            let own = harness.command_on(conversation.repo.forge());
            Some(own.map_or(ForgeTrigger::DEFAULT_COMMAND, String::as_str))
        }
        _ => None,
    };
    let prefix = command.map_or_else(String::new, |command| format!("{command} "));
    let until = question.until.format("%F %R UTC");
    match question.subject {
        Subject::User | Subject::Repository { .. } if prefix.is_empty() => {
            format!("_Answer here, by {until}._")
        }
        Subject::User => format!("_Answer by {until}, starting with_ `{}`.", prefix.trim()),
        Subject::Goal => format!(
            "Reply `{prefix}yes`, `{prefix}no`, or `{prefix}<your own list, or what to change>`."
        ),
        Subject::Repository { .. }
        | Subject::Tool
        | Subject::Publishing { .. }
        | Subject::Pushing { .. }
        | Subject::Criterion { .. } => how_to_decide(question, &prefix),
    }
}

fn how_to_decide(question: &Question, prefix: &str) -> String {
    let id = &question.id;
    let until = question.until.format("%F %R UTC");
    let otherwise = if question.approves_on_timeout {
        "it is approved"
    } else {
        "it counts as rejected"
    };
    if question.deciders.is_empty() {
        return format!(
            "An operator can decide: `ratchetd approvals approve {id}`. After {until} {otherwise}."
        );
    }
    format!(
        "An approver can reply `{prefix}approve`, or `{prefix}reject <why>`. After {until} {otherwise}. Its ID is `{id}`."
    )
}

pub fn decided(answer: &Answer) -> String {
    let outcome = if answer.verdict == Verdict::Said {
        format!("answered by {}", answer.by)
    } else {
        inline(answer.describe())
    };
    format!("**Closed** at {}: {outcome}", answer.at.format("%F %R UTC"))
}

pub fn not_counted(refusal: &Refusal) -> String {
    let hint = if let Refusal::Closed(_) = refusal {
        " If you meant a later question, put its ID after your word."
    } else {
        ""
    };
    format!("That does not count, because {}.{hint}", inline(refusal))
}
