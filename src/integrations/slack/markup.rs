//! Reads and escapes Slack's own markup, in which `<`, `>` and `&` are special.

use std::sync::LazyLock;

use ratchetd_core::markdown::without_invisible_characters;
use regex::{Captures, Regex};

/// Matches `<target>` and `<target|label>`, which are mentions, channels and links.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<([^<>|]+)(?:\|([^<>]*))?>").expect("the pattern is valid"));

/// Returns the ID of each person and group that `text` mentions.
pub fn mentioned(text: &str) -> Vec<&str> {
    let targets = TOKEN.captures_iter(text).filter_map(|token| token.get(1));
    targets
        .filter_map(|target| {
            let target = target.as_str();
            target
                .strip_prefix('@')
                .or(target.strip_prefix("!subteam^"))
        })
        .collect()
}

pub fn mentions(text: &str, user: &str) -> bool {
    mentioned(text).contains(&user)
}

/// Returns the text as its author saw it, without the mentions of `app_user`.
pub fn plain_text(text: &str, app_user: &str) -> String {
    // Tokens are replaced first, because a typed `<` would look like one after unescaping.
    let text = TOKEN.replace_all(text, |token: &Captures<'_>| plain_token(token, app_user));
    without_invisible_characters(&text)
        .trim()
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}

fn plain_token(token: &Captures<'_>, app_user: &str) -> String {
    let target = &token[1];
    let label = match token.get(2) {
        Some(label) if !label.is_empty() => Some(label.as_str()),
        _ => None,
    };
    match (target.split_at_checked(1), label) {
        (Some(("@", user)), _) if user == app_user => String::new(),
        (Some((sigil @ ("@" | "#"), id)), _) => format!("{sigil}{}", label.unwrap_or(id)),
        (Some(("!", _)), Some(label)) => label.to_owned(),
        (Some(("!", name)), None) => format!("@{name}"),
        // Slack labels a bare address, such as `example.com`, with itself.
        (_, Some(label)) if target.ends_with(label) => label.to_owned(),
        (_, Some(label)) => format!("[{label}]({target})"),
        (_, None) => target.to_owned(),
    }
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_read_before_entities() {
        let text = "<@U0BOT> see <#C1|docs>, <https://a.example/?x=1&amp;y=2|this>, <http://b.md|b.md>, <@U2> &lt;@U3&gt; &amp;lt;";
        assert_eq!(
            plain_text(text, "U0BOT"),
            "see #docs, [this](https://a.example/?x=1&y=2), b.md, @U2 <@U3> &lt;"
        );
        assert!(mentions(text, "U2") && !mentions(text, "U3") && !mentions(text, "U0"));
    }
}
