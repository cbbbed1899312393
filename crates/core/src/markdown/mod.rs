//! Prepares a model's Markdown for posting: nothing loads, nobody is notified, and each part of a long text stands
//! alone.

mod code;
mod inert;

use std::ops::Range;
use std::sync::LazyLock;

pub use inert::{inert, without_addresses, without_embeds};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use regex::{Captures, Regex};

/// Invisible, and enough to stop `@name` from being a mention.
const ZERO_WIDTH_SPACE: char = '\u{200b}';
/// A longer line is not taken for a fence, so that reopening one always fits in a part.
const LONGEST_FENCE_LINE: usize = 200;

static MENTIONS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xi-u)
          <(?<token>(?:!(?:channel|here|everyone|group|subteam)\b|@[a-z0-9])(?u:[^<>\n]*))(?<close>>?)
        | \bhttps?://[a-z0-9-]+\.(?:/@|[a-z0-9.:/_~%?=+-])*
        | (?<before>[a-z0-9])?(?<at>@|&\#0*64;|&\#x0*40;|&commat;)(?<after>[a-z0-9&])";
    Regex::new(pattern).expect("the pattern is valid")
});

/// `markdown` as parts of about `limit` bytes at most, each of them [`inert()`].
pub fn postable(markdown: &str, limit: usize) -> Vec<String> {
    // Prose that parsers read differently makes the code after it doubtful. In a message of its own, a patch stays whole.
    if let Some(patch) = code::last_patch(markdown).filter(|patch| patch.start > 0)
        && !inert(markdown).contains(&markdown[patch.clone()])
    {
        let (before, rest) = markdown.split_at(patch.start);
        let before = Some(before.trim_end()).filter(|text| !text.is_empty());
        let mut parts = before.map_or(Vec::new(), |text| inert_parts(text, limit));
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

/// `markdown` in sections of at most `most` blocks. A heading, a rule, a table or a piece of code is one, and so is
/// all the prose between two of those.
pub fn sections(markdown: &str, most: usize) -> Vec<&str> {
    let (mut sections, mut start) = (Vec::new(), 0);
    let (mut depth, mut blocks, mut was_prose) = (0usize, 0, false);
    for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
        if depth == 0 {
            let is_prose = !matches!(
                event,
                Event::Rule | Event::Start(Tag::Heading { .. } | Tag::Table(_) | Tag::CodeBlock(_))
            );
            blocks += usize::from(!(is_prose && was_prose));
            was_prose = is_prose;
            if blocks > most {
                let line = start
                    + markdown[start..range.start.max(start)]
                        .rfind('\n')
                        .map_or(0, |end| end + 1);
                sections.push(&markdown[start..line]);
                (start, blocks) = (line, 1);
            }
        }
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
    }
    sections.push(&markdown[start..]);
    sections
}

/// `markdown` with its last code fence closed, so that text can follow it.
pub fn closed_markdown(markdown: &str) -> String {
    split(markdown, usize::MAX).concat()
}

/// Where `markdown` holds code, and (second) raw HTML.
pub fn code_and_html(markdown: &str) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    let (mut code, mut html) = (Vec::new(), Vec::new());
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => code.push(range),
            Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock) => html.push(range),
            _ => {}
        }
    }
    (code, html)
}

/// Whether one of `ranges`, which are in order, holds `offset`.
pub fn covers(ranges: &[Range<usize>], offset: usize) -> bool {
    ranges
        .get(ranges.partition_point(|range| range.end <= offset))
        .is_some_and(|range| range.contains(&offset))
}

/// Breaks `@name` outside code, where a decorator must stay as it is. Slack's `<!channel>` and `<@U1>` are
/// broken everywhere, because Slack reads them before it reads Markdown.
pub fn without_mentions(markdown: &str) -> String {
    if !markdown.contains(['@', '<', '&']) {
        return markdown.to_owned();
    }
    let (code, _) = code_and_html(markdown);
    let defuse = |found: &Captures<'_>| {
        let in_code = covers(&code, found.get_match().start());
        match (found.name("token"), found.name("at")) {
            (Some(_), _) if in_code => found[0].replacen('<', &format!("<{ZERO_WIDTH_SPACE}"), 1),
            (Some(token), _) => {
                let token = token.as_str().replace('@', &format!("@{ZERO_WIDTH_SPACE}"));
                format!("&lt;{token}{}", found["close"].replace('>', "&gt;"))
            }
            (None, Some(at)) if !in_code && found.name("before").is_none() => {
                format!("{}{ZERO_WIDTH_SPACE}{}", at.as_str(), &found["after"])
            }
            _ => found[0].to_owned(),
        }
    };
    MENTIONS.replace_all(markdown, defuse).into_owned()
}

/// A fenced code block.
struct Fence<'a> {
    /// From after its opening line to the start of its closing one. With none, it runs one past its end.
    inside: Range<usize>,
    /// The whole opening line.
    opener: &'a str,
    /// A line that closes it, at the same depth of lists and quotes.
    closer: String,
}

fn fences(markdown: &str) -> Vec<Fence<'_>> {
    let line_start = |offset: usize| markdown[..offset].rfind('\n').map_or(0, |end| end + 1);
    let fence = |block: Range<usize>| {
        let start = line_start(block.start);
        let opener = markdown[start..]
            .split_inclusive('\n')
            .next()
            .filter(|line| line.len() <= LONGEST_FENCE_LINE)?;
        let (prefix, rest) = opener.split_at(opener.find(['`', '~'])?);
        let run = &rest[..rest.len() - rest.trim_start_matches(&rest[..1]).len()];
        let last_start = line_start(markdown[..block.end].trim_end().len());
        let last = markdown[last_start..block.end]
            .trim_start_matches([' ', '\t', '>'])
            .trim_end();
        let is_closed = last_start > start
            && last.starts_with(run)
            && last.trim_start_matches(&run[..1]).is_empty();
        let end = if is_closed {
            last_start + 1
        } else {
            block.end + usize::from(block.end == markdown.len())
        };
        let closer = prefix.replace(|c| c != '>' && c != '\t', " ") + run;
        Some(Fence {
            inside: (start + opener.len()).min(block.end)..end,
            opener: opener.trim_end(),
            closer,
        })
    };
    let is_fenced = |event: &Event<'_>| {
        matches!(
            event,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))
        )
    };
    Parser::new(markdown)
        .into_offset_iter()
        .filter(|(event, _)| is_fenced(event))
        .filter_map(|(_, block)| fence(block))
        .collect()
}

/// Cuts between paragraphs where it can, and else between lines or words. A code block that is cut is closed,
/// and opened again in the next part.
fn split(markdown: &str, limit: usize) -> Vec<String> {
    let fences = fences(markdown);
    let open_at = |offset| {
        fences
            .get(fences.partition_point(|fence| fence.inside.end <= offset))
            .filter(|fence| fence.inside.contains(&offset))
    };
    let (mut parts, mut start) = (Vec::new(), 0);
    while !markdown[start..].trim().is_empty() {
        let rest = &markdown[start..];
        let fitting = &rest[..rest.floor_char_boundary(limit - 2 * LONGEST_FENCE_LINE)];
        let cuts = |mark: &'static str| {
            fitting
                .rmatch_indices(mark)
                .map(move |(at, _)| at + mark.len())
                .take_while(|end| *end > fitting.len() / 2)
        };
        let is_paragraph_end = |end: &usize| open_at(start + end).is_none();
        let length = match fitting.len() == rest.len() {
            true => rest.len(),
            false => cuts("\n\n")
                .filter(is_paragraph_end)
                .chain(cuts("\n"))
                .chain(cuts(" "))
                .next()
                .unwrap_or(fitting.len()),
        };
        let mut part = open_at(start)
            .map(|fence| format!("{}\n", fence.opener))
            .unwrap_or_default()
            + &rest[..length];
        start += length;
        match open_at(start) {
            Some(fence) => {
                part.extend([if part.ends_with('\n') { "" } else { "\n" }, &fence.closer])
            }
            None => part.truncate(part.trim_end().len()),
        }
        parts.extend((!part.is_empty()).then_some(part));
    }
    parts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn shown(markdown: &str) -> String {
        without_mentions(markdown).replace(ZERO_WIDTH_SPACE, "|")
    }

    #[test]
    fn mentions_are_broken() {
        assert_eq!(
            shown("@channel, cc @ann and _@acme/team_"),
            "@|channel, cc @|ann and _@|acme/team_"
        );
        assert_eq!(
            shown("<!here|here> <@U1> <!subteam^S1"),
            "&lt;!here|here&gt; &lt;@|U1&gt; &lt;!subteam^S1"
        );
        assert_eq!(
            shown("&#64;ann &commat;bob @&#97;nn"),
            "&#64;|ann &commat;|bob @|&#97;nn"
        );
        assert_eq!(shown("`<!channel>`"), "`<|!channel>`");
        assert_eq!(
            shown("https://example.com,@ann [a](b)@bob"),
            "https://example.com,@|ann [a](b)@|bob"
        );
    }

    #[test]
    fn everything_else_survives() {
        let markdown = "> quote\n\n| a | b |\n|---|---|\n| 1 < 2 | ann@example.com |\n\n\
            pkg (https://example.com/@scope/pkg) `@param`\n\n```py\n@cache\ndef f(): return a < b & c\n<!DOCTYPE html>\n```";
        assert_eq!(postable(markdown, 1000), [markdown]);
    }

    #[test]
    fn a_code_block_that_is_cut_is_opened_again() {
        let markdown = format!("````rust\n{}````\nDone.", "let x = \"```\";\n".repeat(100));
        let parts = split(&markdown, 1000);
        assert_eq!(parts.len(), 3);
        assert!(
            parts[0].ends_with(";\n````") && parts[1].starts_with("````rust\nlet"),
            "{parts:?}"
        );
        assert!(parts[2].ends_with("````\nDone."));
    }

    #[test]
    fn a_section_ends_between_blocks() {
        let (first, second) = (
            "# A\n\none\n\n- two\n\n```\n# code\n```\n\n",
            "| a |\n|---|\n| 1 |\n\n---\n\nthree\n",
        );
        assert_eq!(
            sections(&format!("{first}{second}# B"), 3),
            [first, second, "# B"]
        );
    }

    #[test]
    fn an_open_fence_is_closed() {
        assert_eq!(closed_markdown("```\ncode"), "```\ncode\n```");
        assert_eq!(
            closed_markdown("1. ```sh\n   make"),
            "1. ```sh\n   make\n   ```"
        );
        for whole in [
            "1. ```sh\n   make\n   ```\n2. Done.",
            "> ~~~\n> a\n> ~~~",
            "    ```\ntext",
        ] {
            assert_eq!(closed_markdown(whole), whole);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn parts_fit_are_balanced_and_lose_nothing(
            lines in prop::collection::vec("```|```sh|~~~|````||[0-9é ]{1,90}|[0-9é]{900,2500}", 0..60),
        ) {
            let markdown = lines.join("\n");
            let parts = split(&markdown, 1000);
            for part in &parts {
                prop_assert!(part.len() <= 1000);
                prop_assert_eq!(&closed_markdown(part), part);
            }
            let content = |text: &str| text.chars().filter(|c| c.is_ascii_digit() || *c == 'é').collect::<String>();
            prop_assert_eq!(content(&parts.concat()), content(&markdown));
        }
    }
}
