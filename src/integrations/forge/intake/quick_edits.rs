//! Keeps a search from running a comment whose [`QuickEdit`] only a webhook told of.
//!
//! The store keeps whichever came first for a comment: the news of its edit, or a search that found it unedited.

use std::num::NonZeroUsize;

use chrono::TimeDelta;

use super::{ForgeIntake, QuickEdit};
use crate::integrations::forge::{Action, Event};
use crate::store::Error;

impl ForgeIntake {
    pub(super) async fn record_quick_edit(&self, edit: &QuickEdit) -> Result<(), Error> {
        self.settle_comment(edit.repo_id, edit.comment_id, "edited")
            .await?;
        Ok(())
    }

    /// Whether an event from the forge's lists is a comment that may have somebody else's words in it.
    pub(super) async fn was_quickly_edited(&self, event: &Event) -> Result<bool, Error> {
        let Event::User(comment) = event else {
            return Ok(false);
        };
        let is_comment = matches!(comment.action, Action::Comment | Action::LineComment { .. });
        if !is_comment || !self.source.hides_quick_edits() {
            return Ok(false);
        }
        let is_unedited = self
            .settle_comment(comment.repo_id, comment.id, "unedited")
            .await?;
        Ok(!is_unedited)
    }

    /// Stores the comment's state unless it has one, and returns whether it has `state` now.
    async fn settle_comment(&self, repo_id: u64, id: u64, state: &str) -> Result<bool, Error> {
        let forge = self.source.kind().service.id;
        let key = ["comment", forge, &repo_id.to_string(), &id.to_string()];
        let triggers = self.context.store.triggers();
        triggers
            .admit(&key, state, NonZeroUsize::MIN, TimeDelta::MAX)
            .await
    }
}
