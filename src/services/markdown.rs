//! Prepares a model's Markdown for posting: nobody is notified, and each part of a long text stands alone.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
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

/// `markdown` as parts of about `limit` bytes at most, none of which notifies anyone.
pub fn postable(markdown: &str, limit: usize) -> Vec<String> {
    // Splitting can turn code into prose, so each part is looked at again.
    split(&without_mentions(markdown), limit).iter().map(|part| without_mentions(part)).collect()
}

/// `markdown` with its last code fence closed, so that text can follow it.
pub fn closed(markdown: &str) -> String {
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
fn without_mentions(markdown: &str) -> String {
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

/// An open code fence.
#[derive(Clone, Copy)]
struct Fence<'a> {
    /// The whole opening line.
    line: &'a str,
    /// Its indent and its backticks or tildes.
    marker: &'a str,
}

impl<'a> Fence<'a> {
    /// The fence that is open after `line`.
    fn after(open: Option<Self>, line: &'a str) -> Option<Self> {
        let line = line.trim_end();
        let text = line.trim_start();
        let info = text.trim_start_matches(if text.starts_with('~') { '~' } else { '`' });
        let run = &text[..text.len() - info.len()];
        match open {
            _ if run.len() < 3 || line.len() > LONGEST_FENCE_LINE => open,
            Some(fence) if info.is_empty() && run.starts_with(fence.marker.trim_start()) => None,
            None if !info.contains('`') => Some(Self { line, marker: &line[..line.len() - info.len()] }),
            _ => open,
        }
    }
}

/// Cuts between paragraphs where it can, and else between lines or words. A code block that is cut is closed,
/// and opened again in the next part.
fn split(markdown: &str, limit: usize) -> Vec<String> {
    let mut parts = Vec::new();
    let (mut rest, mut carried) = (markdown, None::<Fence<'_>>);
    while !rest.trim().is_empty() {
        let mut part = carried.map(|fence| format!("{}\n", fence.line)).unwrap_or_default();
        let room = limit - part.len();
        let (length, open) =
            next_cut(rest, carried, if rest.len() <= room { room } else { room - LONGEST_FENCE_LINE - 1 });
        part.push_str(&rest[..length]);
        match open {
            Some(fence) if part.ends_with('\n') => part.push_str(fence.marker),
            Some(fence) => part.extend(["\n", fence.marker]),
            None => part.truncate(part.trim_end().len()),
        }
        parts.extend((!part.is_empty()).then_some(part));
        (rest, carried) = (&rest[length..], open);
    }
    parts
}

/// How much of `text` fits in `room`, and the fence that is open there.
fn next_cut<'a>(text: &'a str, mut open: Option<Fence<'a>>, room: usize) -> (usize, Option<Fence<'a>>) {
    let (mut end, mut paragraph_end) = (0, 0);
    for line in text.split_inclusive('\n') {
        if end + line.len() <= room {
            (end, open) = (end + line.len(), Fence::after(open, line));
            if open.is_none() && line.trim().is_empty() {
                paragraph_end = end;
            }
        } else if paragraph_end > room / 2 {
            return (paragraph_end, None);
        } else if end > room / 2 || line.len() <= room / 2 {
            break;
        } else {
            let fitting = &line[..line.floor_char_boundary(room - end)];
            let word_end = fitting.rfind(' ').filter(|space| *space > fitting.len() / 2);
            return (end + word_end.map_or(fitting.len(), |space| space + 1), open);
        }
    }
    (end, open)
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
        assert_eq!(shown("@channel, cc @ann and _@acme/team_"), "@|channel, cc @|ann and _@|acme/team_");
        assert_eq!(
            shown("<!here|here> <@U1> <!subteam^S1"),
            "&lt;!here|here&gt; &lt;@|U1&gt; &lt;!subteam^S1"
        );
        assert_eq!(shown("&#64;ann &commat;bob @&#97;nn"), "&#64;|ann &commat;|bob @|&#97;nn");
        assert_eq!(shown("`<!channel>`"), "`<|!channel>`");
        assert_eq!(shown("https://example.com,@ann [a](b)@bob"), "https://example.com,@|ann [a](b)@|bob");
    }

    #[test]
    fn everything_else_survives() {
        let markdown = "> quote\n\n| a | b |\n|---|---|\n| 1 < 2 | ann@example.com |\n\n\
            [pkg](https://example.com/@scope/pkg) `@param`\n\n```py\n@cache\ndef f(): return a < b & c\n<!DOCTYPE html>\n```";
        assert_eq!(postable(markdown, 1000), [markdown]);
    }

    #[test]
    fn a_code_block_that_is_cut_is_opened_again() {
        let markdown = format!("````rust\n{}````\nDone.", "let x = \"```\";\n".repeat(100));
        let parts = split(&markdown, 1000);
        assert_eq!(parts.len(), 2);
        assert!(parts[0].ends_with(";\n````") && parts[1].starts_with("````rust\nlet"), "{parts:?}");
        assert!(parts[1].ends_with("````\nDone."));
    }

    #[test]
    fn an_open_fence_is_closed() {
        assert_eq!(closed("```\ncode"), "```\ncode\n```");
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
                prop_assert!(part.len() <= 1000 + 5);
                prop_assert!(part.lines().fold(None, Fence::after).is_none(), "{part}");
            }
            let content = |text: &str| text.chars().filter(|c| c.is_ascii_digit() || *c == 'é').collect::<String>();
            prop_assert_eq!(content(&parts.concat()), content(&markdown));
        }
    }
}
