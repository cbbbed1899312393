//! Keeps the names of tests and the reasons of judges as text in a report's Markdown.

use crate::text::{excerpt, join};

const MAX_NAME_LENGTH: usize = 200;
const MAX_REASON_LENGTH: usize = 600;

/// Writes a name as a code span.
pub fn code(name: &str) -> String {
    format!("`{}`", one_line(name, MAX_NAME_LENGTH).replace('`', "'"))
}

/// Writes anyone's text on one line. Its code spans stay, and no link, image or tag can form.
pub fn plain(text: &str) -> String {
    let mut line = one_line(text, MAX_REASON_LENGTH);
    let has_whole_spans = line.matches('`').count().is_multiple_of(2) && !line.contains("``");
    if !has_whole_spans {
        line = line.replace('`', "'");
    }
    let parts = line.split('`').enumerate().map(|(index, part)| {
        let is_code = index % 2 == 1;
        if is_code {
            return part.to_owned();
        }
        part.replace('\\', "\\\\")
            .replace('<', "\\<")
            .replace("](", "]\\(")
    });
    join(parts, "`")
}

/// A table escapes each `|` itself, and a backslash before one would undo that.
fn one_line(text: &str, max_length: usize) -> String {
    excerpt(text, max_length)
        .replace("\\|", "|")
        .replace("<!--", "<! --")
}
