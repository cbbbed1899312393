//! Cuts long Markdown into pieces that each render correctly by themselves.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

use super::MAX_FENCE_LINE_BYTES;
use super::code::line_start;

/// Splits `markdown` into parts of at most `limit` bytes. A code block that is cut is closed, and opened again in the
/// next part.
pub fn split(markdown: &str, limit: usize) -> Vec<String> {
    let fences = fences(markdown);
    let open_fence_at = |offset| {
        fences
            .get(fences.partition_point(|fence| fence.inside.end <= offset))
            .filter(|fence| fence.inside.contains(&offset))
    };
    // A part may need a line to reopen a code block and a line to close one.
    let room = limit - 2 * MAX_FENCE_LINE_BYTES;
    let mut parts = Vec::new();
    let mut start = 0;
    while !markdown[start..].trim().is_empty() {
        let rest = &markdown[start..];
        let length = cut_point(rest, room, |offset| open_fence_at(start + offset).is_some());
        let mut part = match open_fence_at(start) {
            Some(fence) => format!("{}\n", fence.opener),
            None => String::new(),
        };
        part += &rest[..length];
        start += length;
        match open_fence_at(start) {
            Some(fence) => {
                if !part.ends_with('\n') {
                    part.push('\n');
                }
                part += &fence.closer;
            }
            None => part.truncate(part.trim_end().len()),
        }
        if !part.is_empty() {
            parts.push(part);
        }
    }
    parts
}

/// Chooses where to cut `text` within `room` bytes: between paragraphs if possible, and else between lines or words.
fn cut_point(text: &str, room: usize, is_in_code: impl Fn(usize) -> bool) -> usize {
    if text.len() <= room {
        return text.len();
    }
    let fitting = &text[..text.floor_char_boundary(room)];
    // A cut in the first half would make the part too short.
    let cuts_after = |separator: &'static str| {
        fitting
            .rmatch_indices(separator)
            .map(move |(at, _)| at + separator.len())
            .take_while(|end| *end > fitting.len() / 2)
    };
    cuts_after("\n\n")
        .filter(|end| !is_in_code(*end))
        .chain(cuts_after("\n"))
        .chain(cuts_after(" "))
        .next()
        .unwrap_or(fitting.len())
}

/// Closes the last code fence of `markdown` if it is open, so that text can follow it.
pub fn closed_markdown(markdown: &str) -> String {
    split(markdown, usize::MAX).concat()
}

/// Splits `markdown` into sections of at most `max_blocks` blocks. A heading, a rule, a table or a piece of code is
/// one block, and so is all the prose between two of those.
pub fn sections(markdown: &str, max_blocks: usize) -> Vec<&str> {
    let mut sections = Vec::new();
    let mut start = 0;
    let mut depth = 0usize;
    let mut blocks = 0;
    let mut was_prose = false;
    for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
        if depth == 0 {
            let is_prose = !matches!(
                event,
                Event::Rule | Event::Start(Tag::Heading { .. } | Tag::Table(_) | Tag::CodeBlock(_))
            );
            if !(is_prose && was_prose) {
                blocks += 1;
            }
            was_prose = is_prose;
            if blocks > max_blocks {
                let end = line_start(markdown, range.start).max(start);
                sections.push(&markdown[start..end]);
                start = end;
                blocks = 1;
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

/// A fenced code block.
struct Fence<'a> {
    /// The offsets at which the block is open: from after its opening line up to and including the start of its
    /// closing line. A block that is left open at the end of the text includes that offset.
    inside: Range<usize>,
    /// The whole opening line.
    opener: &'a str,
    /// A line that closes the block, at the same depth of lists and quotes.
    closer: String,
}

fn fences(markdown: &str) -> Vec<Fence<'_>> {
    Parser::new(markdown)
        .into_offset_iter()
        .filter(|(event, _)| {
            matches!(
                event,
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))
            )
        })
        .filter_map(|(_, block)| Fence::parse(markdown, block))
        .collect()
}

impl<'a> Fence<'a> {
    fn parse(markdown: &'a str, block: Range<usize>) -> Option<Self> {
        let start = line_start(markdown, block.start);
        let opener = markdown[start..].split_inclusive('\n').next()?;
        if opener.len() > MAX_FENCE_LINE_BYTES {
            return None;
        }
        let (prefix, rest) = opener.split_at(opener.find(['`', '~'])?);
        let mark = &rest[..1];
        let fence = &rest[..rest.len() - rest.trim_start_matches(mark).len()];
        let last_line_start = line_start(markdown, markdown[..block.end].trim_end().len());
        let last_line = markdown[last_line_start..block.end]
            .trim_start_matches([' ', '\t', '>'])
            .trim_end();
        let is_closed = last_line_start > start
            && last_line.starts_with(fence)
            && last_line.trim_start_matches(mark).is_empty();
        let end = if is_closed {
            last_line_start + 1
        } else {
            block.end + usize::from(block.end == markdown.len())
        };
        Some(Self {
            inside: (start + opener.len()).min(block.end)..end,
            opener: opener.trim_end(),
            closer: prefix.replace(|c| c != '>' && c != '\t', " ") + fence,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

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
