//! Tells a marker that an answer talks about from one that the model used, by the text on each side of it.

use super::formats::pattern;

/// Where a marker stands, going by the text before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// It starts a line or a sentence, or touches the text before it, as real markup does.
    Apart,
    AfterColon,
    /// It follows a word and a space.
    InSentence,
    /// It follows an opening quote, a bullet or an indent.
    Quoted,
}

pub fn place(before: &str) -> Place {
    let words = before.trim_end_matches([' ', '\t']);
    let gap = &before[words.len()..];
    if words.trim_end().is_empty() {
        return Place::Apart;
    }
    if words.ends_with('\n') {
        let is_indented = gap.len() > 1 || gap == "\t";
        return if is_indented {
            Place::Quoted
        } else {
            Place::Apart
        };
    }
    if gap.is_empty() {
        return if ends_with_opening_quote(words) {
            Place::Quoted
        } else {
            Place::Apart
        };
    }
    if ends_with_bullet(words) || words.ends_with("e.g.") || words.ends_with('|') {
        Place::Quoted
    } else if words.ends_with(['.', '!', '?', '。']) {
        Place::Apart
    } else if words.ends_with(':') {
        Place::AfterColon
    } else {
        Place::InSentence
    }
}

fn ends_with_opening_quote(text: &str) -> bool {
    let unquoted = text.trim_end_matches(['"', '\'', '`', '*', '_']);
    let starts_word = unquoted.is_empty() || unquoted.ends_with([' ', '\n', '(', '=']);
    let is_fence = text.ends_with("```");
    text.ends_with(['(', '“', '‘', '「', '/'])
        || (unquoted.len() < text.len() && starts_word && !is_fence)
}

fn ends_with_bullet(text: &str) -> bool {
    let before_bullet = match text.strip_suffix(['.', ')']) {
        Some(number) => number.trim_end_matches(|c: char| c.is_ascii_digit()),
        None => text.trim_end_matches(['-', '*', '•', '>', '#']),
    };
    let indent = before_bullet.trim_end_matches(' ');
    let is_first_line = indent.is_empty() && !text.ends_with('.');
    before_bullet.len() < text.len() && (is_first_line || indent.ends_with('\n'))
}

/// Whether the text after a marker calls it a tag, or closes a quote around it.
pub fn is_named(after: &str) -> bool {
    pattern!(
        NOUN,
        r#"\A(?: (?:tag|token|block|marker|element|section|delimiter)s?(?-u:\b)|[`"'”](?:[\s.,;:)]|\z))"#
    );
    NOUN.is_match(after)
}

/// Whether the text after a marker carries on a sentence about it.
pub fn is_discussed(after: &str) -> bool {
    pattern!(
        SEQUEL,
        r"\A(?: (?:is|are|was|and|or|marks|means|opens|closes|starts|ends) |[,.;:)](?:\s|\z))"
    );
    is_named(after) || SEQUEL.is_match(after)
}

/// Whether the next word is in the middle of a sentence.
pub fn goes_on(after: &str) -> bool {
    after
        .strip_prefix(' ')
        .is_some_and(|next| next.starts_with(char::is_lowercase))
}

/// Whether a marker that needs no partner, such as `</think>` or a special token, is a word of a sentence.
pub fn is_mention(before: &str, after: &str) -> bool {
    const LEAD_INS: [&str; 16] = [
        "a", "an", "the", "and", "or", "is", "with", "at", "by", "to", "of", "for", "before",
        "after", "tag", "token",
    ];
    match place(before) {
        Place::Quoted => true,
        Place::Apart => is_discussed(after),
        Place::AfterColon => {
            is_discussed(after) || after.trim_start().is_empty() || after.starts_with('\n')
        }
        Place::InSentence => {
            let last_word = before.split_whitespace().next_back().unwrap_or_default();
            goes_on(after)
                || after.starts_with(['?', '!'])
                || is_discussed(after)
                || LEAD_INS.contains(&last_word)
        }
    }
}

/// Whether a marker has a space on each side, and more text on its line beyond both.
pub fn is_between_words(before: &str, after: &str) -> bool {
    let is_text = |c: char| !c.is_whitespace();
    before.ends_with(' ')
        && after.starts_with(' ')
        && before.trim_end_matches(' ').ends_with(is_text)
        && after.trim_start_matches(' ').starts_with(is_text)
}

/// Whether a sentence ends before a marker, or a new one starts after it.
pub fn is_between_sentences(before: &str, after: &str) -> bool {
    match place(before) {
        Place::Quoted => false,
        Place::Apart => !is_discussed(after),
        Place::AfterColon | Place::InSentence => {
            let last_word = before.split_whitespace().next_back().unwrap_or_default();
            let follows_article = ["a", "an", "the"].contains(&last_word.to_lowercase().as_str());
            !follows_article && after.trim_start().starts_with(char::is_uppercase)
        }
    }
}

pub fn ends_line(after: &str) -> bool {
    let next = after.trim_start_matches([' ', '\t', '\r']);
    next.starts_with('\n')
}

/// Whether a marker is the first thing in a list item.
pub fn starts_list_item(before: &str) -> bool {
    before.strip_suffix(' ').is_some_and(ends_with_bullet)
}

/// Whether an opening and a closing tag belong together, going by the text inside and after them. If they do not, the
/// opening tag was only a word in the reasoning that the closing tag ends.
pub fn is_pair(inside: &str, after: &str) -> bool {
    if is_discussed(inside) || inside.starts_with(['?', '!']) {
        // The sentence names both tags, as in "<think> and </think>".
        inside.ends_with(' ') && inside.split_whitespace().count() == 1
    } else if !inside.contains('\n') {
        !inside.starts_with(' ') || inside.ends_with(' ')
    } else if ends_line(inside) {
        // An example that is indented or quoted has its closing tag indented or quoted too.
        !inside.ends_with('\n')
    } else {
        !inside.starts_with(' ') && !inside.ends_with('\n') && !ends_line(after)
    }
}

/// Whether a backtick on the first line of `text` has no partner.
pub fn has_stray_backtick(text: &str) -> bool {
    pattern!(RUN, "`+");
    let line = text.lines().next().unwrap_or_default();
    RUN.find_iter(line).count() % 2 == 1
}

/// Returns the length of the JSON that starts `text`, up to the end of its last whole string.
pub fn json_len(text: &str) -> Option<usize> {
    pattern!(
        STRINGS,
        r#"\A(?:(?:[\s,:\[\]{{}}0-9.eE+-]|true|false|null)+"(?:[^"\\\n]|\\.)*")+"#
    );
    Some(STRINGS.find(text)?.end())
}
