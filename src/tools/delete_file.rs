//! The `delete_file` tool.

use ratchetd_core::text::count;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::Error;

/// Deletes a file, or a folder with all that is in it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Relative to the top of the repository.
    path: String,
}

impl Tool for tool::DeleteFile {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let path = context.resolve_entry(&arguments.path).await?;
        let files = context.files_to_remove(&path)?;
        Ok(Output {
            changes: files.iter().map(|file| (file.to_string(), None)).collect(),
            ..format!("Deleted {path} ({}).", count(files.len(), "file")).into()
        })
    }
}
