//! The `write_file` tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// Creates a text file, with any folders that it needs, or replaces the whole of one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Relative to the top of the repository.
    path: String,
    /// The file's whole content.
    content: String,
}

impl Tool for tool::WriteFile {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let path = context.resolve(&arguments.path).await?;
        if let Some(why) = context.workspace.obstacle(path.as_str()) {
            return refuse(why);
        }
        let before = context.workspace.read(&path).await?;
        let report = format!("Wrote {} bytes to {path}.", arguments.content.len());
        context
            .write(&path, before.as_deref(), arguments.content, report)
            .await
    }
}
