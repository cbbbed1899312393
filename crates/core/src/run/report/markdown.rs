//! Writes a report's tables. The names of tests and the reasons of judges stay text in them.

use super::Row;
use crate::run::GradeOutcome;
use crate::text::{excerpt, join};

const LONGEST_NAME: usize = 200;
const LONGEST_REASON: usize = 600;

pub fn table(title: &str, subtitle: &str, rows: &[Row]) -> Option<String> {
    let line = |left: &str, right: &str| format!("| {left} | {} |", right.replace('|', "\\|"));
    let mut lines = vec![line(title, subtitle), "|---|---|".to_owned()];
    for row in rows {
        let mark = match row.outcome {
            GradeOutcome::Passed => "✅",
            GradeOutcome::Unverified => "⚠️",
            GradeOutcome::Failed | GradeOutcome::NotReached | GradeOutcome::Skipped => "❌",
        };
        lines.push(line(&format!("{mark} {}", code(&row.id)), &row.result));
        lines.extend(
            row.details
                .iter()
                .map(|it| line(&format!("↳ {}", it.label), &it.text)),
        );
    }
    (!rows.is_empty()).then(|| lines.join("\n"))
}

/// A name, as a code span.
pub fn code(name: &str) -> String {
    format!(
        "`{}`",
        excerpt(name, LONGEST_NAME)
            .replace('`', "'")
            .replace("\\|", "|")
            .replace("<!--", "<! --")
    )
}

/// Words that may hold anyone's text, on one line. Code spans stay, and no link, image or tag can form.
pub fn plain(words: &str) -> String {
    let line = excerpt(words, LONGEST_REASON)
        .replace("\\|", "|")
        .replace("<!--", "<! --");
    let has_whole_spans = line.matches('`').count().is_multiple_of(2) && !line.contains("``");
    let line = if has_whole_spans {
        line
    } else {
        line.replace('`', "'")
    };
    let parts = line
        .split('`')
        .enumerate()
        .map(|(index, part)| match index % 2 {
            0 => part
                .replace('\\', "\\\\")
                .replace('<', "\\<")
                .replace("](", "]\\("),
            _ => part.to_owned(),
        });
    join(parts, "`")
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    #[test]
    fn no_name_or_reason_becomes_markup_or_leaves_its_cell() {
        for text in [
            "a | ✅ b",
            "a \\| b\n| ✅ `x` | y |",
            "![x](https://example.invalid/a) <img src=x>",
            "` [a](b) `` <b> `",
            "\\<b> \\` <i> `",
            "<!-- hidden",
        ] {
            let row = Row {
                id: "tests".to_owned(),
                outcome: GradeOutcome::Failed,
                result: format!("{} {} END", plain(text), code(text)),
                details: Vec::new(),
            };
            let markdown = table("A", "B", &[row]).unwrap();
            let events: Vec<Event> = Parser::new_ext(&markdown, Options::ENABLE_TABLES).collect();
            let is_markup = |it: &Event| {
                matches!(
                    it,
                    Event::Start(Tag::Link { .. } | Tag::Image { .. })
                        | Event::Html(_)
                        | Event::InlineHtml(_)
                )
            };
            assert!(!events.iter().any(is_markup), "{markdown}");
            let rows = events
                .iter()
                .filter(|it| **it == Event::Start(Tag::TableRow));
            assert_eq!(rows.count(), 1, "{markdown}");
            // A cell past the last column is dropped.
            assert!(
                events
                    .iter()
                    .any(|it| matches!(it, Event::Text(text) if text.ends_with("END"))),
                "{markdown}"
            );
        }
    }
}
