//! Writes the texts of a review. Its words are made inert, and a suggestion is either exact or left out.

use ratchetd_core::event::{PostedFinding, Review, ReviewComment};
use ratchetd_core::markdown::{closed_markdown, inert};
use ratchetd_core::redact::Redactor;
use ratchetd_core::text::{clip, excerpt, fenced};
use regex::regex;

use crate::ports::NewReview;

const MAX_COMMENT_BYTES: usize = 12_000;
const MAX_OPENING_BYTES: usize = 8_000;
/// The findings in a summary share this much, which keeps it within the size of one comment.
const MAX_LISTED_BYTES: usize = 27_000;
/// A summary's marker holds this much of each finding, for the next review to read.
const MAX_RECORDED_BYTES: usize = 600;
const LEFT_OUT: &str = "_A suggestion is left out, because it cannot be shown exactly._";

pub struct Layout<'a> {
    /// Its secrets have been masked.
    pub review: &'a Review,
    pub redactor: &'a Redactor,
    pub applies_suggestions: bool,
}

impl<'a> Layout<'a> {
    pub fn arrange(&self, fits_on_line: impl Fn(&ReviewComment) -> bool) -> NewReview<'a> {
        let review = self.review;
        let (on_lines, listed): (Vec<_>, Vec<_>) = review
            .comments
            .iter()
            .partition(|comment| fits_on_line(comment));
        let share = MAX_COMMENT_BYTES.min(MAX_LISTED_BYTES / listed.len().max(1));
        let record = |comment: &ReviewComment| {
            let start = excerpt(&comment.body, MAX_RECORDED_BYTES.min(share / 4));
            posted(comment, start)
        };
        NewReview {
            repo: &review.repo,
            number: review.number,
            head: &review.head,
            summary: self.summary(&listed, share),
            in_summary: listed.into_iter().map(record).collect(),
            on_lines: on_lines
                .into_iter()
                .map(|comment| posted(comment, self.line_comment(comment)))
                .collect(),
        }
    }

    fn line_comment(&self, comment: &ReviewComment) -> String {
        let suggestion = match comment.suggestion.as_deref() {
            // A block with one empty line would blank the line, and not delete it.
            Some("") if self.applies_suggestions => Some("```suggestion\n```".to_owned()),
            Some(code) if self.applies_suggestions => Some(fenced("suggestion", code)),
            _ => comment.suggestion_to_read(),
        };
        let words = self.words(&comment.body, MAX_COMMENT_BYTES);
        self.with_suggestion(words, suggestion, MAX_COMMENT_BYTES)
    }

    /// Each of the `listed` findings may take `share` bytes.
    fn summary(&self, listed: &[&ReviewComment], share: usize) -> String {
        let mut summary = self.words(&self.review.summary, MAX_OPENING_BYTES);
        if listed.is_empty() {
            return summary;
        }
        summary += &format!(
            "\n\n---\n\nWhat follows could not be put on a line of the diff. Its line numbers are those of {:.12}.",
            self.review.head
        );
        let mut without_suggestions = summary.clone();
        for comment in listed {
            let heading = format!(
                "{} (to dismiss it, comment `dismiss {}`)",
                comment.heading(),
                comment.finding
            );
            let words = format!("{heading}\n\n{}", self.words(&comment.body, share));
            let room = share.saturating_sub(comment.body.len());
            let suggestion = comment.suggestion_to_read();
            without_suggestions += &format!("\n\n{words}");
            if suggestion.is_some() {
                without_suggestions += &format!("\n\n{LEFT_OUT}");
            }
            summary += &format!("\n\n{}", self.with_suggestion(words, suggestion, room));
        }
        // One finding's Markdown can change how the next is read, so the whole is looked at again.
        if self.safe(&summary) == summary {
            summary
        } else {
            self.safe(&without_suggestions)
        }
    }

    /// Adds `suggestion` only if it has at most `room` bytes, and every renderer will show it as code.
    fn with_suggestion(&self, words: String, suggestion: Option<String>, room: usize) -> String {
        let Some(suggestion) = suggestion else {
            return words;
        };
        let whole = format!("{words}\n\n{suggestion}");
        // The block's own two fences are the only ones that it may have.
        let may_break_out = suggestion.matches("```").count() > 2;
        if may_break_out || suggestion.len() > room || self.safe(&whole) != whole {
            return format!("{words}\n\n{LEFT_OUT}");
        }
        whole
    }

    fn words(&self, markdown: &str, limit: usize) -> String {
        let words = self.safe(&closed_markdown(&clip(markdown, limit)));
        // Only a suggestion that was checked may get a button that commits it.
        regex!(r"(?i)(```|~~~)[^\w\n`~]*suggestion")
            .replace_all(&words, "${1}text")
            .into_owned()
    }

    /// Writing a link out undoes its escapes, which can reveal a secret.
    fn safe(&self, markdown: &str) -> String {
        self.redactor.mask_for_posting(&inert(markdown))
    }
}

fn posted(comment: &ReviewComment, body: String) -> PostedFinding {
    PostedFinding {
        finding: comment.finding.clone(),
        path: comment.path.clone(),
        line: comment.line,
        body,
        is_dismissed: false,
    }
}
