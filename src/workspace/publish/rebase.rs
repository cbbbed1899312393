//! Carries an attempt's changes onto a branch that has moved. The result is a new attempt, to be graded again.

use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Changes, Fact, File, Withheld};

use super::Publisher;

impl Publisher<'_> {
    pub(super) async fn rebase(&self, commit: String) -> Result<Fact, Fault> {
        let moved = self.base.on(self.remote.open(&commit).await?);
        let mut changes = Changes::new();
        for (path, ours) in &self.attempt.changes {
            let is_displaced = ours.is_some()
                && moved.obstacle(path).is_some()
                && self.base.obstacle(path).is_none();
            match merge(
                self.base.file(path).await?,
                ours.clone(),
                moved.file(path).await?,
            )
            .filter(|_| !is_displaced)
            {
                Some(merged) => changes.insert(path.clone(), merged),
                None => return Ok(Fact::Withheld(Withheld::Conflict { path: path.clone() })),
            };
        }
        // The move may be a merge of the base, whose commits are no part of our change.
        let branch_point = match self.target.pull.as_ref().filter(|pull| pull.is_ours()) {
            Some(pull) => Some(self.remote.branch_point(&pull.base, &commit).await?),
            None => None,
        };
        Ok(Fact::Rebased {
            branch_point,
            diff: moved.with(&changes).diff().await?,
            commit,
            changes,
        })
    }
}

/// `None` for a conflict.
fn merge(original: Option<File>, ours: Option<File>, theirs: Option<File>) -> Option<Option<File>> {
    if theirs == original || theirs == ours {
        return Some(ours);
    } else if ours == original {
        return Some(theirs);
    }
    let (original, ours, theirs) = (original?, ours?, theirs?);
    let content = diffy::merge(original.text()?, ours.text()?, theirs.text()?)
        .ok()?
        .into();
    Some(Some(File {
        mode: if ours.mode == original.mode {
            theirs.mode
        } else {
            ours.mode
        },
        content,
    }))
}
