//! The `edit_file` tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// Replaces one piece of a file's text. Read the file first: `old` must match exactly, and only once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Relative to the top of the repository.
    path: String,
    /// The text to replace, with enough around it to be unique.
    old: String,
    /// What to put in its place.
    new: String,
}

impl Tool for tool::EditFile {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let path = context.workspace.resolve(&arguments.path).await?;
        let before = context.read_existing(&path).await?;
        let old = with_line_ends_of(&before, arguments.old);
        let new = with_line_ends_of(&before, arguments.new);
        if old.is_empty() {
            return refuse("`old` is empty; give the text to replace");
        } else if old == new {
            return refuse("`old` and `new` are the same, so nothing would change");
        }
        // Only text that the model could have read counts, or edits would be a way to guess at a secret.
        let is_visible = context.redactor.mask(&before).contains(&old);
        let start = match before.find(&old) {
            Some(start) if is_visible => start,
            _ => {
                return refuse(format!(
                    "`old` is not in {path}; read the file and copy the text exactly"
                ));
            }
        };
        if before.rfind(&old) != Some(start) {
            return refuse(format!(
                "`old` is in {path} more than once; add the lines around it"
            ));
        }
        let line = before[..start].matches('\n').count() + 1;
        let report = format!("Edited {path} at line {line}.");
        let after = before.replacen(&old, &new, 1);
        context.write(&path, Some(&before), after, report).await
    }
}

/// Models write `\n` whatever the file has.
fn with_line_ends_of(file: &str, text: String) -> String {
    let is_crlf =
        file.contains("\r\n") && file.matches("\r\n").count() == file.matches('\n').count();
    if is_crlf {
        text.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        text
    }
}
