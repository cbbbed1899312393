//! Small helpers for text that people read.

use std::borrow::Cow;

/// At most `limit` bytes of `text`, with an ellipsis where it was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)]).into()
}

/// The last `limit` bytes of `text`, with an ellipsis where it was cut.
pub fn tail(text: &str, limit: usize) -> Cow<'_, str> {
    match text.len().checked_sub(limit) {
        Some(excess @ 1..) => format!("…{}", &text[text.ceil_char_boundary(excess)..]).into(),
        _ => text.into(),
    }
}

/// `text` on one line, clipped.
pub fn excerpt(text: &str, limit: usize) -> String {
    clip(
        &text.split_whitespace().collect::<Vec<_>>().join(" "),
        limit,
    )
    .into_owned()
}

/// `1 attempt`, `2 attempts`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}

/// A plain variant's name, as JSON and the configuration write it.
pub fn name_of(variant: &impl serde::Serialize) -> String {
    serde_json::json!(variant)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

/// The content of the code fence that makes up all of `text`, or else `text`. Models wrap JSON this way.
pub fn unfenced(text: &str) -> &str {
    let text = text.trim();
    let inner = text
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    inner.map_or(text, |inner| {
        inner
            .trim_start_matches(|c: char| c.is_ascii_alphabetic())
            .trim()
    })
}

/// A Markdown list, from 1.
pub fn numbered(items: &[String]) -> String {
    join(
        (1..)
            .zip(items)
            .map(|(number, item)| format!("{number}. {item}")),
        "\n",
    )
}

/// `text` as a code block, whatever backticks it holds.
pub fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!(
        "{fence}{language}\n{text}{}{fence}",
        if text.ends_with('\n') { "" } else { "\n" }
    )
}

/// Names the valid choice nearest to `wrong`, and then all of them.
pub fn suggest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), name);
    match valid
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    {
        Some(only) if valid.len() == 1 => format!("the only choice is `{only}`"),
        Some(nearest) => format!(
            "the nearest is `{nearest}` (the choices are {})",
            valid.join(", ")
        ),
        None => "none is defined".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_keeps_characters_whole() {
        assert_eq!(clip("naïve", 3), "na…");
        assert_eq!(clip("naïve", 6), "naïve");
    }

    #[test]
    fn only_a_fence_around_everything_is_removed() {
        assert_eq!(unfenced(" ```json\n{}\n```\n"), "{}");
        assert_eq!(unfenced("See:\n```\n{}\n```"), "See:\n```\n{}\n```");
    }
}
