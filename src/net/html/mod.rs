//! Turns a web page into text. It builds no tree, so it takes linear time however deeply the page nests.
//!
//! [`visible()`] does the same for a message, and leaves out what its reader would not see.

mod style;
mod visible;

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use ratchetd_core::text::join;
use url::Url;
pub use visible::{Visible, visible};

const HIDDEN_TAGS: [&str; 5] = ["script", "style", "template", "noscript", "iframe"];
const BLOCK_TAGS: &str = "address article aside blockquote br dd details div dl dt fieldset figcaption figure footer form \
    h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary table title tr ul";

/// Returns the text of a page, and whether all of it fitted in about `limit` bytes.
///
/// Links are kept as Markdown, and are resolved against `base`, which is the page's own URL.
pub fn text(html: &str, base: &Url, limit: usize) -> (String, bool) {
    let mut writer = TextWriter::default();
    for token in tokens(html) {
        if writer.text.len() > limit {
            break;
        }
        match token {
            Token::StartTag(tag) => writer.start_tag(&tag),
            Token::EndTag(tag) => writer.end_tag(&String::from_utf8_lossy(&tag.name), base),
            Token::String(words) => writer.words(&String::from_utf8_lossy(&words)),
            _ => {}
        }
    }
    let lines = writer
        .text
        .lines()
        .map(|line| join(line.split_whitespace(), " "))
        .filter(|line| !line.is_empty());
    (join(lines, "\n"), writer.text.len() <= limit)
}

fn tokens(html: &str) -> impl Iterator<Item = Token> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(html, emitter).flatten()
}

fn is_block(tag_name: &str) -> bool {
    BLOCK_TAGS.split_whitespace().any(|block| block == tag_name)
}

#[derive(Default)]
struct TextWriter {
    text: String,
    /// The name of the open element whose content is being skipped.
    hidden_by: Option<String>,
    /// The target of the open link.
    link: Option<String>,
    is_preformatted: bool,
}

impl TextWriter {
    fn start_tag(&mut self, tag: &StartTag<()>) {
        if self.hidden_by.is_some() {
            return;
        }
        let name = String::from_utf8_lossy(&tag.name);
        self.break_line_at_block(&name);
        match &*name {
            name if HIDDEN_TAGS.contains(&name) => self.hidden_by = Some(name.to_owned()),
            "pre" => self.is_preformatted = true,
            "li" => self.text += "- ",
            "td" | "th" => self.text += " | ",
            "a" => {
                self.link = link_target(tag);
                if self.link.is_some() {
                    self.text.push('[');
                }
            }
            _ => {}
        }
    }

    fn end_tag(&mut self, name: &str, base: &Url) {
        if let Some(hidden_by) = &self.hidden_by {
            if hidden_by == name {
                self.hidden_by = None;
            }
            return;
        }
        self.break_line_at_block(name);
        if name == "pre" {
            self.is_preformatted = false;
        } else if name == "a"
            && let Some(href) = self.link.take()
        {
            let target = base.join(&href).map_or(href, String::from);
            self.text += &format!("]({target})");
        }
    }

    fn words(&mut self, words: &str) {
        if self.hidden_by.is_some() {
            return;
        }
        if self.is_preformatted {
            self.text += words;
        } else {
            self.text += &words.replace(['\n', '\r'], " ");
        }
    }

    fn break_line_at_block(&mut self, tag_name: &str) {
        if is_block(tag_name) {
            self.text.push('\n');
        }
    }
}

/// Returns the `href` of a link, unless it points into the same page.
fn link_target(tag: &StartTag<()>) -> Option<String> {
    let href = String::from_utf8_lossy(tag.attributes.get(b"href".as_slice())?);
    (!href.starts_with('#')).then(|| href.into_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_page_keeps_its_words_cells_and_links() {
        let page = "<title>Status</title><script>if (a<b) x('<p>')</script><p>All\n <b>well</b> &amp; good<ul><li><a href=/a>More</a>\
                    <li>Less</ul><table><tr><td>API<td>up</table>";
        assert_eq!(
            super::text(page, &"https://status.test/now".parse().unwrap(), 1000).0,
            "Status\nAll well & good\n- [More](https://status.test/a)\n- Less\n| API | up"
        );
    }
}
