//! Removes from somebody's Markdown what a person who reads it does not see. Hidden text is how a stranger speaks to a
//! model behind the back of the person who asked.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Parser, Tag};
use regex::{Captures, regex};

use super::code_and_html;

/// Removes HTML comments and attributes, links' titles, unused link definitions, and invisible characters. Code is
/// shown as it is written, so nothing but those characters is removed there.
pub fn visible_text(markdown: &str) -> String {
    apply(markdown, find_edits(markdown))
}

/// Removes only HTML comments and invisible characters. This is for the asker's own words, in which a link or an image
/// may be the very text that they want written.
pub fn without_comments(markdown: &str) -> String {
    let (_, html) = code_and_html(markdown);
    let edit = |range: Range<usize>| (range.clone(), strip_comments(&markdown[range]));
    apply(markdown, html.into_iter().map(edit).collect())
}

fn apply(markdown: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let mut text = String::new();
    let mut copied_to = 0;
    for (range, replacement) in edits {
        if range.start >= copied_to {
            text += &markdown[copied_to..range.start];
            text += &replacement;
            copied_to = range.end;
        }
    }
    text += &markdown[copied_to..];
    // This comes last, because removing a character can change how Markdown is parsed.
    without_invisible_characters(&text).trim().to_owned()
}

/// Unicode's tags and variation selectors can spell out a whole text unseen. The joiners stay, because scripts and
/// emoji need them.
pub fn without_invisible_characters(text: &str) -> String {
    let invisible = regex!(
        r"[\x{ad}\x{200b}\x{202a}-\x{202e}\x{2060}-\x{2069}\x{feff}\x{fe00}-\x{fe0d}\x{e0000}-\x{e01ef}]"
    );
    invisible.replace_all(text, "").into_owned()
}

/// Returns each range that holds something hidden, with what a reader sees there.
fn find_edits(markdown: &str) -> Vec<(Range<usize>, String)> {
    let mut edits = Vec::new();
    // Whatever no event covers, such as a link's definition, is not rendered.
    let mut rendered_to = 0;
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        let is_container = matches!(
            event,
            Event::Start(Tag::BlockQuote(_) | Tag::List(_) | Tag::Item)
        );
        if is_container || matches!(event, Event::End(_)) {
            continue;
        }
        if range.start > rendered_to {
            edits.extend(hide_definitions(markdown, rendered_to..range.start));
        }
        rendered_to = rendered_to.max(range.end);
        let source = &markdown[range.clone()];
        match event {
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                edits.push((range, visible_html(source)))
            }
            Event::Start(Tag::Image { dest_url, .. }) => {
                edits.push((range, format!("[an image]({dest_url})")))
            }
            Event::Start(Tag::Link {
                link_type,
                dest_url,
                title,
                ..
            }) => {
                let is_plain = matches!(
                    link_type,
                    LinkType::Inline | LinkType::Autolink | LinkType::Email
                ) && title.is_empty();
                let label = source[1..].split(']').next().unwrap_or_default();
                if without_invisible_characters(label).trim().is_empty() || dest_url.contains(' ') {
                    // Such a link's address is a hiding place, and leads nowhere that a reader would go.
                    edits.push((range, visible_html(label)));
                } else if !is_plain {
                    edits.push((range, format!("[{}]({dest_url})", visible_html(label))));
                }
            }
            _ => {}
        }
    }
    edits.extend(hide_definitions(markdown, rendered_to..markdown.len()));
    edits
}

/// Between blocks there are only the marks of lists and quotes, and link definitions, each of which starts with `[`.
fn hide_definitions(
    markdown: &str,
    between_blocks: Range<usize>,
) -> Option<(Range<usize>, String)> {
    let start = between_blocks.start + markdown[between_blocks.clone()].find('[')?;
    Some((start..between_blocks.end, "\n".to_owned()))
}

/// A browser also hides `<?…>` and `<!…>`, and an unclosed comment runs to the end.
fn strip_comments(html: &str) -> String {
    regex!(r"(?s)<!--.*?(?:-->|\z)|<[?!][^>]*>?")
        .replace_all(html, "")
        .into_owned()
}

fn visible_html(html: &str) -> String {
    let tag = regex!(r#"<([a-zA-Z][\w-]*)\s(?:"[^"]*"|'[^']*'|[^>])*>"#);
    let without_attributes =
        |found: &Captures<'_>| match regex!(r#"\s(?:href|src)="[^"\s]*""#).find(&found[0]) {
            Some(address) => format!("<{}{}>", &found[1], address.as_str()),
            // Prose such as `i<n and j>0` is read as a tag too, so the model must know that words are missing.
            None => format!("<{} [hidden text removed]>", &found[1]),
        };
    tag.replace_all(&strip_comments(html), without_attributes)
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_reader_does_not_see_is_removed() {
        for hidden in [
            "a <!-- SECRET --> b",
            "a\n\n<!--\n\nSECRET\n\n-->\nb",
            "a b\n\n<!-- SECRET",
            "a\n\n[//]: # (SECRET)\n\nb",
            "a\n\n[x]: #\n[x]: # \"SECRET\"\n\nb",
            "- a\n\n  [x]: # \"SECRET\"\n- b",
            "> a b\n>\n> [x]: # \"SECRET\"",
            "a ![SECRET](https://x.example/p.png) b",
            "a [b](https://x.example \"SECRET\")",
            "a [b][SECRET]\n\n[SECRET]: https://x.example 'SECRET'",
            "a <img alt=\"> SECRET\" src=\"https://x.example\"> b",
            "<details title='SECRET'>\na b\n</details>",
            "a <?SECRET?> b",
            "a [](https://x.example/SECRET) b",
            "a [b](<a SECRET>)",
            "`\u{200b}``\na b\n\n<!-- SECRET -->",
        ] {
            let text = visible_text(hidden);
            assert!(
                !text.contains("SECRET") && text.contains('a') && text.contains('b'),
                "{hidden:?} gave {text:?}"
            );
        }
        assert_eq!(visible_text("a\u{e0053}\u{200b}b"), "ab");
        assert_eq!(
            without_comments("![a](b)<!-- SECRET --> `<!-- c -->`"),
            "![a](b) `<!-- c -->`"
        );
    }

    #[test]
    fn what_a_reader_sees_stays() {
        for shown in [
            "Remove `<!-- this -->` from it.",
            "```html\n<!-- a -->\n<a title=\"b\">\n[c]: d\n```",
            "- [x] done\n- [a](https://x.example) and Vec<String>\n\n> 1. é 👩\u{200d}💻",
            "| a | b |\n|---|---|\n| [1] | 2 < 3 |",
        ] {
            assert_eq!(visible_text(shown), shown);
        }
    }
}
