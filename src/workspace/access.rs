//! Decides which paths an agent may change, and where a file can be put.

use super::base::is_in_view;
use super::path::parent_folders;
use super::{Error, Workspace, refuse};

impl Workspace<'_> {
    /// Refuses a path that this agent may not change.
    pub fn may_change(&self, path: &str) -> Result<(), Error> {
        if self.is_protected(path) {
            refuse(format!("{path} is protected"))
        } else if self.is_in_read_only_repository(path) {
            refuse(format!("{path} is in a repository that you may only read"))
        } else if self.is_outside_view(path) {
            refuse(format!("{path} is outside the folders that you work in"))
        } else if self.is_in_submodule(path) {
            refuse(format!("{path} is in a submodule"))
        } else {
            Ok(())
        }
    }

    /// Explains why no file can be put at `path`, if a file or a folder is in the way.
    pub fn obstacle(&self, path: &str) -> Option<String> {
        if let Some(file) = parent_folders(path).find(|folder| self.is_file(folder)) {
            return Some(format!("{file} is not a folder"));
        }
        self.has_folder(path)
            .then(|| format!("{path}/ is a folder, not a file"))
    }

    fn is_protected(&self, path: &str) -> bool {
        let protected = &self.rules.publish.protected;
        // Putting a link or a file where a protected folder's parent is would change that folder too.
        let is_parent_of_protected = protected.written.iter().any(|glob| {
            glob.strip_prefix(path)
                .is_some_and(|rest| rest.starts_with('/'))
        });
        protected.matches(path) || is_parent_of_protected
    }

    fn is_in_read_only_repository(&self, path: &str) -> bool {
        let mut others = self.bases.iter().skip(1);
        others.any(|base| !base.is_submodule && path.starts_with(&base.prefix))
    }

    /// Whether `path` is outside the agent's `paths`, or is a folder that holds files which are.
    fn is_outside_view(&self, path: &str) -> bool {
        let holds_hidden_files = self
            .base()
            .is_some_and(|base| base.tree.partly_hidden.contains(path));
        !is_in_view(&self.rules.paths, path) || holds_hidden_files
    }

    fn is_in_submodule(&self, path: &str) -> bool {
        let is_submodule = |path| self.node(path).is_some_and(|(_, node)| node.mode.is_none());
        parent_folders(path).chain([path]).any(is_submodule)
    }
}
