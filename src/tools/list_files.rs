//! The `list_files` tool.

use std::collections::BTreeMap;

use ratchetd_core::text::{clip, count, join};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, MAX_OUTPUT_BYTES, Output, Tool, tool};
use crate::workspace::{Error, WorkspacePath};

const MAX_LINES: usize = 500;

/// Lists the files under a folder, at any depth. Where there are many, it lists folders with their sizes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// A folder. The top of the repository unless given.
    path: Option<String>,
    /// Only files that match, such as `*.md`.
    glob: Option<String>,
}

impl Tool for tool::ListFiles {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let files = context
            .select(arguments.path.as_deref(), arguments.glob.as_deref())
            .await?;
        let text = match files.len() {
            0 => "[no files]".to_owned(),
            1..=MAX_LINES => join(&files, "\n"),
            _ => overview(&files),
        };
        Ok(clip(&context.redactor.mask(&text), MAX_OUTPUT_BYTES)
            .into_owned()
            .into())
    }
}

/// Lists one level of the deepest folder that holds all of `files`, which must be sorted.
fn overview(files: &[WorkspacePath]) -> String {
    let first = files[0].as_str();
    let last = files[files.len() - 1].as_str();
    let prefix_length = first
        .match_indices('/')
        .map(|(at, _)| at + 1)
        .rfind(|end| last.starts_with(&first[..*end]))
        .unwrap_or(0);
    let mut entries: BTreeMap<&str, usize> = BTreeMap::new();
    for file in files.iter().map(WorkspacePath::as_str) {
        let entry = match file[prefix_length..].find('/') {
            Some(slash) => &file[..=prefix_length + slash],
            None => file,
        };
        *entries.entry(entry).or_default() += 1;
    }
    let lines = entries.iter().take(MAX_LINES).map(|(name, size)| {
        if name.ends_with('/') {
            format!("{name} ({})", count(*size, "file"))
        } else {
            (*name).to_owned()
        }
    });
    format!(
        "{}\n[{} files in all, too many to list; narrow it with path or glob]",
        join(lines, "\n"),
        files.len()
    )
}
