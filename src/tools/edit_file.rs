//! The `edit_file` tool.

use ratchetd_core::edit::{self, Edited, Mismatch, Replacement};
use ratchetd_core::text::{clip, join};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, MAX_FILE_BYTES, WorkspacePath, refuse};

const MAX_EDITS: usize = 100;
const MAX_SHOWN_LINE_BYTES: usize = 160;

/// Replaces text in a file. Read the file first, and copy `old` from it without the line numbers. Give `old` and `new`
/// for one edit, or `edits` for several.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Relative to the top of the repository.
    path: String,
    /// The text to replace, with enough around it to be unique.
    old: Option<String>,
    /// What to put in its place.
    new: Option<String>,
    /// Replace every occurrence of `old`.
    replace_all: Option<bool>,
    /// Each is made on the result of the one before. If one fails, none is made.
    edits: Option<Vec<Edit>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Edit {
    old: String,
    new: String,
    replace_all: Option<bool>,
}

impl Tool for tool::EditFile {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let path = context.resolve(&arguments.path).await?;
        let edits = arguments.into_edits()?;
        let before = context.read_existing(&path).await?;
        let mut text = before.clone();
        let mut places = Vec::new();
        for (number, edit) in (1..).zip(&edits) {
            let replacement = Replacement {
                old: &edit.old,
                new: &edit.new,
                is_for_all: edit.replace_all.unwrap_or(false),
            };
            // Only text that the model could have read counts, or edits would be a way to guess at a secret.
            let hidden = context.redactor.masked_ranges(&text);
            match edit::replace(&text, &hidden, &replacement, MAX_FILE_BYTES) {
                Ok(edited) => {
                    places.push(describe_place(&edited));
                    text = edited.text;
                }
                Err(mismatch) => {
                    let why = explain(mismatch, &path, &context.redactor.mask(&text), &edit.old);
                    return refuse(match edits.len() {
                        1 => why,
                        _ => format!("no edit was made, because of edit {number}: {why}"),
                    });
                }
            }
        }
        let report = format!("Edited {path} {}.", places.join("; "));
        context.write(&path, Some(&before), text, report).await
    }
}

impl Arguments {
    fn into_edits(self) -> Result<Vec<Edit>, Error> {
        let edits = self.edits.unwrap_or_default();
        let replace_all = self.replace_all;
        match (self.old, self.new, edits.len()) {
            (Some(old), Some(new), 0) => Ok(vec![Edit {
                old,
                new,
                replace_all,
            }]),
            (None, None, 1..=MAX_EDITS) if replace_all != Some(true) => Ok(edits),
            _ => refuse(format!(
                "give either `old` and `new`, or up to {MAX_EDITS} `edits`, each with its own `replace_all`"
            )),
        }
    }
}

fn describe_place(edited: &Edited) -> String {
    let line = edited.line;
    match edited.places {
        1 if edited.is_loose => format!("at line {line}, where the whitespace differed from `old`"),
        1 => format!("at line {line}"),
        places => format!("in {places} places, from line {line}"),
    }
}

/// `masked` is the file as the model may read it.
fn explain(mismatch: Mismatch, path: &WorkspacePath, masked: &str, old: &str) -> String {
    let problem = match mismatch {
        Mismatch::Empty => return "`old` is empty; give the text to replace".to_owned(),
        Mismatch::Unchanged => {
            return "`old` and `new` are the same, so nothing would change".to_owned();
        }
        Mismatch::Ambiguous => {
            return format!(
                "`old` is in {path} more than once; add the lines around it, or set `replace_all`"
            );
        }
        Mismatch::TooLarge => {
            return format!(
                "{path} would be larger than the limit of {} MiB",
                MAX_FILE_BYTES >> 20
            );
        }
        Mismatch::Missing => format!("`old` is not in {path}"),
        Mismatch::Indentation => format!("`old` is indented differently in {path}"),
    };
    let Some(nearest) = edit::nearest(masked, old) else {
        return format!("{problem}; read the file and copy the text exactly");
    };
    let numbered = (1..)
        .zip(masked.lines())
        .skip(nearest.start)
        .take(nearest.len());
    let lines =
        numbered.map(|(number, line)| format!("{number}\t{}", clip(line, MAX_SHOWN_LINE_BYTES)));
    format!("{problem}. The nearest match is:\n{}", join(lines, "\n"))
}
