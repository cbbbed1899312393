//! Posts a review once, and loses no finding: one that cannot go on its line goes in the summary.

mod layout;

use ratchetd_core::event::{Review, ReviewComment};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;
use regex::regex;

use self::layout::Layout;
use super::{Outbox, Sending};
use crate::ports::{ChangedFile, Forge};

impl Outbox {
    pub(super) async fn post_review(
        &self,
        review: &Review,
        key: &MessageKey,
        sending: &mut Sending,
    ) -> Result<(), Fault> {
        let forge = self.services.forge(review.repo.forge())?;
        let key = key.part(0);
        let has_arrived = || forge.has_review(&review.repo, review.number, &key);
        if sending.may_have_arrived && has_arrived().await? {
            return Ok(());
        }
        let diff = reviewed_diff(forge, review).await?;
        let layout = Layout {
            review,
            redactor: &self.redactor,
            applies_suggestions: forge.applies_suggestions(),
        };
        let on_lines = layout.arrange(|comment| is_in_diff(comment, &diff));

        // A forge can keep a review and still answer with an error of any kind.
        sending.may_have_arrived = true;
        match forge.post_review(&on_lines, &key).await {
            Err(fault @ Fault::Permanent { .. }) if !on_lines.on_lines.is_empty() => {
                // A forge does not say which line it refuses, so none is tried again.
                tracing::warn!(%fault, "a review's line comments were refused, and go in its summary");
                if has_arrived().await? {
                    return Ok(());
                }
                forge.post_review(&layout.arrange(|_| false), &key).await
            }
            outcome => outcome,
        }
    }
}

/// Returns no files if the head has moved, since a line's number may then mean another line. A forge that checks no
/// line would put the comment there.
async fn reviewed_diff(forge: &dyn Forge, review: &Review) -> Result<Vec<ChangedFile>, Fault> {
    if review.comments.is_empty() {
        return Ok(Vec::new());
    }
    let files = match forge.changed_files(&review.repo, review.number).await {
        Err(fault @ Fault::Permanent { .. }) => {
            tracing::warn!(%fault, "cannot read a diff, so a review's findings go in its summary");
            Vec::new()
        }
        outcome => outcome?,
    };
    // The head is read second, so that a push between the two calls is noticed.
    let pull = forge.pull(&review.repo, review.number).await?;
    if pull.head != review.head {
        return Ok(Vec::new());
    }
    Ok(files)
}

/// Whether a hunk shows the comment's line, as an added line or as context.
fn is_in_diff(comment: &ReviewComment, diff: &[ChangedFile]) -> bool {
    let file = diff.iter().find(|file| file.path == comment.path);
    let Some(patch) = file.and_then(|file| file.patch.as_deref()) else {
        return false;
    };
    let mut hunks = regex!(r"(?m)^@@ -\S+ \+(\d+)(?:,(\d+))? @@").captures_iter(patch);
    hunks.any(|hunk| {
        let first: u64 = hunk[1].parse().unwrap_or(0);
        let length = hunk.get(2).map_or("1", |length| length.as_str());
        let end = first.saturating_add(length.parse().unwrap_or(0));
        (first..end).contains(&comment.line)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_of_a_hunks_new_side_are_in_the_diff() {
        let patch =
            "@@ -1 +1 @@\n-a\n+@@ -1 +3 @@\n@@ -5,2 +4,0 @@\n-b\n-c\n@@ -9 +7,2 @@ fn f()\n d\n+e";
        let diff = [ChangedFile {
            path: "a".to_owned(),
            change: "modified".to_owned(),
            patch: Some(patch.to_owned()),
        }];
        let lines_of = |path: &str| {
            let comment = |line| ReviewComment {
                finding: String::new(),
                path: path.to_owned(),
                line,
                body: String::new(),
                suggestion: None,
            };
            Vec::from_iter((0..12).filter(|line| is_in_diff(&comment(*line), &diff)))
        };
        assert_eq!(lines_of("a"), [1, 7, 8]);
        assert!(lines_of("b").is_empty());
    }
}
