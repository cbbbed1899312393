//! The cases that people write.

use std::path::Path;

use ratchetd_core::event::Recording;
use schemars::JsonSchema;
use serde::Deserialize;

use super::folder::{file_name, visible_entries};
use super::{Problems, Source};

/// `cases/<name>.toml`
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CaseFile {
    pub request: String,
    pub context: Option<String>,
    /// The head of the agent's base branch unless set.
    pub commit: Option<String>,
    /// Cases that are near copies should share one. The file's name unless set.
    pub thread: Option<String>,
    /// For the judge, beside the rubric's.
    #[serde(default)]
    pub criteria: Vec<String>,
    #[serde(default)]
    pub recorded: Vec<Recording>,
}

pub(super) fn read_all(folder: &Path, problems: &mut Problems) -> Vec<(String, CaseFile)> {
    let mut read = |path: &Path| {
        let source = problems.note(Source::read(path, "mend the link"))?;
        let mut case: CaseFile = source.parse(problems)?;
        case.commit = case.commit.map(|commit| commit.trim().to_lowercase());
        if case.request.trim().is_empty() {
            problems.push(source.problem("request", "is empty; say what the agent should do"));
        }
        if case
            .commit
            .iter()
            .any(|commit| !hex::decode(commit).is_ok_and(|id| matches!(id.len(), 20 | 32)))
        {
            problems.push(source.problem(
                "commit",
                "write a commit's whole ID, as `git rev-parse` prints it",
            ));
        }
        Some((file_name(&path.with_extension("")), case))
    };
    let mut files = visible_entries(&folder.join("cases"));
    files.retain(|path| {
        path.extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("toml"))
    });
    files.iter().filter_map(|path| read(path)).collect()
}
