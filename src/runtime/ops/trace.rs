//! A run's journal as lines for a person to read.

use ratchetd_core::attempts::Weighing;
use ratchetd_core::conversation::{Attachment, Content};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{CommandRecord, Ending, Entry, Fact, Grade, GradeOutcome, Row, Run, Stop};
use ratchetd_core::text::{count, excerpt, join};

use crate::workspace::changed_files;

const WIDTH: usize = 140;

/// What there is to say about one of the run's entries.
pub fn lines(run: &Run, Entry { fact, path, .. }: &Entry, redactor: &Redactor) -> Vec<String> {
    // Redacted before it is cut, or half a secret would get through.
    let excerpt = |text: &str, limit| excerpt(&redactor.redact(text), limit);
    let attempt = path.first().copied().unwrap_or_default();
    match fact {
        Fact::Started { earlier, .. } if earlier.is_empty() => vec!["started".to_owned()],
        Fact::Started { earlier, .. } => {
            vec![format!(
                "started, after {} in this thread",
                count(earlier.len(), "turn")
            )]
        }
        Fact::Framed { merged, .. } if !merged.is_empty() => {
            vec!["later events of the burst share this run".to_owned()]
        }
        Fact::Authorized
        | Fact::Framed { .. }
        | Fact::Oriented { .. }
        | Fact::Drafted { .. }
        | Fact::Spawned(_)
        | Fact::Admitted
        | Fact::Began
        | Fact::Decided(_)
        | Fact::Weighed(Weighing { chance: None, .. })
        | Fact::Screened {
            is_request: false, ..
        } => Vec::new(),
        Fact::Screened { reason, .. } => {
            vec![format!("it is a request: {}", excerpt(reason, WIDTH))]
        }
        Fact::Attached(files) => {
            let line = |Attachment { name, content }: &Attachment| match content {
                Content::Unreadable(why) => format!("attached, and not read: {name}: {why}"),
                Content::Text(_) | Content::Image(_) => format!("attached: {name}"),
            };
            files.iter().map(line).collect()
        }
        Fact::Pinned(pin) => vec![format!("  at commit {:.12}", pin.commit)],
        Fact::EngineRan { commands, .. } => [format!("attempt {attempt}")]
            .into_iter()
            .chain(commands.iter().map(command))
            .collect(),
        Fact::Weighed(Weighing {
            stop,
            chance: Some(chance),
            is_exploring,
        }) => {
            let decision = match (stop, is_exploring) {
                (Some(_), _) => "is not worth its cost",
                (None, true) => "is not worth its cost, but this run goes on, to test that",
                (None, false) => "is worth its cost",
            };
            vec![format!(
                "  going on has a {:.0}% chance of a new best for each attempt, which {decision}",
                chance * 100.0
            )]
        }
        Fact::ToolReturned { commands, .. } if !commands.is_empty() => {
            commands.iter().map(command).collect()
        }
        Fact::Replied(reply) => {
            let heading = (path.get(1) == Some(&1)).then(|| format!("attempt {attempt}"));
            let calls = reply.calls.iter().map(|call| {
                format!(
                    "  {} {}",
                    excerpt(&call.name, WIDTH),
                    excerpt(&call.arguments, WIDTH)
                )
            });
            heading.into_iter().chain(calls).collect()
        }
        Fact::ToolReturned { result, .. } if result.is_error => {
            vec![format!("    {}", excerpt(&result.output, WIDTH))]
        }
        Fact::ToolReturned { result, .. } => result
            .gaps
            .iter()
            .map(|gap| format!("    not read: {}", excerpt(gap, WIDTH)))
            .collect(),
        // Feedback is about a whole attempt, and a warning about one reply in it.
        Fact::Told { text, .. } if path.len() == 1 => block("  feedback to the agent:", text),
        Fact::Told { text, .. } => vec![format!("  told the agent: {text}")],
        Fact::Attempted { diff } => {
            let answer = run
                .attempts
                .get(attempt as usize - 1)
                .map_or("", |attempt| &attempt.answer);
            let changed = (!diff.is_empty())
                .then(|| format!("  changed: {}", join(changed_files(diff), ", ")));
            [format!("  answer: {}", excerpt(answer, WIDTH))]
                .into_iter()
                .chain(changed)
                .collect()
        }
        Fact::Graded {
            grades, commands, ..
        } => {
            let line = |Grade {
                            id,
                            outcome,
                            reason,
                            ..
                        }: &Grade| match outcome {
                GradeOutcome::Passed => format!("  pass  {id}"),
                GradeOutcome::Skipped => format!("  skip  {id}: {reason}"),
                GradeOutcome::NotReached => format!("  ----  {id}: {reason}"),
                GradeOutcome::Unverified => {
                    format!("  ????  {id} is unverified: {}", excerpt(reason, 4 * WIDTH))
                }
                GradeOutcome::Failed => format!("  FAIL  {id}: {}", excerpt(reason, 4 * WIDTH)),
            };
            commands
                .iter()
                .map(command)
                .chain(grades.iter().flat_map(|grade| {
                    let details = Row::by_code(grade).details.into_iter();
                    let details = details.map(|it| format!("        {}: {}", it.label, it.text));
                    [line(grade)].into_iter().chain(details)
                }))
                .collect()
        }
        Fact::Misgraded { problem, .. } => {
            vec![format!("  the judge's reply was no verdict: {problem}")]
        }
        Fact::Faulted {
            cause, retry_at, ..
        } => {
            vec![format!(
                "  {cause}; trying again at {}",
                retry_at.format("%H:%M:%S UTC")
            )]
        }
        Fact::Ended(Ending {
            status,
            stop: Stop::Short {
                explanation: story, ..
            },
            ..
        }) => {
            vec![format!("{status}: {story}")]
        }
        Fact::Ended(Ending { status, stop, .. }) => {
            let cure = stop
                .diagnosis()
                .map(|diagnosis| format!("  {}", diagnosis.cure));
            [format!("stopped as {status}: {stop}")]
                .into_iter()
                .chain(cure)
                .collect()
        }
        Fact::FellBack { cause } => vec![format!(
            "  the fallback model starts this attempt again: {cause}"
        )],
        Fact::Submitted(push) => vec![format!("  pushed to {} for its checks", push.branch)],
        Fact::Waiting { why, .. } => vec![format!("  waiting: {why}")],
        Fact::Rebased { commit, .. } => {
            vec![format!(
                "the branch moved to {commit:.12}; grading the change again on that"
            )]
        }
        Fact::Pushed(push) => vec![format!("pushed {:.12} to {}", push.commit, push.branch)],
        Fact::Withheld(_) => vec!["pushed nothing".to_owned()],
        Fact::Proposed(pull) => vec![format!("pull request {}", pull.url)],
        Fact::Chose(repo) => vec![format!("works in {repo}")],
        Fact::GoalSet(criteria) => {
            vec![format!("the thread's criteria are set: {}", criteria.len())]
        }
        Fact::Steered { text, .. } => {
            vec![format!("  the requester added: {}", excerpt(text, WIDTH))]
        }
        Fact::Asked(question) => block(
            &format!("  waits for a person, as {}:", question.id),
            &redactor.redact(&question.text),
        ),
        Fact::Answered { answer } => {
            vec![format!(
                "  {}, at {}",
                excerpt(&answer.describe(), WIDTH),
                answer.at.format("%F %T UTC")
            )]
        }
        Fact::Hooked { ruling, .. } => {
            let said = [
                ("changed the arguments", &ruling.arguments),
                ("refused", &ruling.refusal),
                ("failed the attempt", &ruling.failure),
            ];
            said.into_iter()
                .filter_map(|(what, text)| {
                    Some(format!(
                        "    a hook {what}: {}",
                        excerpt(text.as_ref()?, WIDTH)
                    ))
                })
                .collect()
        }
        Fact::Compacted { .. } => {
            vec!["  the conversation starts again, from a summary".to_owned()]
        }
        Fact::Voted { vote, .. } => {
            let passed = vote.answers.values().filter(|(passes, _)| *passes).count();
            vec![format!(
                "  {} passes {passed} of {}",
                vote.judge,
                vote.answers.len()
            )]
        }
        Fact::Within { child, entry } => {
            let (number, child) = (child + 1, &run.subagents.runs[*child]);
            lines(child, entry, redactor)
                .iter()
                .map(|line| format!("    {} {number} | {line}", child.agent))
                .collect()
        }
        Fact::Salvaged { .. } => vec!["the store lost its earlier steps".to_owned()],
        Fact::Reopened { by } => vec![format!("retried by {by}")],
    }
}

fn command(record: &CommandRecord) -> String {
    format!(
        "    ran `{}`: {}",
        excerpt(&record.command.join(" "), WIDTH),
        record.ending()
    )
}

/// `text` set off under a heading.
pub fn block(heading: &str, text: &str) -> Vec<String> {
    let indent = &heading[..heading.len() - heading.trim_start().len()];
    let quoted = text
        .lines()
        .map(|line| format!("{indent}  | {line}").trim_end().to_owned());
    [heading.to_owned()].into_iter().chain(quoted).collect()
}
