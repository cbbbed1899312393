//! Reads the files in which a repository tells agents how to work in it.
//!
//! They come from the base branch, and never from a pull request's head, whose author could otherwise instruct the agent.

use std::collections::BTreeMap;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Harness;
use ratchetd_core::run::{Changes, ConventionFiles, Fact, Run};
use ratchetd_core::text::clip;

use super::inconsistent_journal;
use crate::agent::COPILOT_FILE;
use crate::runtime::worker::Worker;
use crate::workspace::{Error, Workspace, WorkspacePath};

/// A folder's conventions are in the first of these that it has.
const FILE_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// The files that are given together share this many bytes.
const MAX_BYTES: usize = 32_000;
const MAX_FOLDERS: usize = 1_000;

/// What a run finds at its start.
#[derive(Default)]
pub(super) struct Found {
    /// The conventions of the whole repository, as the model is told them.
    pub note: Option<String>,
    pub in_folders: Option<ConventionFiles>,
}

impl Worker {
    pub(super) async fn find_conventions(
        &self,
        run: &Run,
        harness: &Harness,
    ) -> Result<Found, Fault> {
        let config = &harness.workspace_config;
        let Some(commit) = self.base_commit(run, config).await? else {
            return Ok(Found::default());
        };
        let unchanged = Changes::new();
        let mut base = Workspace::empty(config, &unchanged);
        base.bases
            .extend(self.open_visible_files(run, config, &commit).await?);
        let paths = files_in_folders(&base);
        let mut top_file = FILE_NAMES.into_iter().find(|name| base.is_file(name));
        if top_file.is_none() {
            // An agent's `paths` may hide the folder that this file is in.
            base.bases = Vec::from_iter(self.open_files(run, config, &commit, &[]).await?);
            top_file = base.is_file(COPILOT_FILE).then_some(COPILOT_FILE);
        }
        let mut note = None;
        if let Some(path) = top_file {
            let text = self
                .read_convention_file(&base, path, room(run, harness))
                .await?;
            note = Some(format!(
                "The repository's {path}, from its base branch:\n{text}"
            ));
        }
        let in_folders = (!paths.is_empty()).then_some(ConventionFiles { commit, paths });
        Ok(Found { note, in_folders })
    }

    /// Gives the model the conventions of the folders in which its tools have just begun to work.
    pub(super) async fn tell_conventions(
        &self,
        run: &Run,
        harness: &Harness,
    ) -> Result<Fact, Fault> {
        let config = &harness.workspace_config;
        let conventions = &run.context.conventions;
        let files = conventions
            .in_folders
            .as_ref()
            .ok_or_else(inconsistent_journal)?;
        let unchanged = Changes::new();
        let mut base = Workspace::empty(config, &unchanged);
        base.bases
            .extend(self.open_visible_files(run, config, &files.commit).await?);
        let share = room(run, harness) / conventions.due.len().max(1);
        let mut notes = Vec::new();
        for path in &conventions.due {
            let text = self.read_convention_file(&base, path, share).await?;
            notes.push(format!(
                "The repository's {path}, from its base branch, applies in that folder:\n{text}"
            ));
        }
        Ok(Fact::Told {
            text: notes.join("\n\n"),
            restored: None,
            conventions: conventions.due.iter().cloned().collect(),
        })
    }

    async fn read_convention_file(
        &self,
        base: &Workspace<'_>,
        path: &str,
        max_bytes: usize,
    ) -> Result<String, Fault> {
        let read = async { base.read(&base.resolve(path).await?).await };
        match read.await {
            Ok(Some(text)) => Ok(clip(&self.redactor.mask(&text), max_bytes).into_owned()),
            Ok(None) => Ok("[it links to a file that is not there]".to_owned()),
            Err(Error::Refused(why)) => Ok(format!("[it cannot be read: {why}]")),
            Err(Error::Fault(fault)) => Err(fault),
        }
    }
}

/// Lists the file of conventions of each folder below the top that has one.
fn files_in_folders(base: &Workspace<'_>) -> Vec<String> {
    let files = base.files(&WorkspacePath::default());
    let mut by_folder = BTreeMap::new();
    for wanted in FILE_NAMES {
        for file in &files {
            if let Some((folder, name)) = file.as_str().rsplit_once('/')
                && name == wanted
            {
                by_folder.entry(folder).or_insert_with(|| file.to_string());
            }
        }
    }
    by_folder.into_values().take(MAX_FOLDERS).collect()
}

fn room(run: &Run, harness: &Harness) -> usize {
    match run.context_limit(harness) {
        Some(tokens) => MAX_BYTES.min(tokens / 2),
        None => MAX_BYTES,
    }
}
