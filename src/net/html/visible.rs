//! Turns the HTML of a mail or an invitation into the text that its reader sees.
//!
//! A page can reveal its hidden parts with a script, and a message cannot. So here they are left out.

use std::collections::HashMap;

use html5gum::{StartTag, Token};
use ratchetd_core::markdown::without_invisible_characters;

use super::style::{Appearance, Style, StyleSheet};
use super::{HIDDEN_TAGS, is_block, link_target, tokens};

const VOID_TAGS: [&str; 12] = [
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr",
];
/// One of these ends where the next of its kind starts.
const SELF_ENDING_TAGS: [&str; 7] = ["p", "li", "dd", "dt", "td", "th", "tr"];
/// Each of these attributes stands for a property of CSS.
const STYLE_ATTRIBUTES: [(&str, &str); 3] = [
    ("color", "color"),
    ("bgcolor", "background-color"),
    ("background", "background-image"),
];
const MAX_CLASSES: usize = 16;
const MAX_QUOTE_MARKS: usize = 5;

#[derive(Default)]
pub struct Visible {
    /// Each line of a quotation starts with `>`, as in plain mail. A link is followed by its address.
    pub text: String,
    /// Whether words were left out because their style hides them.
    pub has_hidden_text: bool,
}

pub fn visible(html: &str) -> Visible {
    let mut reader = Reader {
        sheet: read_style_sheet(html),
        ..Reader::default()
    };
    for token in tokens(html) {
        match token {
            Token::StartTag(tag) => reader.start_tag(&tag),
            Token::EndTag(tag) => reader.end_tag(&String::from_utf8_lossy(&tag.name)),
            Token::String(words) => reader.words(&String::from_utf8_lossy(&words)),
            _ => {}
        }
    }
    reader.end_link();
    Visible {
        text: reader.text.trim().to_owned(),
        has_hidden_text: reader.has_hidden_text,
    }
}

/// A rule also applies to what comes before it, so all are read first.
fn read_style_sheet(html: &str) -> StyleSheet {
    let mut sheet = StyleSheet::default();
    let mut is_in_style = false;
    for token in tokens(html) {
        match token {
            Token::StartTag(tag) => is_in_style = String::from_utf8_lossy(&tag.name) == "style",
            Token::EndTag(_) => is_in_style = false,
            Token::String(css) if is_in_style => sheet.add(&String::from_utf8_lossy(&css)),
            _ => {}
        }
    }
    sheet
}

struct Element {
    /// Its tag's name comes first, and then its classes and its ID, as a selector writes them.
    names: Vec<String>,
    appearance: Appearance,
}

#[derive(Default)]
struct Reader {
    sheet: StyleSheet,
    /// The elements that have not ended, from the outside in.
    open: Vec<Element>,
    /// How many of the open elements have each name, so that no question takes a walk through them all.
    open_names: HashMap<String, usize>,
    /// The target of the open link, and where in `text` its words start.
    link: Option<(String, usize)>,
    text: String,
    has_hidden_text: bool,
}

impl Reader {
    fn start_tag(&mut self, tag: &StartTag<()>) {
        let name = String::from_utf8_lossy(&tag.name);
        let follows_sibling = self.open.last().is_some_and(|last| last.names[0] == name);
        if follows_sibling && SELF_ENDING_TAGS.contains(&&*name) {
            self.end_tag(&name);
        }
        let names = names_of(tag);
        let appearance = self.appearance().of_child(&self.style_of(tag, &names));
        if appearance.is_displayed() {
            self.mark_start(&name, tag);
        }
        if !VOID_TAGS.contains(&&*name) {
            for name in &names {
                *self.open_names.entry(name.clone()).or_default() += 1;
            }
            self.open.push(Element { names, appearance });
        }
    }

    fn style_of(&self, tag: &StartTag<()>, names: &[String]) -> Style {
        let mut style = Style::default();
        for (name, property) in STYLE_ATTRIBUTES {
            if let Some(value) = attribute(tag, name) {
                style.declare(property, &value);
            }
        }
        if attribute(tag, "hidden").is_some() {
            style.declare("display", "none");
        }
        let inline = attribute(tag, "style").unwrap_or_default();
        style
            .then(&self.sheet.style_of(names, |name| self.is_inside(name)))
            .then(&Style::parse(&inline))
    }

    /// Writes what the start of an element looks like in text.
    fn mark_start(&mut self, name: &str, tag: &StartTag<()>) {
        if name == "br" {
            self.break_line();
        } else if is_block(name) {
            self.end_line();
        }
        match name {
            "li" => self.write("- "),
            "td" | "th" if !self.is_at_line_start() => self.write(" | "),
            "img" if !is_tracking_pixel(tag) => self.write("[image]"),
            "a" => {
                self.end_link();
                self.link = link_target(tag).map(|target| (target, self.text.len()));
            }
            _ => {}
        }
    }

    fn end_tag(&mut self, name: &str) {
        if name == "a" {
            self.end_link();
        }
        if !self.is_inside(name) {
            return;
        }
        while let Some(element) = self.open.pop() {
            for name in &element.names {
                if let Some(count) = self.open_names.get_mut(name) {
                    *count -= 1;
                }
            }
            if element.appearance.is_displayed() && is_block(&element.names[0]) {
                self.end_line();
            }
            if element.names[0] == name {
                break;
            }
        }
    }

    /// A link with no words to click on is not seen, and one whose words are its address needs no more.
    fn end_link(&mut self) {
        let Some((target, start)) = self.link.take() else {
            return;
        };
        let words = self.text[start..].trim_matches([' ', '\n', '>']);
        let address = target.trim().trim_start_matches("mailto:");
        if !words.is_empty() && words != address {
            let address = without_invisible_characters(address).replace(char::is_whitespace, "");
            self.write(&format!(" ({address})"));
        }
    }

    fn words(&mut self, words: &str) {
        if self.is_inside("title") || HIDDEN_TAGS.iter().any(|tag| self.is_inside(tag)) {
            return;
        }
        let words = without_invisible_characters(words);
        if !self.appearance().shows_text() {
            self.has_hidden_text |= words.contains(char::is_alphanumeric);
            return;
        }
        let is_preformatted = self.is_inside("pre");
        for character in words.chars() {
            if is_preformatted && character == '\n' {
                self.break_line();
            } else if is_preformatted || !character.is_whitespace() {
                self.write(character.encode_utf8(&mut [0; 4]));
            } else if !self.is_at_line_start() && !self.text.ends_with(' ') {
                self.text.push(' ');
            }
        }
    }

    fn write(&mut self, words: &str) {
        if self.is_at_line_start() {
            let depth = self.count_open("blockquote").min(MAX_QUOTE_MARKS);
            self.text += &"> ".repeat(depth);
        }
        self.text += words;
    }

    /// Starts a new line, and leaves at most one empty line.
    fn break_line(&mut self) {
        if !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    fn end_line(&mut self) {
        if !self.is_at_line_start() {
            self.text.push('\n');
        }
    }

    fn is_at_line_start(&self) -> bool {
        self.text.is_empty() || self.text.ends_with('\n')
    }

    fn appearance(&self) -> Appearance {
        let innermost = self.open.last();
        innermost.map_or_else(Appearance::default, |element| element.appearance)
    }

    fn is_inside(&self, name: &str) -> bool {
        self.count_open(name) > 0
    }

    fn count_open(&self, name: &str) -> usize {
        self.open_names.get(name).copied().unwrap_or_default()
    }
}

fn names_of(tag: &StartTag<()>) -> Vec<String> {
    let mut names = vec![String::from_utf8_lossy(&tag.name).into_owned()];
    let classes = attribute(tag, "class").unwrap_or_default().to_lowercase();
    let classes = classes.split_whitespace().take(MAX_CLASSES);
    names.extend(classes.map(|class| format!(".{class}")));
    names.extend(attribute(tag, "id").map(|id| format!("#{}", id.to_lowercase())));
    names
}

fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    let value = tag.attributes.get(name.as_bytes())?;
    Some(String::from_utf8_lossy(value).into_owned())
}

fn is_tracking_pixel(image: &StartTag<()>) -> bool {
    matches!(attribute(image, "width").as_deref(), Some("0" | "1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_its_style_hides_is_left_out() {
        for hidden in [
            "<div hidden><div>a</div>secret</div>",
            "<span style='DISPLAY: /* */ none !important'>secret</span>",
            "<span style='visibility:hidden'>secret</span>",
            "<span style='opacity:0'>secret</span>",
            "<span style='font-size:0'><b style='font-size:2em'>secret</b></span>",
            "<span style='font:1px/1px serif'>secret</span>",
            "<div style='max-height:0;overflow:hidden'>secret</div>",
            "<div style='position:absolute;left:-9999px'>secret</div>",
            "<font color='#FFF'>secret</font>",
            "<span style='color:rgba(0, 0, 0, 0)'>secret</span>",
            "<div style='background:#123456'><i style='color:rgb(18,52,86)'>secret</i></div>",
            "<i class='a B'>secret</i><style>@media print { p { color: red } } u, i.b { display: none }</style>",
            "<style>#x > i { font-size: 0 }</style><b id=x><i>secret</i></b>",
            "<a href='https://else.test/secret'><i hidden>secret</i></a>",
        ] {
            let seen = visible(&format!("{hidden}<p>Hello</p>"));
            assert_eq!(
                (&*seen.text, seen.has_hidden_text),
                ("Hello", true),
                "{hidden}"
            );
        }
    }

    #[test]
    fn the_layout_of_ordinary_mail_hides_nothing() {
        for html in [
            "<title>Mail</title><!-- note -->Hel&#x200b;lo<img width=1 src=x>",
            "<div style='font-size:0'><div style='font-size:14px'>Hello</div></div>",
            "<table bgcolor=navy><tr><td style='color:white'>Hello</table>",
            "<style>@media (max-width: 9px) { p { display: none } } .b p, p:hover { opacity: 0 }</style><p>Hello",
            "<p hidden><p style='height:0'>Hello",
        ] {
            let seen = visible(html);
            assert_eq!(
                (&*seen.text, seen.has_hidden_text),
                ("Hello", false),
                "{html}"
            );
        }
    }

    #[test]
    fn quotations_links_and_code_keep_their_shape() {
        let html = "<p>See <a href='https://a.test/'>this</a>:<pre>a\n  b</pre>\
                    <blockquote>One<blockquote>Two<br>Three</blockquote></blockquote>";
        assert_eq!(
            visible(html).text,
            "See this (https://a.test/):\na\n  b\n> One\n> > Two\n> > Three"
        );
    }
}
