//! A web page as text. It builds no tree, so the time is linear however deep the page nests.

use html5gum::{DefaultEmitter, Token, Tokenizer};
use ratchetd_core::text::join;
use url::Url;

const HIDDEN: [&str; 5] = ["script", "style", "template", "noscript", "iframe"];
const BLOCKS: &str = "address article aside blockquote br dd details div dl dt fieldset figcaption figure footer form h1 \
                      h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary table title tr ul";

/// Links are kept, as Markdown. `base` is the page's own URL. With whether it all fitted in about `limit` bytes.
pub fn text(html: &str, base: &Url, limit: usize) -> (String, bool) {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let (mut text, mut hidden_by, mut link, mut is_preformatted) =
        (String::new(), None, None, false);
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        if text.len() > limit {
            break;
        }
        let (name, attributes) = match token {
            Token::StartTag(tag) => (tag.name, Some(tag.attributes)),
            Token::EndTag(tag) => (tag.name, None),
            Token::String(words) if hidden_by.is_none() => {
                let words = String::from_utf8_lossy(&words);
                text += &if is_preformatted {
                    words.into_owned()
                } else {
                    words.replace(['\n', '\r'], " ")
                };
                continue;
            }
            _ => continue,
        };
        let name = String::from_utf8_lossy(&name).into_owned();
        if hidden_by.is_some() {
            hidden_by.take_if(|hider| *hider == name && attributes.is_none());
            continue;
        }
        if BLOCKS.split_whitespace().any(|block| block == name) {
            text.push('\n');
        }
        match (name.as_str(), attributes) {
            (hider, Some(_)) if HIDDEN.contains(&hider) => hidden_by = Some(name),
            ("pre", attributes) => is_preformatted = attributes.is_some(),
            ("li", Some(_)) => text += "- ",
            ("td" | "th", Some(_)) => text += " | ",
            ("a", Some(attributes)) => {
                let target = attributes
                    .get(b"href".as_slice())
                    .map(|href| String::from_utf8_lossy(href));
                link = target
                    .filter(|href| !href.starts_with('#'))
                    .map(String::from);
                text.extend(link.as_ref().map(|_| '['));
            }
            ("a", None) => text.extend(
                link.take()
                    .map(|href| format!("]({})", base.join(&href).map_or(href, String::from))),
            ),
            _ => {}
        }
    }
    let lines = text
        .lines()
        .map(|line| join(line.split_whitespace(), " "))
        .filter(|line| !line.is_empty());
    (join(lines, "\n"), text.len() <= limit)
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
