//! Finds the code in a Markdown text.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::regex;

use super::MAX_FENCE_LINE_BYTES;

/// Returns, in order, the code spans and the contents of code blocks that every Markdown renderer shows as code.
///
/// Slack and GitHub have their own parsers. Where one of them may read a text differently from ours, what we take for
/// code may be an image there. Such code is not listed here, so it is treated like prose.
pub fn unambiguous_code(markdown: &str) -> Vec<Range<usize>> {
    let has_table =
        regex!(r"(?m)^[ \t>|:-]*(?:[|:][ \t]*-|-[ \t]*[|:])[ \t|:-]*\r?$").is_match(markdown);
    let mut code = Vec::new();
    let mut prose_start = 0;
    // Each of these doubts lasts until the next blank line.
    let mut may_be_html = false;
    let mut may_be_unpaired = false;
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        if !matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) {
            continue;
        }
        let mut prose = &markdown[prose_start.min(range.start)..range.start];
        prose_start = range.end;
        // After one fence that is read differently, code and prose may have changed places for good.
        if regex!(r"(?m)^[ \t>*+.)0-9\[\]xX\u{feff}-]*(?:```|~~~)").is_match(prose) {
            break;
        }
        if let Some(blank_line) = regex!(r"\n[ \t\r]*\n").find_iter(prose).last() {
            prose = &prose[blank_line.end()..];
            may_be_html = false;
            may_be_unpaired = false;
        }
        // Parsers differ on which tags start a block of HTML, where a backtick means nothing.
        may_be_html |= regex!(r"(?m)^[ \t>*+.)0-9\[\]xX\u{feff}-]*</?[a-zA-Z]").is_match(prose);
        if let Event::Start(Tag::CodeBlock(kind)) = event {
            let content = match kind {
                _ if may_be_html => None,
                CodeBlockKind::Fenced(_) => fenced_content(markdown, range),
                CodeBlockKind::Indented => indented_content(markdown, range),
            };
            let Some(content) = content else { break };
            code.push(content);
            may_be_unpaired = false;
            continue;
        }
        let span = &markdown[range.clone()];
        if span.contains('\n')
            && (span.contains("```") || span.contains("~~~") || span.contains('<'))
        {
            break;
        }
        may_be_unpaired |= may_take_backtick(prose) || !is_simple_span(span, has_table);
        if !may_be_html && !may_be_unpaired {
            code.push(range);
        }
    }
    code
}

/// Returns the ranges that our parser reads as code, and the ranges that it reads as raw HTML.
pub fn code_and_html(markdown: &str) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    let mut code = Vec::new();
    let mut html = Vec::new();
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

/// Returns the last fenced `diff` block that starts a line.
pub fn last_patch(markdown: &str) -> Option<Range<usize>> {
    let mut last = None;
    for (event, block) in Parser::new(markdown).into_offset_iter() {
        if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event
            && &*language == "diff"
            && line_start(markdown, block.start) == block.start
        {
            last = Some(block);
        }
    }
    last
}

/// On GitHub, an address runs on through a backtick, and a dollar sign before one starts a formula.
fn may_take_backtick(prose: &str) -> bool {
    prose.contains('`') || regex!(r"(?i)(?:://|www\.)[^ \t\n]*$|\$$").is_match(prose)
}

/// A table ends a span at the end of its cell, and GitHub gives up on long runs of backticks.
fn is_simple_span(span: &str, has_table: bool) -> bool {
    !(span.contains('\n') || span.starts_with("````") || has_table && span.contains('|'))
}

pub fn line_start(markdown: &str, offset: usize) -> usize {
    markdown[..offset].rfind('\n').map_or(0, |end| end + 1)
}

/// Returns all that follows the opening line, if each line is indented like that one and only the last could close the block.
fn fenced_content(markdown: &str, block: Range<usize>) -> Option<Range<usize>> {
    let start = line_start(markdown, block.start);
    let mut lines = markdown[start..block.end].split_inclusive('\n');
    let opener = lines.next()?;
    let (prefix, rest) = opener.split_at(opener.find(['`', '~'])?);
    if opener.len() > MAX_FENCE_LINE_BYTES || prefix.contains('\t') {
        return None;
    }
    let mark = &rest[..1];
    let fence = &rest[..rest.len() - rest.trim_start_matches(mark).len()];
    let indent = prefix.replace(|c| c != '>', " ");
    let mut is_closed = false;
    for line in lines {
        let bare = line.trim_start_matches([' ', '\t', '>']).trim_end();
        let is_indented = line.starts_with(&indent) || line.trim_end() == indent.trim_end();
        if is_closed || !is_indented {
            return None;
        }
        is_closed = bare.starts_with(fence) && bare.trim_start_matches(mark).is_empty();
        if is_closed && line.trim_end_matches([' ', '\r', '\n']) != format!("{indent}{bare}") {
            return None;
        }
    }
    Some(start + opener.len()..block.end)
}

/// Returns the block, if it follows an unindented paragraph and a blank line. A service may trim the start of a message.
fn indented_content(markdown: &str, block: Range<usize>) -> Option<Range<usize>> {
    let before = &markdown[..line_start(markdown, block.start)];
    let paragraph = before.strip_suffix("\n\n")?.rsplit("\n\n").next()?;
    let is_prose = |line: &str| line.starts_with(char::is_alphabetic);
    (!paragraph.is_empty() && paragraph.lines().all(is_prose)).then_some(block)
}
