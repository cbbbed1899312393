//! The `read_file` tool.

use std::num::NonZeroUsize;

use ratchetd_core::text::{clip, count};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, MAX_OUTPUT_BYTES, Output, Tool, image, tool};
use crate::workspace::{Error, MAX_FILE_BYTES, refuse};

/// Reads a text file or a range of its lines, or shows an image. Each line comes after its number and a tab, which are
/// not part of the file. A long file comes in parts, and the result says where to go on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Relative to the top of the repository.
    path: String,
    /// The first line to read, counted from 1.
    start_line: Option<NonZeroUsize>,
    /// The last line to read.
    end_line: Option<NonZeroUsize>,
}

impl Tool for tool::ReadFile {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let path = context.resolve(&arguments.path).await?;
        if context.workspace.size(&path) <= MAX_FILE_BYTES
            && let Some(file) = context.workspace.file(path.as_str()).await?
            && file.text().is_none()
            && let Some(media_type) = image::media_type(&file.content)
        {
            return image::show(&path, media_type, &file.content, context);
        }
        let content = context.read_existing(&path).await?;
        // Masked before it is cut, or half a secret would get through.
        let content = context.redactor.mask(&content);
        let lines: Vec<&str> = content.split_inclusive('\n').collect();
        let first = arguments.start_line.map_or(1, NonZeroUsize::get);
        let last = arguments
            .end_line
            .map_or(usize::MAX, NonZeroUsize::get)
            .min(lines.len());
        if lines.is_empty() {
            return Ok(format!("[{path} is empty]").into());
        }
        if first > last {
            return refuse(format!(
                "that range is empty; {path} has {}",
                count(lines.len(), "line")
            ));
        }

        let mut text = format!("{first}\t{}", clip(lines[first - 1], MAX_OUTPUT_BYTES));
        let mut shown = first;
        for line in &lines[first..last] {
            let line = format!("{}\t{line}", shown + 1);
            if text.len() + line.len() > MAX_OUTPUT_BYTES {
                break;
            }
            text.push_str(&line);
            shown += 1;
        }
        if lines[first - 1].len() > MAX_OUTPUT_BYTES {
            text += &format!("\n[line {first} is too long to show whole]");
        }
        if first > 1 || shown < lines.len() {
            let more = if shown < last {
                format!("; go on with start_line {}", shown + 1)
            } else {
                String::new()
            };
            text += &format!("\n[lines {first} to {shown} of {}{more}]", lines.len());
        }
        Ok(text.into())
    }
}
