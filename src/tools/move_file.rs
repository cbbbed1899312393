//! The `move_file` tool.

use ratchetd_core::run::Changes;
use ratchetd_core::text::count;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, IN_LFS, MAX_FILE_BYTES, Writer, refuse};

/// Moves or renames a file or a folder.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Relative to the top of the repository.
    path: String,
    /// Its whole new path, at which nothing may be yet.
    to: String,
}

impl Tool for tool::MoveFile {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let workspace = &context.workspace;
        let from = context.resolve_entry(&arguments.path).await?;
        let to = context.resolve_entry(&arguments.to).await?;
        let files = context.files_to_remove(&from)?;
        if arguments.to.ends_with('/') && workspace.is_file(from.as_str()) {
            return refuse("`to` names a folder; give the file's whole new path");
        }
        if workspace.is_file(to.as_str()) || workspace.is_folder(&to) {
            return refuse(format!(
                "{to} is already there; give the whole new path, or delete that first"
            ));
        }
        if let Some(why) = workspace.obstacle(to.as_str()) {
            return refuse(why);
        }
        let bytes: usize = files.iter().map(|file| workspace.size(file)).sum();
        if bytes > MAX_FILE_BYTES {
            return refuse(format!(
                "{from} is larger than the limit of {} MiB",
                MAX_FILE_BYTES >> 20
            ));
        }
        let mut moved = Changes::new();
        for (path, file) in workspace
            .files_at(files.iter().map(|file| file.as_str()))
            .await?
        {
            let new_path = format!("{to}{}", &path[from.as_str().len()..]);
            workspace.may_change(&new_path)?;
            moved.insert(new_path, Some(file));
            moved.insert(path, None);
        }
        let normalized = workspace.normalize(moved, Writer::Command).await?;
        if let Some(path) = normalized.in_lfs.first() {
            return refuse(format!("{path} {IN_LFS}"));
        }
        Ok(Output {
            changes: normalized.changes,
            ..format!("Moved {from} to {to} ({}).", count(files.len(), "file")).into()
        })
    }
}
