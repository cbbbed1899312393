//! What the tools that read and write files share.

use std::sync::PoisonError;

use ratchetd_core::harness::ToolName;
use ratchetd_core::run::{Changes, File, Mode};

use super::{Context, Output};
use crate::workspace::{Error, IN_LFS, MAX_FILE_BYTES, WorkspacePath, Writer, refuse};

/// One call may delete or move this many files.
const MAX_FILES_REMOVED: usize = 1_000;

impl Context<'_> {
    /// Resolves a path that the model gave, which may be an absolute one inside the workspace.
    pub(super) async fn resolve(&self, path: &str) -> Result<WorkspacePath, Error> {
        let path = self.workspace.resolve(self.shell.relative(path)).await?;
        let mut visited = self.visited.lock().unwrap_or_else(PoisonError::into_inner);
        visited.push(path.to_string());
        Ok(path)
    }

    /// Does as [`Self::resolve`], but a path that ends in a link names the link itself.
    pub(super) async fn resolve_entry(&self, path: &str) -> Result<WorkspacePath, Error> {
        let path = self
            .workspace
            .resolve_entry(self.shell.relative(path))
            .await?;
        if path.as_str().is_empty() {
            return refuse("name a file or a folder inside the repository");
        }
        Ok(path)
    }

    /// Lists the files of conventions that the model should now be given, after a call that made `changes`.
    pub(super) fn new_conventions(&self, changes: &Changes) -> Vec<String> {
        let visited = self.visited.lock().unwrap_or_else(PoisonError::into_inner);
        let paths = Vec::from_iter(visited.iter().chain(changes.keys()).map(String::as_str));
        self.run.context.conventions.new_for(&paths)
    }

    /// Lists the files at or under `path`, if the agent may remove every one of them.
    pub(super) fn files_to_remove(
        &self,
        path: &WorkspacePath,
    ) -> Result<Vec<WorkspacePath>, Error> {
        let files = self.workspace.files(path);
        if files.is_empty() {
            return refuse(format!("there is no file or folder {path}"));
        }
        if files.len() > MAX_FILES_REMOVED {
            return refuse(format!(
                "{path} holds more than the limit of {MAX_FILES_REMOVED} files"
            ));
        }
        for file in &files {
            self.workspace.may_change(file.as_str())?;
        }
        Ok(files)
    }

    pub(super) async fn read_existing(&self, path: &WorkspacePath) -> Result<String, Error> {
        self.workspace
            .read(path)
            .await?
            .ok_or_else(|| Error::Refused(format!("there is no file {path}")))
    }

    /// Lists the files at or under `path` whose paths match `glob`.
    pub(super) async fn select(
        &self,
        path: Option<&str>,
        glob: Option<&str>,
    ) -> Result<Vec<WorkspacePath>, Error> {
        let path = self.resolve(path.unwrap_or_default()).await?;
        let mut files = self.workspace.files(&path);
        if files.is_empty() && !path.as_str().is_empty() {
            return refuse(format!("there is no file or folder {path}"));
        }
        if let Some(glob) = glob.filter(|glob| !glob.is_empty()) {
            let invalid = |error| Error::Refused(format!("the glob is not valid: {error}"));
            let anywhere = globset::Glob::new(&format!("**/{}", glob.trim_start_matches("./")))
                .map_err(invalid)?;
            let glob = globset::GlobSet::builder()
                .add(anywhere)
                .build()
                .map_err(invalid)?;
            files.retain(|file| glob.is_match(file.as_str()));
        }
        Ok(files)
    }

    /// Makes the output of a write that leaves `content` at `path`, with `text` as its report.
    pub(super) async fn write(
        &self,
        path: &WorkspacePath,
        before: Option<&str>,
        content: String,
        text: String,
    ) -> Result<Output, Error> {
        self.workspace.may_change(path.as_str())?;
        if path.as_str() == "STATE.md"
            && before.is_none()
            && self.harness.has_tool(ToolName::UpdateState)
        {
            return refuse("STATE.md is not part of the repository; write it with update_state");
        }
        if content.len() > MAX_FILE_BYTES {
            return refuse(format!(
                "{path} would be larger than the limit of {} MiB",
                MAX_FILE_BYTES >> 20
            ));
        }
        if content.contains('\0') {
            return refuse("a text file cannot hold a NUL character");
        }
        let mode = self.workspace.mode(path.as_str()).unwrap_or(Mode::Regular);
        let file = File {
            mode,
            content: content.into(),
        };
        let written = Changes::from([(path.to_string(), Some(file))]);
        let conformed = self.workspace.normalize(written, Writer::Model).await?;
        if !conformed.in_lfs.is_empty() {
            return refuse(format!("{path} {IN_LFS}"));
        }
        Ok(Output {
            changes: conformed.changes,
            ..text.into()
        })
    }
}
