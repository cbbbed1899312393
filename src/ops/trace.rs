//! A run's journal as lines for a person to read.

use crate::redact::Redactor;
use crate::run::{Ending, Entry, Fact, Grade, Run};
use crate::text::{count, excerpt, join};
use crate::workspace::changed_files;

const WIDTH: usize = 140;

/// What there is to say about `run.entries[index]`.
pub fn lines(run: &Run, index: usize, redactor: &Redactor) -> Vec<String> {
    // Redacted before it is cut, or half a secret would get through.
    let excerpt = |text: &str, limit| excerpt(&redactor.redact(text), limit);
    let Entry { fact, path, .. } = &run.entries[index];
    let attempt = path.first().copied().unwrap_or_default();
    match fact {
        Fact::Started { earlier, .. } if earlier.is_empty() => vec!["started".to_owned()],
        Fact::Started { earlier, .. } => {
            vec![format!("started, after {} in this thread", count(earlier.len(), "turn"))]
        }
        Fact::Authorized | Fact::Admitted | Fact::Screened { is_request: false, .. } => Vec::new(),
        Fact::Screened { reason, .. } => vec![format!("it is a request: {}", excerpt(reason, WIDTH))],
        Fact::Pinned { commit } => vec![format!("  at commit {commit:.12}")],
        Fact::Replied(reply) => {
            let heading = (path.get(1) == Some(&1)).then(|| format!("attempt {attempt}"));
            let calls = reply
                .calls
                .iter()
                .map(|call| format!("  {} {}", excerpt(&call.name, WIDTH), excerpt(&call.arguments, WIDTH)));
            heading.into_iter().chain(calls).collect()
        }
        Fact::ToolReturned { result, .. } if result.is_error => {
            vec![format!("    {}", excerpt(&result.output, WIDTH))]
        }
        Fact::ToolReturned { .. } => Vec::new(),
        // Feedback is about a whole attempt, and a warning about one reply in it.
        Fact::Told { text } if path.len() == 1 => block("  feedback to the agent:", text),
        Fact::Told { text } => vec![format!("  told the agent: {text}")],
        Fact::Attempted { diff } => {
            let answer = run.attempts.get(attempt as usize - 1).map_or("", |attempt| &attempt.answer);
            let changed =
                (!diff.is_empty()).then(|| format!("  changed: {}", join(changed_files(diff), ", ")));
            [format!("  answer: {}", excerpt(answer, WIDTH))].into_iter().chain(changed).collect()
        }
        Fact::Graded { grades, .. } => {
            let line = |grade: &Grade| match grade.pass {
                true => format!("  pass  {}", grade.id),
                false => format!("  FAIL  {}: {}", grade.id, excerpt(&grade.reason, 4 * WIDTH)),
            };
            grades.iter().map(line).collect()
        }
        Fact::Misgraded { problem, .. } => vec![format!("  the judge's reply was no verdict: {problem}")],
        Fact::Faulted { cause, retry_at } => {
            vec![format!("  {cause}; trying again at {}", retry_at.format("%H:%M:%S UTC"))]
        }
        Fact::Ended(Ending { status, stop, .. }) => {
            let cure = stop.diagnosis().map(|diagnosis| format!("  {}", diagnosis.cure));
            [format!("stopped as {status}: {stop}")].into_iter().chain(cure).collect()
        }
        Fact::Reopened { by } => vec![format!("retried by {by}")],
    }
}

/// `text` set off under a heading.
pub fn block(heading: &str, text: &str) -> Vec<String> {
    let indent = &heading[..heading.len() - heading.trim_start().len()];
    let quoted = text.lines().map(|line| format!("{indent}  | {line}").trim_end().to_owned());
    [heading.to_owned()].into_iter().chain(quoted).collect()
}
