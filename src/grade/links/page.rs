//! Finds the links and anchors of one Markdown or MDX page. Nothing inside code or a comment counts.

use std::collections::HashSet;

use html5gum::{Token, Tokenizer};
use pulldown_cmark::{BrokenLink, Event, LinkType, Options, Parser, Tag, TagEnd};
use regex::regex;

const MARKDOWN_EXTENSIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_FOOTNOTES)
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_YAML_STYLE_METADATA_BLOCKS);

#[derive(Default)]
pub struct Page {
    pub links: Vec<Link>,
    /// The anchors are in lower case, as browsers on GitHub match them.
    pub anchors: HashSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub line: usize,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Url(String),
    /// `[text][label]`, where nothing defines the label.
    Undefined(String),
}

impl Target {
    pub fn as_str(&self) -> &str {
        let (Self::Url(text) | Self::Undefined(text)) = self;
        text
    }
}

pub fn is_page(path: &str) -> bool {
    [".md", ".mdx", ".markdown"]
        .iter()
        .any(|ending| path.to_lowercase().ends_with(ending))
}

impl Page {
    pub fn parse(path: &str, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        let (text, source_lines) = if path.ends_with(".mdx") {
            from_mdx(text)
        } else {
            (text.to_owned(), Vec::new())
        };
        let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let line_at = |offset: usize| {
            let index = line_ends.partition_point(|end| *end < offset);
            source_lines.get(index).copied().unwrap_or(index + 1)
        };
        let mut undefined = Vec::new();
        let note_undefined = |link: BrokenLink<'_>| {
            // Neither `matrix[i][j]` nor plain `[brackets]` is meant as a link.
            let stands_alone = !text[..link.span.start]
                .ends_with(|c: char| c.is_alphanumeric() || c == ']' || c == ')');
            if stands_alone && matches!(link.link_type, LinkType::Reference | LinkType::Collapsed) {
                undefined.push(Link {
                    line: line_at(link.span.start),
                    target: Target::Undefined(link.reference.to_string()),
                });
            }
            None
        };
        let parser =
            Parser::new_with_broken_link_callback(&text, MARKDOWN_EXTENSIONS, Some(note_undefined));
        let events = parser
            .into_offset_iter()
            .map(|(event, range)| (event, line_at(range.start)));
        let mut page = Self::from_events(events);
        // The parser may ask about one link twice.
        undefined.dedup();
        page.links.extend(undefined);
        page
    }

    /// Each event comes with the number of the line on which it starts.
    fn from_events<'t>(events: impl Iterator<Item = (Event<'t>, usize)>) -> Self {
        let mut page = Self::default();
        let mut heading: Option<String> = None;
        let mut html_block = String::new();
        // An image's alternative text is no part of a heading's anchor.
        let mut image_depth = 0;
        for (event, line) in events {
            match event {
                Event::Start(Tag::Link {
                    link_type: LinkType::Email,
                    ..
                }) => {}
                Event::Start(Tag::Link { dest_url, .. }) => {
                    page.add_link(line, dest_url.to_string())
                }
                Event::Start(Tag::Image { dest_url, .. }) => {
                    image_depth += 1;
                    page.add_link(line, dest_url.to_string());
                }
                Event::End(TagEnd::Image) => image_depth -= 1,
                Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
                Event::Text(words) | Event::Code(words) if image_depth == 0 => {
                    if let Some(heading) = &mut heading {
                        heading.push_str(&words);
                    }
                }
                Event::End(TagEnd::Heading(_)) => {
                    page.add_heading(&heading.take().unwrap_or_default())
                }
                Event::Html(html) => html_block.push_str(&html),
                Event::End(TagEnd::HtmlBlock) => {
                    page.add_html(&std::mem::take(&mut html_block), line)
                }
                Event::InlineHtml(tag) => page.add_html(&tag, line),
                _ => {}
            }
        }
        page
    }

    fn add_link(&mut self, line: usize, url: String) {
        self.links.push(Link {
            line,
            target: Target::Url(url),
        });
    }

    /// Adds the heading's `{#id}` as an anchor, or else the anchor that GitHub would give it.
    fn add_heading(&mut self, heading: &str) {
        if let Some(id) = explicit_id(heading) {
            self.anchors.insert(id.to_lowercase());
            return;
        }
        let slug = regex!(r"[^\p{L}\p{M}\p{N}\p{Pc} -]")
            .replace_all(&heading.to_lowercase(), "")
            .replace(' ', "-");
        let numbered = (1..).map(|number| format!("{slug}-{number}"));
        let free = [slug.clone()]
            .into_iter()
            .chain(numbered)
            .find(|anchor| !self.anchors.contains(anchor));
        self.anchors.extend(free);
    }

    fn add_html(&mut self, html: &str, line: usize) {
        for token in Tokenizer::new(html).flatten() {
            let Token::StartTag(tag) = token else {
                continue;
            };
            for (name, value) in tag.attributes {
                let value = String::from_utf8_lossy(&value).into_owned();
                match name.as_slice() {
                    b"id" | b"name" => {
                        self.anchors.insert(value.to_lowercase());
                    }
                    b"href" | b"src" | b"to" => self.add_link(line, value),
                    _ => {}
                }
            }
        }
    }
}

/// Reads the ID from a heading that ends in `{#id}`.
fn explicit_id(heading: &str) -> Option<&str> {
    let (_, attributes) = heading.trim_end().strip_suffix('}')?.rsplit_once('{')?;
    attributes
        .split([' ', ':'])
        .find_map(|word| word.strip_prefix('#'))
}

/// Converts MDX to Markdown, and returns with it each line's number in the source.
///
/// In MDX an indent is not code, and Markdown goes on right after a component's tag.
fn from_mdx(text: &str) -> (String, Vec<usize>) {
    let text = regex!(r"(?s)\{/\*.*?\*/\}").replace_all(text, |comment: &regex::Captures<'_>| {
        "\n".repeat(comment[0].matches('\n').count())
    });
    let mut markdown = String::new();
    let mut numbers = Vec::new();
    let mut in_comment = false;
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        in_comment = (in_comment || line.contains("<!--")) && !line.contains("-->");
        let ends_tag = line.ends_with('>') && !in_comment;
        markdown.extend([line, if ends_tag { "\n\n" } else { "\n" }]);
        numbers.extend(std::iter::repeat_n(number, 1 + usize::from(ends_tag)));
    }
    (markdown, numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn links(path: &str, text: &str) -> Vec<String> {
        let shown = |link: Link| format!("{}:{}", link.line, link.target.as_str());
        Page::parse(path, text)
            .links
            .into_iter()
            .map(shown)
            .collect()
    }

    #[test]
    fn links_are_parsed_and_code_is_not() {
        let page = "---\nx: '[a](front)'\n---\n[a](one \"title\") ![b](<t wo>) `[c](code)` [d][ref] [e][none] m[i][j] [plain]\n\n\
            <img src='three'> <!-- [f](comment) <a href='comment'> -->\n\n    [g](indented)\n\n~~~\n[h](fenced)\n~~~\n[ref]: four(1)\n";
        assert_eq!(
            links("a.md", page),
            ["4:one", "4:t wo", "4:four(1)", "6:three", "4:none"]
        );
    }

    #[test]
    fn mdx_has_markdown_inside_its_components() {
        let page = "import A from './a'\n\n<Tabs>\n    <Card href=\"one\" />\n    [a](two) {/* [b](comment) */}\n    ```\n    [c](code)\n    ```\n</Tabs>\n";
        assert_eq!(links("a.mdx", page), ["4:one", "5:two"]);
    }

    #[test]
    fn a_heading_gets_the_anchor_that_github_gives_unless_it_names_one() {
        let page = "\u{feff}# What's `new` in 2.0?\r\n## Use\n## Use\n## Use-1\nÉté & a_b\n---\n## Named {#My-id}\n## f({ a })\n<a name=\"old\"></a>";
        let mut anchors: Vec<String> = Page::parse("a.md", page).anchors.into_iter().collect();
        anchors.sort();
        assert_eq!(
            anchors,
            [
                "f-a-",
                "my-id",
                "old",
                "use",
                "use-1",
                "use-1-1",
                "whats-new-in-20",
                "été--a_b"
            ]
        );
    }
}
