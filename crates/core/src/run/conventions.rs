//! Which of a repository's files of conventions the model has read, and which it should read next.

use std::collections::BTreeSet;

use super::ConventionFiles;

#[derive(Clone, Debug, Default)]
pub struct Conventions {
    /// The files in the repository's folders. This is `None` if there are none.
    pub in_folders: Option<ConventionFiles>,
    /// The files of the folders in which tools have worked, which the model has not been given yet.
    pub due: BTreeSet<String>,
    /// The files that the current conversation holds.
    given: BTreeSet<String>,
}

impl Conventions {
    /// Lists the files that apply to any of `paths`, and that the model has not been given.
    pub fn new_for(&self, paths: &[&str]) -> Vec<String> {
        let applies = |file: &&String| {
            let (folder, _) = file.rsplit_once('/').unwrap_or_default();
            let mut rests = paths.iter().filter_map(|path| path.strip_prefix(folder));
            rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let files = self.in_folders.iter().flat_map(|found| &found.paths);
        let unread = files.filter(|file| !self.given.contains(*file));
        unread.filter(applies).cloned().collect()
    }

    pub(super) fn note_given(&mut self, files: &[String]) {
        self.given.extend(files.iter().cloned());
        self.due.retain(|file| !self.given.contains(file));
    }

    /// A new conversation holds none of the files, so each is given again when a tool next works in its folder.
    pub(super) fn forget_given(&mut self) {
        self.given.clear();
    }
}
