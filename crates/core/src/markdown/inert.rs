//! Makes Markdown inert: it loads nothing when it is shown, and each link shows where it leads.
//!
//! An image is fetched with no click, so its address can carry away whatever a model has read. Every image, labelled
//! link and HTML tag needs one of a few pairs of characters. Outside code, an invisible space goes between them.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Parser, Tag, TagEnd};
use regex::{Captures, regex};

use super::ZERO_WIDTH_SPACE;
use super::code::{covers, unambiguous_code};
use super::mentions::without_mentions;

/// Breaking a tag can change what is code, so a text is read again until it stays the same.
const MAX_PASSES: usize = 4;

/// Returns `markdown` with nothing that loads by itself, hides an address or notifies anyone. It is safe to repeat.
pub fn inert(markdown: &str) -> String {
    defuse_until_stable(markdown, without_mentions)
}

/// Does as [`inert`], but leaves mentions, for a place where `@name` notifies nobody.
pub fn without_embeds(markdown: &str) -> String {
    defuse_until_stable(markdown, str::to_owned)
}

/// `prepare` runs before each pass, since it too depends on what is code.
fn defuse_until_stable(markdown: &str, prepare: fn(&str) -> String) -> String {
    // A lone carriage return ends a line for some parsers only.
    let markdown =
        regex!(r"\r+(\n?)").replace_all(markdown, |found: &Captures<'_>| match &found[1] {
            "" => "\n",
            _ => "\r\n",
        });
    let mut text = with_addresses_shown(&markdown);
    for _ in 0..MAX_PASSES {
        let next = prepare(&text);
        let next = without_markup(&next, &unambiguous_code(&next));
        let next = without_short_links(&next, &unambiguous_code(&next));
        if next == text {
            return text;
        }
        text = next;
    }
    // The text has not stopped changing, so none of it is trusted to be code.
    without_short_links(&without_markup(&prepare(&text), &[]), &[])
}

/// Writes each inline link and image as `label (address)`. Slack and GitHub make a link of the address.
fn with_addresses_shown(markdown: &str) -> String {
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    // The links that have begun, each with its address if it is inline, and the start of its label.
    let mut open = Vec::new();
    let mut label_end = 0;
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        match event {
            Event::Start(
                Tag::Link {
                    link_type,
                    dest_url,
                    ..
                }
                | Tag::Image {
                    link_type,
                    dest_url,
                    ..
                },
            ) => {
                let bracket = markdown[range.clone()].find('[').unwrap_or(0);
                label_end = range.start + bracket + 1;
                open.push((link_type == LinkType::Inline).then_some((dest_url, label_end)));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                if let Some((address, label_start)) = open.pop().flatten() {
                    let label = markdown.get(label_start..label_end).unwrap_or_default();
                    let ending = match label {
                        "" => address.to_string(),
                        _ if *label == *address || address.is_empty() => String::new(),
                        _ => format!(" ({address})"),
                    };
                    edits.push((range.start..label_start, String::new()));
                    edits.push((label_end..range.end, ending));
                }
                label_end = range.end;
            }
            _ => label_end = range.end,
        }
    }
    edits.sort_by_key(|(range, _)| range.start);
    let mut shown = String::new();
    let mut copied = 0;
    for (range, replacement) in edits {
        shown += markdown.get(copied..range.start).unwrap_or_default();
        shown += &replacement;
        copied = range.end;
    }
    shown + &markdown[copied..]
}

/// Breaks all markup that could load or hide something, except for that in `code`.
fn without_markup(markdown: &str, code: &[Range<usize>]) -> String {
    let markup = regex!(
        r"(?xim)
        # Even with no attribute, these tags frame an embed, hide what follows, or change where code ends.
          </?(?:picture|video|audio|img|svg|iframe|object|details|pre|script|style|textarea)>
        # An address in angle brackets shows itself. A word in them, as in `Vec<String>`, has no address to load.
        | (?<harmless> <https?://[a-z0-9._~:/?\#@$&*+,;=%-]+> | <[a-z0-9][a-z0-9._+-]*@[a-z0-9.-]+> | </?[a-z][a-z0-9_-]*>)
        # GitHub draws these kinds of block, and a diagram can hold an image. An escape could spell any of them.
        | (?<fence>^[\ \t>*+.)0-9\[\]x\u{feff}-]*(?:`{3,}|~{3,})) [^\w\n`~&\\]*
          (?<language>(?:mermaid|mmd|geojson|topojson|stl|math)\b|[a-z]*[&\\])
        # These start an image, a link's address, a reference's definition and a tag.
        | !\[ | \][(:] | <[a-z/!?]
        # In a formula, these can make a link or apply a style that loads an image.
        | \\(?:href|style|unicode|bbox|mmlToken|require|includegraphics)\b"
    );
    let replace = |found: &Captures<'_>| {
        let whole = found.get_match();
        if found.name("harmless").is_some() || covers(code, whole.start()) {
            return whole.as_str().to_owned();
        }
        if let Some(fence) = found.name("fence") {
            return format!("{}text {}", fence.as_str(), &found["language"]);
        }
        let (first, rest) = whole.as_str().split_at(1);
        format!("{first}{ZERO_WIDTH_SPACE}{rest}")
    };
    markup.replace_all(markdown, replace).into_owned()
}

/// Breaks Gitea's `[[address]]`, which is an image or a labelled link. Gitea looks for it in the rendered text, so the
/// brackets can be escaped, be entities, or have a tag between them that its HTML parser drops.
fn without_short_links(markdown: &str, code: &[Range<usize>]) -> String {
    let bracket = regex!(r"(?i)\[|&(?:#0*91|#x0*5b|lsqb|lbrack);");
    let replace = |found: &Captures<'_>| {
        let whole = found.get_match();
        let rest = &markdown[whole.end()..];
        let may_be_double = rest.starts_with(['[', '&', '<']) || rest.starts_with("\\[");
        if may_be_double && !covers(code, whole.start()) {
            format!("{}{ZERO_WIDTH_SPACE}", whole.as_str())
        } else {
            whole.as_str().to_owned()
        }
    };
    bracket.replace_all(markdown, replace).into_owned()
}

/// Returns `markdown` with no address that a service could recognise and fetch, even in code.
pub fn without_addresses(markdown: &str) -> String {
    // An entity or a backslash could spell a part of the address.
    regex!(r"(?i)(https?)([:&\\])|(www)(\.)|(&)(#)")
        .replace_all(
            markdown,
            format!("${{1}}${{3}}${{5}}{ZERO_WIDTH_SPACE}${{2}}${{4}}${{6}}"),
        )
        .into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use pulldown_cmark::{CodeBlockKind, Options};

    use super::*;
    use crate::markdown::postable;

    fn shown(markdown: &str) -> String {
        inert(markdown).replace(ZERO_WIDTH_SPACE, "·")
    }

    #[test]
    fn giteas_short_links_are_broken_in_every_spelling() {
        for broken in [
            "[·[https://a.test/x.png]]",
            r"\[·\[https://a.test/x.png\]\]",
            "&#91;·&lsqb;https://a.test/x.png]]",
            "[·</b>[https://a.test/x.png]]",
            "`[[criteria]]`",
        ] {
            assert_eq!(shown(&broken.replace('·', "")), broken);
        }
    }

    #[test]
    fn a_link_or_an_image_shows_its_address() {
        for (written, expected) in [
            (
                "![chart](https://a.test/x?d=1)",
                "chart (https://a.test/x?d=1)",
            ),
            ("![](https://a.test/x 'title')", "https://a.test/x"),
            ("[https://a.test](https://a.test)", "https://a.test"),
            (
                "[https://a.test](https://b.test)",
                "https://a.test (https://b.test)",
            ),
            ("[![*a*](b) `c`](d)!", "*a* (b) `c` (d)!"),
            (
                "![a][r]\n\n[r]: https://a.test",
                "!·[a][r]\n\n[r]·: https://a.test",
            ),
            (
                "<IMG\nsrc=a> <https://a.test|b>",
                "<·IMG\nsrc=a> <·https://a.test|b>",
            ),
            ("``` Mermaid\na --> b\n```", "```text Mermaid\na --> b\n```"),
            ("~~~&#109;ermaid\n~~~", "~~~text &#109;ermaid\n~~~"),
            (
                r"$\href{a}{b}$ $`\style{a}`$",
                r"$\·href{a}{b}$ $`\·style{a}`$",
            ),
        ] {
            assert_eq!(shown(written), expected);
        }
    }

    #[test]
    fn code_and_harmless_markup_stay_as_they_are() {
        let code = "![a](b) <img src=c> [d]: e";
        for markdown in [
            format!("Use `{code}`, or ``{code} ` | f``."),
            format!("A lone ` here.\n\n```html\n{code}\r\n\n```\n\n`{code}`"),
            format!("````md\n```mermaid\n{code}\n```\n````"),
            format!("1. Run:\n\n   ```\n   {code}\n\n   ```\n\n> ~~~\n> {code}\n>\n> ~~~"),
            format!("Like this:\n\n    {code}\n"),
            format!("```\n{code}"),
            "| a<br>b | 1 < 2 |\n|---|---|\n\n<https://a.test/b> Ann <ann@a.test> Vec<String> - [x] $\\pi$"
                .to_owned(),
        ] {
            assert_eq!(shown(&markdown), markdown);
        }
    }

    /// Our parser takes each of these images for code, and GitHub's does not.
    #[test]
    fn code_that_another_parser_reads_as_prose_is_not_spared() {
        for markdown in [
            "https://a.test/`b ![c](d) `",
            "a | b\n-|-\n`c | ![c](d)`",
            "```\na\r```\r![c](d)\n```",
            "    ![c](d)",
            "\u{feff}```\n```\n![c](d)",
            "a\n<source>\n`<img src=b> ![c](d)`",
            "a | b\n-|-\n2. c\n\n   ```\n![c](d)\n```",
        ] {
            assert!(!inert(markdown).contains("]("), "{markdown:?}");
        }
    }

    fn is_live(event: &Event<'_>) -> bool {
        match event {
            Event::Start(Tag::Link { link_type, .. }) => {
                !matches!(link_type, LinkType::Autolink | LinkType::Email)
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                info.starts_with("mermaid")
            }
            Event::InlineHtml(html) | Event::Html(html) => {
                regex!(r"<(img|video)[^\w-]|<!--").is_match(html)
            }
            Event::Start(Tag::Image { .. }) => true,
            _ => false,
        }
    }

    fn tangled_markdown() -> impl Strategy<Value = String> {
        let pieces = [
            "\n",
            "\n",
            "\n",
            "\n\n",
            "\n\n",
            "\r",
            " ",
            "   ",
            "    ",
            "\t",
            "> ",
            "- ",
            "2. ",
            "é",
            "\\",
            "`",
            "`",
            "``",
            "```",
            "\n```\n",
            "~~~",
            "mermaid",
            "|",
            "\na|b\n-|-\n",
            "!",
            "[",
            "]",
            "(",
            ")",
            "<",
            ">",
            "$",
            "![a](https://a.test)",
            "[a](b)",
            "![r]",
            "[r]: https://a.test",
            "[^1]: ",
            "<img src=a>",
            "<video",
            "<div>",
            "<br>",
            "<!--",
            "-->",
            "https://a.test/",
            "<https://a.test>",
            "<@U1>",
            "a long line of words that makes the text need several parts ",
        ];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..50)
            .prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_part_loads_or_hides_anything(markdown in tangled_markdown()) {
            let like_github = Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES | Options::ENABLE_TASKLISTS;
            for part in postable(&markdown, 500).into_iter().chain([inert(&markdown)]) {
                for (text, options) in [(&*part, Options::empty()), (part.trim(), like_github)] {
                    let live = Parser::new_ext(text, options).find(is_live);
                    prop_assert_eq!(live, None, "in {:?}", text);
                }
            }
        }
    }
}
