//! Carries an attempt's changes onto a branch that has moved. The result is a new attempt, to be graded again.

use ratchetd_core::fault::Fault;
use ratchetd_core::merge;
use ratchetd_core::run::{Changes, Fact, File, Withheld};

use super::Publisher;

impl Publisher<'_> {
    pub(super) async fn rebase(&self, commit: String) -> Result<Fact, Fault> {
        let moved = self
            .base
            .on(self.repositories.open_whole(&self.remote, &commit).await?);
        let mut changes = Changes::new();
        for (path, ours) in &self.attempt.changes {
            // The branch may now have a folder at this path, or a file at one of its parents.
            let is_blocked = ours.is_some()
                && moved.obstacle(path).is_some()
                && self.base.obstacle(path).is_none();
            let original = self.base.file(path).await?;
            let theirs = moved.file(path).await?;
            match merge_file(original, ours.clone(), theirs) {
                Ok(merged) if !is_blocked => changes.insert(path.clone(), merged),
                Ok(_) | Err(Conflict) => {
                    return Ok(Fact::Withheld(Withheld::Conflict { path: path.clone() }));
                }
            };
        }
        // The move may be a merge of the base, whose commits are no part of our change.
        let branch_point = match &self.target.pull {
            Some(pull) if pull.is_ours() => {
                Some(self.remote.branch_point(&pull.base, &commit).await?)
            }
            Some(_) | None => None,
        };
        Ok(Fact::Rebased {
            branch_point,
            diff: moved.with(&changes).diff().await?,
            commit,
            changes,
        })
    }
}

struct Conflict;

/// Merges two versions of a file. `None` stands for a file that does not exist.
fn merge_file(
    original: Option<File>,
    ours: Option<File>,
    theirs: Option<File>,
) -> Result<Option<File>, Conflict> {
    if theirs == original || theirs == ours {
        return Ok(ours);
    }
    if ours == original {
        return Ok(theirs);
    }
    let (Some(original), Some(ours), Some(theirs)) = (original, ours, theirs) else {
        return Err(Conflict);
    };
    let content = merge::three_way(
        original.text().ok_or(Conflict)?,
        ours.text().ok_or(Conflict)?,
        theirs.text().ok_or(Conflict)?,
    );
    let content = content.ok_or(Conflict)?.into();
    let mode = if ours.mode == original.mode {
        theirs.mode
    } else {
        ours.mode
    };
    Ok(Some(File { mode, content }))
}
