//! The `search` tool.

use regex::RegexBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::Error;

const MAX_MATCHES: usize = 100;
/// How much of a long line is shown on each side of the start of its match.
const CONTEXT_BYTES: usize = 200;

/// Finds the lines that match a regular expression, as `path:line: text`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// A regular expression. Start it with `(?i)` to ignore letter case.
    pattern: String,
    /// A file or a folder. The whole repository unless given.
    path: Option<String>,
    /// Only files that match, such as `*.md`.
    glob: Option<String>,
}

impl Tool for tool::Search {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let pattern = RegexBuilder::new(&arguments.pattern)
            .size_limit(2 << 20)
            .build();
        let pattern = pattern
            .map_err(|error| Error::Refused(format!("the pattern is not valid: {error}")))?;
        let files = context
            .select(arguments.path.as_deref(), arguments.glob.as_deref())
            .await?;
        let mut found = Vec::new();
        let visit = |path: &_, content: &str| {
            // Masked first, or whether a pattern matches would give a secret away letter by letter.
            let content = context.redactor.mask(content);
            let matches = content.lines().zip(1..).filter_map(|(line, number)| {
                let at = pattern.find(line)?.start();
                let shown = line.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES))
                    ..line.floor_char_boundary(at + CONTEXT_BYTES);
                Some(format!("{path}:{number}: {}", &line[shown]))
            });
            found.extend(matches.take(MAX_MATCHES + 1));
            found.len() <= MAX_MATCHES
        };
        context.workspace.read_each(&files, visit).await?;
        if found.is_empty() {
            found.push("[no matches]".to_owned());
        } else if found.len() > MAX_MATCHES {
            found.truncate(MAX_MATCHES);
            found.push("[there are more matches; narrow the pattern, path or glob]".to_owned());
        }
        Ok(found.join("\n").into())
    }
}
