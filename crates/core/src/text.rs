//! Small helpers for text that people read.

use std::borrow::Cow;

use regex::regex;

/// Returns at most `limit` bytes of `text`, with an ellipsis where it was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)]).into()
}

/// Returns the last `limit` bytes of `text`, with an ellipsis where it was cut.
pub fn tail(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let start = text.ceil_char_boundary(text.len() - limit);
    format!("…{}", &text[start..]).into()
}

/// Puts `text` on one line, and clips it to `limit` bytes.
pub fn excerpt(text: &str, limit: usize) -> String {
    let line = join(text.split_whitespace(), " ");
    clip(&line, limit).into_owned()
}

/// Writes a number and its noun, as in `1 attempt` or `2 attempts`.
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

/// Joins a program and its arguments into a line that a shell would read back as the same words.
pub fn shell_line(words: &[String]) -> String {
    let quote = |word: &String| {
        if regex!(r"^[\w./:=,@%+-]+$").is_match(word) {
            return word.clone();
        }
        format!("'{}'", word.replace('\'', r"'\''"))
    };
    join(words.iter().map(quote), " ")
}

/// Returns the name of a variant that has no fields, as JSON and the configuration write it.
pub fn name_of(variant: &impl serde::Serialize) -> String {
    serde_json::json!(variant)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

/// Removes a code fence that encloses all of `text`. Models often wrap JSON in one.
pub fn unfenced(text: &str) -> &str {
    let text = text.trim();
    let inner = text
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    let Some(inner) = inner else {
        return text;
    };
    let without_language = inner.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    without_language.trim()
}

/// Writes a Markdown list that is numbered from 1.
pub fn numbered(items: &[String]) -> String {
    let lines = (1..)
        .zip(items)
        .map(|(number, item)| format!("{number}. {item}"));
    join(lines, "\n")
}

/// Writes `text` as a code block, with a fence that is longer than any run of backticks in it.
pub fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let line_end = if text.ends_with('\n') { "" } else { "\n" };
    format!("{fence}{language}\n{text}{line_end}{fence}")
}

/// Names the valid choice nearest to `wrong`, and then all of them.
pub fn suggest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    let similarity = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), name);
    let nearest = valid
        .iter()
        .max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    match nearest {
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
    fn a_shell_line_quotes_only_the_words_that_need_it() {
        let words = ["grep", "-i", "back up", "it's", "", "*.md"].map(String::from);
        assert_eq!(shell_line(&words), r"grep -i 'back up' 'it'\''s' '' '*.md'");
    }

    #[test]
    fn only_a_fence_around_everything_is_removed() {
        assert_eq!(unfenced(" ```json\n{}\n```\n"), "{}");
        assert_eq!(unfenced("See:\n```\n{}\n```"), "See:\n```\n{}\n```");
    }
}
