//! A review of a pull request: the one that a run posts, and what is read back of earlier ones.

use serde::{Deserialize, Serialize};

use super::{Conversation, Destination, Repository};
use crate::markdown::closed_markdown;
use crate::text::{excerpt, fenced, join};

const MAX_PATH_BYTES: usize = 200;

/// A review that only comments. It never approves or blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub repo: Repository,
    pub number: u64,
    /// The commit that was reviewed.
    pub head: String,
    pub summary: String,
    /// One that cannot go on its line is posted in the summary.
    pub comments: Vec<ReviewComment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewComment {
    /// An ID that is the same in every review which makes this finding.
    pub finding: String,
    pub path: String,
    /// A line of the file at the reviewed commit, counted from 1.
    pub line: u64,
    pub body: String,
    /// The code that replaces the line.
    pub suggestion: Option<String>,
}

/// What our own account's reviews of a pull request have said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EarlierReviews {
    /// The commit that the latest one reviewed.
    pub last_head: Option<String>,
    /// Each ID is here once, and the oldest comes first.
    pub findings: Vec<PostedFinding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PostedFinding {
    pub finding: String,
    pub path: String,
    /// The line that it was on when it was posted.
    pub line: u64,
    /// Of a finding that was posted in a summary, this is only the start.
    pub body: String,
    pub is_dismissed: bool,
}

impl Review {
    pub fn destination(&self) -> Destination {
        Destination::Forge(Conversation {
            repo: self.repo.clone(),
            number: self.number,
            line_comment: None,
        })
    }

    /// Writes the whole review as one text, for an operator to read.
    pub fn markdown(&self) -> String {
        let mut paragraphs = vec![closed_markdown(&self.summary)];
        for comment in &self.comments {
            paragraphs.push(comment.heading());
            paragraphs.push(closed_markdown(&comment.body));
            paragraphs.extend(comment.suggestion_to_read());
        }
        join(paragraphs, "\n\n")
    }
}

impl ReviewComment {
    /// Names the file and the line, for where the comment is not shown beside them.
    pub fn heading(&self) -> String {
        let path = excerpt(&self.path, MAX_PATH_BYTES).replace('`', "'");
        format!("**`{path}:{}`**", self.line)
    }

    /// Writes the suggestion for a place that has no button to apply it.
    pub fn suggestion_to_read(&self) -> Option<String> {
        let code = self.suggestion.as_ref()?;
        if code.is_empty() {
            return Some(format!("Suggestion: delete line {}.", self.line));
        }
        let block = fenced("", code);
        Some(format!(
            "Suggestion: replace line {} with:\n\n{block}",
            self.line
        ))
    }
}
