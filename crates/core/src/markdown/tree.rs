//! Parses Markdown into a tree that a page can show without trusting it.
//!
//! Raw HTML stays text, only an http(s) address becomes a link, and an image becomes a link to it.

use pulldown_cmark::{Alignment, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};
use serde::Serialize;

/// Anything deeper is shown flat, since writing and drawing a tree both recurse.
const MAX_DEPTH: usize = 32;
/// These stand in for `*` and `_` while the text is parsed. Unicode reserves them for such use.
const HIDDEN_ASTERISK: char = '\u{fdd0}';
const HIDDEN_UNDERSCORE: char = '\u{fdd1}';

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Node {
    Text(String),
    Element(Element),
}

#[derive(Debug, Default, Serialize)]
pub struct Element {
    /// The name of an HTML element.
    tag: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<String>,
    /// The number of an ordered list's first item.
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    align: Option<&'static str>,
    children: Vec<Node>,
}

impl Element {
    fn new(tag: &'static str) -> Self {
        Self {
            tag,
            ..Self::default()
        }
    }

    fn push_text(&mut self, text: &str) {
        let text = restore_marks(text);
        match self.children.last_mut() {
            Some(Node::Text(last)) => last.push_str(&text),
            _ => self.children.push(Node::Text(text)),
        }
    }
}

pub fn tree(markdown: &str) -> Vec<Node> {
    let source = hide_literal_marks(markdown);
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut builder = Builder::default();
    let mut read_up_to = 0;
    for (event, range) in Parser::new_ext(&source, options).into_offset_iter() {
        // The parser skips link definitions and a row's surplus cells. A reader who decides on a text must see them.
        if builder.open.is_empty() {
            builder.add_skipped("p", source.get(read_up_to..range.start));
        } else if event == Event::End(TagEnd::TableRow) {
            let rest = source.get(read_up_to..range.end);
            builder.add_skipped("td", rest.map(|rest| rest.trim().trim_matches('|')));
        }
        if !matches!(event, Event::Start(_)) {
            read_up_to = read_up_to.max(range.end);
        }
        builder.add(event, &source[range]);
    }
    builder.add_skipped("p", source.get(read_up_to..));
    builder.root.children
}

#[derive(Default)]
struct Builder {
    root: Element,
    /// The elements that have started and not ended, each with the text to add at its end.
    open: Vec<(Element, String)>,
    /// How many more have started beyond `MAX_DEPTH`.
    too_deep: usize,
    column_alignments: Vec<Alignment>,
    is_in_table_head: bool,
}

impl Builder {
    fn current(&mut self) -> &mut Element {
        match self.open.last_mut() {
            Some((element, _)) => element,
            None => &mut self.root,
        }
    }

    fn add(&mut self, event: Event<'_>, written: &str) {
        match event {
            Event::Start(_) if self.open.len() == MAX_DEPTH => self.too_deep += 1,
            Event::End(_) if self.too_deep > 0 => self.too_deep -= 1,
            Event::Start(tag) => {
                let started = self.start(tag, written);
                self.open.push(started);
            }
            Event::End(_) => self.end(),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                self.current().push_text(&text);
            }
            Event::Code(code) => self.add_leaf("code", &code),
            Event::Rule => self.add_leaf("hr", ""),
            // People and models write as in a chat, where every line break counts.
            Event::SoftBreak | Event::HardBreak => self.current().push_text("\n"),
            Event::TaskListMarker(true) => self.current().push_text("☑ "),
            Event::TaskListMarker(false) => self.current().push_text("☐ "),
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {
                self.current().push_text(written);
            }
        }
    }

    fn add_leaf(&mut self, tag: &'static str, text: &str) {
        let mut leaf = Element::new(tag);
        leaf.push_text(text);
        self.current().children.push(Node::Element(leaf));
    }

    fn add_skipped(&mut self, tag: &'static str, skipped: Option<&str>) {
        let skipped = skipped.unwrap_or_default().trim();
        if !skipped.is_empty() {
            self.add_leaf(tag, skipped);
        }
    }

    /// Returns the element for `tag`, and the text to add at its end.
    fn start(&mut self, tag: Tag<'_>, written: &str) -> (Element, String) {
        let element = match tag {
            Tag::Link {
                link_type: LinkType::Autolink | LinkType::Email,
                dest_url,
                ..
            } => link(&dest_url).0,
            Tag::Link { dest_url, .. } => return link(&dest_url),
            Tag::Image { dest_url, .. } => {
                let (mut element, ending) = link(&dest_url);
                element.push_text("Image: ");
                return (element, ending);
            }
            Tag::Paragraph | Tag::HtmlBlock => Element::new("p"),
            // The page's own headings take the first two levels.
            Tag::Heading { level, .. } => Element::new(match level {
                HeadingLevel::H1 => "h3",
                HeadingLevel::H2 => "h4",
                _ => "h5",
            }),
            Tag::BlockQuote(_) => Element::new("blockquote"),
            Tag::CodeBlock(_) => Element::new("pre"),
            Tag::List(None) => Element::new("ul"),
            Tag::List(start) => Element {
                start,
                ..Element::new("ol")
            },
            Tag::Item => Element::new("li"),
            Tag::Table(alignments) => {
                self.column_alignments = alignments;
                Element::new("table")
            }
            Tag::TableHead | Tag::TableRow => {
                self.is_in_table_head = tag == Tag::TableHead;
                Element::new("tr")
            }
            Tag::TableCell => self.cell(),
            Tag::Emphasis => Element::new("em"),
            Tag::Strong => Element::new("strong"),
            Tag::Strikethrough if written.starts_with("~~") => Element::new("del"),
            // A single tilde more often means "about", or a home folder.
            Tag::Strikethrough => {
                let mut element = Element::new("span");
                element.push_text("~");
                return (element, "~".to_owned());
            }
            _ => Element::new("span"),
        };
        (element, String::new())
    }

    fn cell(&mut self) -> Element {
        let column = self.current().children.len();
        let align = match self.column_alignments.get(column) {
            Some(Alignment::Center) => Some("center"),
            Some(Alignment::Right) => Some("right"),
            _ => None,
        };
        let tag = if self.is_in_table_head { "th" } else { "td" };
        Element {
            align,
            ..Element::new(tag)
        }
    }

    fn end(&mut self) {
        let Some((mut element, ending)) = self.open.pop() else {
            return;
        };
        if let Some(href) = element.href.clone()
            && element.children.is_empty()
        {
            element.push_text(&href);
        }
        if !ending.is_empty() {
            element.push_text(&ending);
        }
        self.current().children.push(Node::Element(element));
    }
}

/// Returns a link, or else plain text and an ending that spells the address out.
fn link(address: &str) -> (Element, String) {
    let is_web = address.split_once("://").is_some_and(|(scheme, _)| {
        scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
    });
    if !is_web {
        return (Element::new("span"), format!(" ({address})"));
    }
    let element = Element {
        href: Some(restore_marks(address)),
        ..Element::new("a")
    };
    (element, String::new())
}

/// Hides each run of `*` or `_` that is part of a path, a pattern or a product.
///
/// CommonMark would take those of `a/*/b/*/c` for emphasis, and drop them.
fn hide_literal_marks(markdown: &str) -> String {
    let markdown = markdown.replace([HIDDEN_ASTERISK, HIDDEN_UNDERSCORE], "\u{fffd}");
    let mut hidden = String::with_capacity(markdown.len());
    let mut rest = markdown.as_str();
    while let Some(start) = rest.find(['*', '_']) {
        let (before, from_run) = rest.split_at(start);
        let (mark, stand_in) = if from_run.starts_with('*') {
            ('*', HIDDEN_ASTERISK)
        } else {
            ('_', HIDDEN_UNDERSCORE)
        };
        rest = from_run.trim_start_matches(mark);
        hidden.push_str(before);
        let shown = if is_literal(&hidden, rest) {
            stand_in
        } else {
            mark
        };
        hidden.extend(std::iter::repeat_n(shown, from_run.len() - rest.len()));
    }
    hidden + rest
}

/// Returns whether the marks between `before` and `after` stand for themselves.
fn is_literal(before: &str, after: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphanumeric();
    let is_escaped = before.ends_with('\\');
    let is_in_path = before.ends_with('/') || after.starts_with('/');
    let is_in_word = before.ends_with(is_letter) && after.starts_with(is_letter);
    let has_extension = after
        .strip_prefix('.')
        .is_some_and(|extension| extension.starts_with(is_letter));
    !is_escaped && (is_in_path || is_in_word || has_extension)
}

fn restore_marks(text: &str) -> String {
    text.replace(HIDDEN_ASTERISK, "*")
        .replace(HIDDEN_UNDERSCORE, "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes elements as `tag[children]`, and a link as `a=address[children]`.
    fn outline(nodes: &[Node]) -> String {
        let write = |node: &Node| match node {
            Node::Text(text) => text.clone(),
            Node::Element(element) => {
                let href = element.href.as_ref().map(|href| format!("={href}"));
                let children = outline(&element.children);
                format!("{}{}[{children}]", element.tag, href.unwrap_or_default())
            }
        };
        nodes.iter().map(write).collect()
    }

    #[test]
    fn paths_patterns_and_html_stay_as_they_were_written() {
        for text in [
            "tests/**/x and src/**/y",
            "a/*/b/*/c",
            "**/*.md, src/*.rs and tests/*.rs",
            "2*3*4",
            "pkg/__init__.py and __main__.py",
            "a <b onclick=\"x()\">b</b> <!-- c -->",
            "<script>x()</script>",
            "[unused]: https://example.com",
        ] {
            assert_eq!(outline(&tree(text)), format!("p[{text}]"));
        }
    }

    #[test]
    fn markdown_becomes_elements() {
        for (text, expected) in [
            ("**in a/**/b** *c*", "p[strong[in a/**/b] em[c]]"),
            ("`a/*/b` \\*/", "p[code[a/*/b] */]"),
            ("- a\n  1. b", "ul[li[aol[li[b]]]]"),
            ("```sh\nls */*\n```", "pre[ls */*\n]"),
            ("|a|\n|-|\n|b|c|", "table[tr[th[a]]tr[td[b]td[c]]]"),
            ("[a](https://e.com/_b)", "p[a=https://e.com/_b[a]]"),
            ("[a](javascript:b)", "p[span[a (javascript:b)]]"),
            ("![a](http://e.com/b)", "p[a=http://e.com/b[Image: a]]"),
        ] {
            assert_eq!(outline(&tree(text)), expected);
        }
    }

    #[test]
    fn deep_nesting_is_flattened_and_keeps_its_text() {
        let written = outline(&tree(&format!("{}deep", ">".repeat(50_000))));
        assert_eq!(written.matches('[').count(), MAX_DEPTH);
        assert!(written.contains("deep"));
    }
}
