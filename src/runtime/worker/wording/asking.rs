//! A run's questions, and what is shown of their answers.

use ratchetd_core::event::{Answer, Destination, Verdict};
use ratchetd_core::harness::{Criterion, Harness, OnUnmet};
use ratchetd_core::markdown::closed_markdown;
use ratchetd_core::run::{Attempt, File, Proof, Question, Run, Stop, Subject};
use ratchetd_core::text::{clip, fenced, join, numbered};
use serde_json::Value;

use super::plain;
use crate::runtime::ops::approvals::Refusal;

const LONGEST_POSTED: usize = 50_000;

pub const WITHDRAWN: &str = "**The run has ended, so this needs no answer.**";
pub const NOTHING_TO_DECIDE: &str = "Nothing here is waiting for a decision.";

/// All that is being decided. `run` is the one that asks.
pub fn question(run: &Run, subject: &Subject, harness: &Harness) -> String {
    let call = run.pending_calls().next();
    match subject {
        Subject::User => closed_markdown(
            &call
                .and_then(|call| call.text("question"))
                .unwrap_or_default(),
        ),
        Subject::Goal => format!(
            "Before I start, is this what done means?\n\n{}",
            numbered(&run.thread_goal.draft)
        ),
        Subject::Repository { offered, more } => {
            let offered = join(offered.iter().map(|repo| format!("`{repo}`")), ", ");
            match more {
                0 => format!("Which repository is this about: {offered}?"),
                _ => format!("Which repository is this about: {offered}, or one of {more} others?"),
            }
        }
        Subject::Tool => {
            let (name, written) = call.map_or(("", ""), |call| (&call.name, &call.arguments));
            // As the tool will read them, since a key that is written twice could show one value and use another.
            let arguments = written
                .parse::<Value>()
                .map_or_else(|_| written.to_owned(), |value| format!("{value:#}"));
            format!(
                "**Approval needed.** `{}` wants to call `{name}` with:\n\n{}",
                run.agent,
                fenced("json", &visible(&arguments))
            )
        }
        Subject::Publishing { stop, .. } => {
            let how = plain(stop.after(run.attempts.len()));
            let is_withheld = !matches!(stop, Stop::Passed | Stop::Answered)
                && harness.workspace_config.publish.on_unmet == OnUnmet::Withhold;
            let shown = run
                .best()
                .map(|best| match is_withheld && !best.diff.is_empty() {
                    true => format!(
                        "{}\n\nThe change is withheld, whatever you decide.",
                        reply(best)
                    ),
                    false => work(best),
                });
            format!(
                "**Approval needed** to publish this. The run {how}.\n\n{}",
                shown.unwrap_or_default()
            )
        }
        Subject::Pushing { .. } => format!(
            "**Approval needed** to publish this. It is pushed first, for CI to run with the repository's \
             secrets.\n\n{}",
            join(run.attempts.last().map(work), "")
        ),
        Subject::Criterion { id, judged } => {
            let mut criteria = harness.rubric.iter().flat_map(|rubric| &rubric.criteria);
            let statement = criteria
                .find(|criterion| criterion.id == *id)
                .and_then(|criterion| criterion.check.statement());
            let votes = run.grading.votes.iter().filter_map(|vote| {
                let (passes, reason) = vote.answers.get(id)?;
                Some(format!(
                    "\n- {} says {}: {}",
                    vote.judge,
                    if *passes { "yes" } else { "no" },
                    plain(reason)
                ))
            });
            let grades = run.attempts.last().into_iter().flat_map(|it| &it.grades);
            let proofs = grades
                .filter(|grade| grade.id == *id)
                .flat_map(|grade| &grade.proof);
            let altered = proofs.flat_map(Proof::unallowed);
            let altered = join(altered.map(|it| format!("{} {}", it.test, it.how)), "\n");
            let asked = match (statement, judged) {
                _ if !altered.is_empty() => format!(
                    "**Approval needed.** This change does not keep these old tests. Does the request call for that?\n\n{}",
                    fenced("text", &visible(&altered))
                ),
                _ if id == Criterion::REVIEW && judged.is_some() => {
                    "**A review is needed.** This passed its checks. Do you agree?".to_owned()
                }
                (statement, None) => {
                    format!(
                        "**A grade is needed.** Is this true? {}",
                        statement.unwrap_or(id)
                    )
                }
                (statement, Some(_)) => format!(
                    "**The judges disagree.** Is this true? {}\n{}",
                    statement.unwrap_or(id),
                    join(votes, "")
                ),
            };
            format!(
                "{asked}\n\nThe request: {}\n\n{}",
                plain(&run.request.text),
                join(run.attempts.last().map(work), "")
            )
        }
    }
}

fn reply(attempt: &Attempt) -> String {
    format!(
        "The reply:\n\n{}",
        fenced("text", &visible(&attempt.answer))
    )
}

/// In code blocks, where no markup can hide a part of it.
fn work(attempt: &Attempt) -> String {
    let diff = (!attempt.diff.is_empty()).then(|| {
        format!(
            "\n\nThe change:\n\n{}",
            fenced("diff", &visible(&attempt.diff))
        )
    });
    let undiffed = attempt.changes.iter().filter_map(|(path, file)| {
        let File { content, .. } = file.as_ref().filter(|file| file.text().is_none())?;
        let shown = if content.contains(&0) {
            "It is not shown.".to_owned()
        } else {
            content.escape_ascii().to_string().replace("\\n", "\n")
        };
        Some(format!(
            "\n\n**A changed file is not UTF-8**, so the diff lacks it:\n\n{}",
            fenced(
                "text",
                &format!("{}, {} bytes\n{shown}", visible(path), content.len())
            )
        ))
    });
    format!(
        "{}{}{}",
        reply(attempt),
        diff.unwrap_or_default(),
        join(undiffed, "")
    )
}

/// With the characters that hide or reorder text written out.
fn visible(text: &str) -> String {
    let is_hidden = |c: char| {
        matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
            || (c.is_control() && !"\n\r\t".contains(c))
    };
    text.chars()
        .map(|c| {
            if is_hidden(c) {
                c.escape_unicode().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// As much of a question of `run`'s as is posted.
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
    match text.len() {
        ..=LONGEST_POSTED => text.clone(),
        _ => format!(
            "{}\n\n**This is only its beginning.** Read the rest before you decide: `ratchetd approvals show {id}`",
            closed_markdown(&clip(text, LONGEST_POSTED))
        ),
    }
}

pub fn how_to_answer(
    Question {
        id,
        subject,
        to,
        deciders,
        until,
        approves_on_timeout,
        ..
    }: &Question,
    harness: &Harness,
) -> String {
    let command = harness
        .forge_command
        .as_ref()
        .filter(|_| matches!(to, Some(Destination::Forge(_))));
    let (command, until) = (
        command
            .map(|command| format!("{command} "))
            .unwrap_or_default(),
        until.format("%F %R UTC"),
    );
    let otherwise = if *approves_on_timeout {
        "it is approved"
    } else {
        "it counts as rejected"
    };
    match subject {
        Subject::User | Subject::Repository { .. } if command.is_empty() => {
            format!("_Answer here, by {until}._")
        }
        Subject::User => format!("_Answer by {until}, starting with_ `{}`.", command.trim()),
        Subject::Goal => {
            format!(
                "Reply `{command}yes`, `{command}no`, or `{command}<your own list, or what to change>`."
            )
        }
        _ if deciders.is_empty() => {
            format!(
                "An operator can decide: `ratchetd approvals approve {id}`. After {until} {otherwise}."
            )
        }
        _ => format!(
            "An approver can reply `{command}approve`, or `{command}reject <why>`. After {until} {otherwise}. Its ID is `{id}`."
        ),
    }
}

pub fn decided(answer: &Answer) -> String {
    let told = if answer.verdict == Verdict::Said {
        format!("answered by {}", answer.by)
    } else {
        plain(answer.describe())
    };
    format!("**Closed** at {}: {told}", answer.at.format("%F %R UTC"))
}

pub fn not_counted(refusal: &Refusal) -> String {
    let hint = if let Refusal::Closed = refusal {
        " If you meant a later question, put its ID after your word."
    } else {
        ""
    };
    format!("That does not count, because {refusal}.{hint}")
}
