//! Writes a report's rows as a Markdown table.

use super::Row;
use super::escape::code;
use crate::run::GradeOutcome;

/// Returns `None` if there are no rows.
pub fn table(title: &str, subtitle: &str, rows: &[Row]) -> Option<String> {
    if rows.is_empty() {
        return None;
    }
    let line = |left: &str, right: &str| format!("| {left} | {} |", right.replace('|', "\\|"));
    let mut lines = vec![line(title, subtitle), "|---|---|".to_owned()];
    for row in rows {
        let mark = match row.outcome {
            GradeOutcome::Passed => "✅",
            GradeOutcome::Unverified => "⚠️",
            GradeOutcome::Failed | GradeOutcome::NotReached | GradeOutcome::Skipped => "❌",
        };
        lines.push(line(&format!("{mark} {}", code(&row.id)), &row.result));
        for detail in &row.details {
            lines.push(line(&format!("↳ {}", detail.label), &detail.text));
        }
    }
    Some(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;
    use crate::run::report::escape::plain;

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
            let is_markup = |event: &Event| {
                matches!(
                    event,
                    Event::Start(Tag::Link { .. } | Tag::Image { .. })
                        | Event::Html(_)
                        | Event::InlineHtml(_)
                )
            };
            assert!(!events.iter().any(is_markup), "{markdown}");
            let rows = events
                .iter()
                .filter(|event| **event == Event::Start(Tag::TableRow));
            assert_eq!(rows.count(), 1, "{markdown}");
            // A cell past the last column is dropped.
            assert!(
                events
                    .iter()
                    .any(|event| matches!(event, Event::Text(text) if text.ends_with("END"))),
                "{markdown}"
            );
        }
    }
}
