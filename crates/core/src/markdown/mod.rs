//! Prepares a model's Markdown for posting: nothing loads, nobody is notified, and each part of a long text stands
//! alone.

mod code;
mod inert;
mod mentions;
mod split;
mod tree;
mod visible;

pub use code::{code_and_html, covers};
pub use inert::{inert, without_addresses, without_embeds};
pub use mentions::without_mentions;
use split::split;
pub use split::{closed_markdown, sections};
pub use tree::{Element, Node, tree};
pub use visible::{visible_text, without_comments, without_invisible_characters};

/// This character is invisible, and is enough to stop `@name` from being a mention.
const ZERO_WIDTH_SPACE: char = '\u{200b}';
/// A longer line is not taken for a fence, so that reopening one always fits in a part.
const MAX_FENCE_LINE_BYTES: usize = 200;

/// Splits `markdown` into parts of about `limit` bytes at most, each of them [`inert()`].
pub fn postable(markdown: &str, limit: usize) -> Vec<String> {
    // Prose that parsers read differently makes the code after it doubtful. In a message of its own, a patch stays whole.
    if let Some(patch) = code::last_patch(markdown)
        && patch.start > 0
        && !inert(markdown).contains(&markdown[patch.clone()])
    {
        let (before, rest) = markdown.split_at(patch.start);
        let mut parts = inert_parts(before.trim_end(), limit);
        parts.extend(inert_parts(rest, limit));
        return parts;
    }
    inert_parts(markdown, limit)
}

fn inert_parts(markdown: &str, limit: usize) -> Vec<String> {
    let mut parts = Vec::new();
    for part in split(&inert(markdown), limit) {
        // Splitting can turn code into prose, so each part is looked at again. That can make it too long.
        let safe = inert(&part);
        if safe.len() > limit.max(part.len()) {
            parts.extend(inert_parts(&safe, limit));
        } else {
            parts.push(safe);
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn harmless_markdown_is_posted_as_it_is() {
        let markdown = "> quote\n\n| a | b |\n|---|---|\n| 1 < 2 | ann@example.com |\n\n\
            pkg (https://example.com/@scope/pkg) `@param`\n\n```py\n@cache\ndef f(): return a < b & c\n<!DOCTYPE html>\n```";
        assert_eq!(postable(markdown, 1000), [markdown]);
    }
}
