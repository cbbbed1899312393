//! What is said when a run for a review ends: one reply in the conversation, and one under each line comment.

use ratchetd_core::event::{LeftOut, ReviewLine};
use ratchetd_core::markdown::closed_markdown;
use ratchetd_core::run::{ReviewAnswer, Run, Stop};
use ratchetd_core::text::join;

pub struct ReviewReplies<'a> {
    pub in_conversation: String,
    pub on_lines: Vec<(&'a ReviewLine, String)>,
}

/// Divides `reply`, which is the run's whole reply. A comment that the model did not answer gets a reply too.
pub fn review_replies<'a>(run: &'a Run, stop: &Stop, reply: &str) -> ReviewReplies<'a> {
    let parts = &run.context.review;
    // What the whole reply keeps back, such as an attempt that was rejected, must not appear under a comment.
    let shown = run.best().map(|best| closed_markdown(&best.answer));
    let shown = shown.filter(|answer| !answer.is_empty() && reply.contains(answer));
    let answer = ReviewAnswer::parse(shown.as_deref().unwrap_or_default(), parts);
    let mut in_conversation = match &shown {
        Some(shown) if answer.summary.is_empty() => {
            reply.replacen(shown, "My replies are under the review's comments.", 1)
        }
        Some(shown) => reply.replacen(shown, &answer.summary, 1),
        None => reply.to_owned(),
    };
    let mut on_lines = Vec::new();
    for part in parts {
        match (&part.line, &part.words) {
            (None, Ok(_)) => {}
            (None, Err(why)) => {
                let note = left_out("the review's summary", *why);
                in_conversation = format!("{note}\n\n{in_conversation}");
            }
            (Some(line), Err(why)) => on_lines.push((line, left_out("this comment", *why))),
            (Some(line), Ok(_)) if shown.is_none() => on_lines.push((line, UNFINISHED.to_owned())),
            (Some(line), Ok(_)) => {
                let words = answer.replies.get(&line.id);
                let words = words.map_or(NO_SEPARATE_REPLY, String::as_str);
                on_lines.push((line, with_outcome(run, stop, words)));
            }
        }
    }
    ReviewReplies {
        in_conversation,
        on_lines,
    }
}

const UNFINISHED: &str =
    "I have no answer to this comment. My reply to the review, in the conversation, says why.";
const NO_SEPARATE_REPLY: &str = "I wrote no separate reply to this comment, so check whether it was dealt with. My \
    answer to the whole review is in the conversation.";

/// Adds what code knows to what the model says, which may claim a change that was never pushed.
fn with_outcome(run: &Run, stop: &Stop, words: &str) -> String {
    let has_changes = run.best().is_some_and(|best| !best.diff.is_empty());
    let pushed = run.publishing.pushed.as_ref();
    let caveat = if has_changes && pushed.is_none() {
        Some("**I pushed nothing.** My reply in the conversation says why.")
    } else if matches!(stop, Stop::Passed | Stop::Answered) {
        None
    } else {
        Some("**This did not pass its checks.** My reply in the conversation says why.")
    };
    let footer = match pushed {
        Some(push) => Some(format!(
            "My changes for this review are in commit {:.12}.",
            push.commit
        )),
        None if has_changes => None,
        None => Some("I changed no file for this review.".to_owned()),
    };
    let paragraphs = [caveat, Some(words), footer.as_deref()];
    join(paragraphs.into_iter().flatten(), "\n\n")
}

fn left_out(what: &str, why: LeftOut) -> String {
    let reason = match why {
        LeftOut::Edited => "it changed after it was written, perhaps by someone else",
        LeftOut::NoRoom => "the review is too long for one run",
    };
    format!("I did not act on {what}, because {reason}. Please ask again in a new comment.")
}
