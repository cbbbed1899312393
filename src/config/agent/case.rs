//! `cases/<name>.toml`: requests that people write, to evaluate an agent with.

use std::path::Path;

use ratchetd_core::event::Recording;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::read::{
    BROKEN_LINK_HINT, Problems, SourceFile, Validator, file_stem, files_with_extension,
};

/// A request on which the agent is evaluated.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CaseFile {
    pub request: String,
    pub context: Option<String>,
    /// The commit to work on. The default is the head of the agent's base branch.
    pub commit: Option<String>,
    /// Cases that are near copies should share a thread. The default is the file's name.
    pub thread: Option<String>,
    /// Statements for the judge, in addition to the rubric's.
    #[serde(default)]
    pub criteria: Vec<String>,
    #[serde(default)]
    pub recorded: Vec<Recording>,
}

/// Reads the cases in an agent's folder, and returns each with its name.
pub(super) fn read_all(folder: &Path, problems: &mut Problems) -> Vec<(String, CaseFile)> {
    files_with_extension(&folder.join("cases"), "toml")
        .iter()
        .filter_map(|path| Some((file_stem(path), read(path, problems)?)))
        .collect()
}

fn read(path: &Path, problems: &mut Problems) -> Option<CaseFile> {
    let source = problems.record(SourceFile::read(path, BROKEN_LINK_HINT))?;
    let mut case: CaseFile = source.parse(problems)?;
    let mut validator = Validator::new(&source, problems);
    if case.request.trim().is_empty() {
        validator.reject("request", "is empty; say what the agent should do");
    }
    if let Some(commit) = &mut case.commit {
        *commit = commit.trim().to_lowercase();
        validator.require(
            is_full_commit_id(commit),
            "commit",
            "write a commit's whole ID, as `git rev-parse` prints it",
        );
    }
    Some(case)
}

/// Accepts a SHA-1 or a SHA-256 in hexadecimal.
fn is_full_commit_id(text: &str) -> bool {
    hex::decode(text).is_ok_and(|bytes| matches!(bytes.len(), 20 | 32))
}
