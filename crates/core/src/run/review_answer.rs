//! Puts a review's comments to the model by number, and finds the reply to each in its answer.
//!
//! The replies are a part of the answer, so the judge grades them, and an engine can give them too.

use std::collections::BTreeMap;

use regex::regex;

use super::Run;
use crate::event::{ReviewLine, ReviewPart};
use crate::markdown::{closed_markdown, code_and_html, covers};
use crate::text::excerpt;

const MAX_PLACE_BYTES: usize = 300;
const FORM: &str = "Begin your answer with a short summary. Then reply to each comment, in a paragraph that starts \
    with its number, as in \"Comment 1:\". Say what you did about it, or why you did not. Each reply is posted under \
    its comment.";

/// An answer to a review, taken apart.
#[derive(Debug, Default, PartialEq)]
pub struct ReviewAnswer {
    /// All that is not a reply to one comment.
    pub summary: String,
    /// The keys are the comments' IDs.
    pub replies: BTreeMap<u64, String>,
}

impl Run {
    /// Writes the review as one request, if the run is for a review with several parts.
    pub fn review_as_request(&self) -> Option<String> {
        let parts = &self.context.review;
        if parts.is_empty() {
            return None;
        }
        let mut paragraphs = vec!["Act on this review of the pull request.".to_owned()];
        for part in parts {
            if let (None, Ok(summary)) = (&part.line, &part.words) {
                paragraphs.push(summary.clone());
            }
        }
        for (index, (line, words)) in numbered_comments(parts).enumerate() {
            let place = excerpt(&line.place, MAX_PLACE_BYTES);
            paragraphs.push(format!("Comment {}, on {place}:\n{words}", index + 1));
        }
        if numbered_comments(parts).next().is_some() {
            paragraphs.push(FORM.to_owned());
        }
        Some(paragraphs.join("\n\n"))
    }
}

impl ReviewAnswer {
    pub fn parse(answer: &str, parts: &[ReviewPart]) -> Self {
        let ids = Vec::from_iter(numbered_comments(parts).map(|(line, _)| line.id));
        let label = regex!(
            r"(?im)^(?:[-*] |#+ )?[*_]*comment #?([0-9]+)[*_]*(?:(?:,? on \S+| \([^)\n]*\))?[*_]*(?::|\.\s|\s[-–—]\s|\r?$))[*_]*"
        );
        let (code, html) = code_and_html(answer);
        let mut labels = Vec::new();
        for found in label.captures_iter(answer) {
            let range = found.get_match().range();
            let number: usize = found[1].parse().unwrap_or_default();
            if let Some(id) = number.checked_sub(1).and_then(|index| ids.get(index))
                && !covers(&code, range.start)
                && !covers(&html, range.start)
            {
                labels.push((*id, range));
            }
        }
        let mut replies = BTreeMap::<u64, String>::new();
        let mut end = answer.len();
        for (id, range) in labels.into_iter().rev() {
            let words = answer[range.end..end].trim();
            end = range.start;
            if !words.is_empty() {
                let reply = replies.entry(id).or_default();
                let both = format!("{}\n\n{reply}", closed_markdown(words));
                both.trim_end().clone_into(reply);
            }
        }
        Self {
            summary: closed_markdown(answer[..end].trim()),
            replies,
        }
    }
}

/// Lists the line comments that the model is given, in the order of their numbers.
fn numbered_comments(parts: &[ReviewPart]) -> impl Iterator<Item = (&ReviewLine, &String)> {
    parts
        .iter()
        .filter_map(|part| part.line.as_ref().zip(part.words.as_ref().ok()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::LeftOut;

    /// The comment with the ID 20 is left out, so those with 10 and 30 have the numbers 1 and 2.
    fn parse(answer: &str) -> (String, Vec<(u64, String)>) {
        let part = |id, words| ReviewPart {
            line: Some(ReviewLine {
                id,
                root: id,
                place: "a.md:1".to_owned(),
            }),
            words,
        };
        let parts = [
            part(10, Ok(String::new())),
            part(20, Err(LeftOut::Edited)),
            part(30, Ok(String::new())),
        ];
        let parsed = ReviewAnswer::parse(answer, &parts);
        (parsed.summary, Vec::from_iter(parsed.replies))
    }

    #[test]
    fn a_reply_is_found_however_its_label_is_written() {
        for label in [
            "Comment 2: ",
            "**Comment 2:** ",
            "- **comment #2**: ",
            "### Comment 2\n",
            "Comment 2, on a.md:1: ",
            "Comment 2 (a.md) - ",
        ] {
            let expected = vec![(10, "Done.".to_owned()), (30, "No.".to_owned())];
            assert_eq!(
                parse(&format!("Fix it.\n\n{label}No.\nComment 1: Done.")),
                ("Fix it.".to_owned(), expected),
                "{label}"
            );
        }
    }

    #[test]
    fn what_only_looks_like_a_label_stays_in_the_summary() {
        for answer in [
            "Comment 1 was right.",
            "Comment 3: there is none.",
            "Comment 0: nor this.",
            "```\nComment 1: code\n```",
        ] {
            assert_eq!(parse(answer), (answer.to_owned(), Vec::new()));
        }
    }
}
