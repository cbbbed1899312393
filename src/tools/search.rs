//! The `search` tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::matches::{Listing, MAX_MATCHES, Matcher};
use super::{Context, MAX_OUTPUT_BYTES, Output, Tool, tool};
use crate::workspace::{Error, WorkspacePath};

/// Finds the lines that match a regular expression, as `path:line: text`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// A regular expression.
    pattern: String,
    /// A file or a folder. The whole repository unless given.
    path: Option<String>,
    /// Only files that match, such as `*.md`.
    glob: Option<String>,
    /// How many lines to show before and after each match.
    context: Option<usize>,
    ignore_case: Option<bool>,
    /// List only the paths of the files that have a match.
    files_only: Option<bool>,
}

impl Tool for tool::Search {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let matcher = Matcher::new(
            &arguments.pattern,
            arguments.ignore_case.unwrap_or(false),
            arguments.context.unwrap_or(0),
        )?;
        let files = context
            .select(arguments.path.as_deref(), arguments.glob.as_deref())
            .await?;
        let mut listing = Listing::new(MAX_OUTPUT_BYTES);
        let visit = |path: &WorkspacePath, content: &str| {
            // Masked first, or whether a pattern matches would give a secret away letter by letter.
            let content = context.redactor.mask(content);
            if arguments.files_only != Some(true) {
                for line in matcher.find(&content, MAX_MATCHES + 1) {
                    listing.add_line(&format!("{path}:{}", line.number), &line);
                }
            } else if !matcher.find(&content, 1).is_empty() {
                listing.add(path.as_str(), true);
            }
            !listing.is_full
        };
        context.workspace.read_each(&files, visit).await?;
        Ok(listing.finish("narrow the pattern, path or glob").into())
    }
}
