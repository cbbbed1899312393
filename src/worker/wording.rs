//! Everything that the daemon says in a thread.
//!
//! A caveat comes before the answer, where nothing that the model wrote can hide it.

use crate::run::{Attempt, DeadLetter, Run, Status, Stop};
use crate::services::closed_markdown;
use crate::text::{count, excerpt, join};
use crate::workspace::changed_files;

const LONGEST_REASON: usize = 600;

/// What the requester is told when a run ends. `None` is silence.
pub fn reply(run: &Run, stop: &Stop, status: Status) -> Option<String> {
    let caveat = match stop {
        Stop::NotARequest { .. } | Stop::Refused { .. } => return None,
        Stop::ThreadCapped { per_hour } => {
            return Some(format!(
                "This thread has reached its limit of {} an hour, which is there to stop loops between bots. I will \
                 skip requests here until the count falls. Please ask again later, or in a new thread.",
                count(*per_hour as usize, "run")
            ));
        }
        Stop::Cancelled { .. } => return Some("This run was cancelled. Nothing was changed.".to_owned()),
        Stop::Failed(_) | Stop::Halted(_) if status == Status::Dead && run.errors().is_empty() => {
            return Some(dead(run, stop));
        }
        Stop::Failed(_) => Some(format!("{}\n\n{}", dead(run, stop), failures(run))),
        Stop::Passed | Stop::Answered => None,
        Stop::GraderFailed { .. } if run.errors().is_empty() => {
            Some(format!("**This answer is ungraded**, because {}.", plain(stop)))
        }
        Stop::GraderFailed { .. } | Stop::OutOfAttempts | Stop::Halted(_) => Some(shortfall(run, stop)),
    };
    let best = run.best()?;
    Some(join(caveat.into_iter().chain([closed_markdown(&best.answer)]).chain(changes(run, best)), "\n\n"))
}

fn shortfall(run: &Run, stop: &Stop) -> String {
    let attempts = count(run.attempts.len(), "attempt");
    format!("**This fell short.** I stopped after {attempts}, because {}. {}", plain(stop), failures(run))
}

fn failures(run: &Run) -> String {
    let failed = run
        .best()
        .into_iter()
        .flat_map(Attempt::failed)
        .map(|grade| format!("- `{}`: {}", grade.id, plain(&grade.reason)));
    format!(
        "The best attempt is below, and it does not meet these criteria:\n\n{}\n\n---",
        join(failed, "\n")
    )
}

fn dead(run: &Run, stop: &Stop) -> String {
    // The asker may be anyone, until that has been checked.
    let cause = if run.is_unvetted() { String::new() } else { format!(": {}", plain(stop)) };
    format!(
        "**I could not finish this**{cause}. The request is kept, and an operator can see what to do with \
         `ratchetd dlq show {}`.",
        DeadLetter::run_letter_id(&run.id, run.generation)
    )
}

fn changes(run: &Run, attempt: &Attempt) -> Option<String> {
    let files = changed_files(&attempt.diff).count();
    (files > 0).then(|| {
        format!(
            "_I changed {} in my own copy, and pushed nothing. For the diff:_ `ratchetd runs show {} --diff`",
            count(files, "file"),
            run.id
        )
    })
}

/// Someone else's words inside our sentence: on one line, and unable to open an HTML comment.
fn plain(words: impl ToString) -> String {
    excerpt(&words.to_string(), LONGEST_REASON).replace("<!--", "<! --")
}
