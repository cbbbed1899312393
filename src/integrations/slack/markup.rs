//! Slack's own markup, in which `<`, `>` and `&` are special.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<([^<>|]+)(?:\|([^<>]*))?>").expect("the pattern is valid"));

pub fn mentions(text: &str, user: &str) -> bool {
    TOKEN
        .captures_iter(text)
        .any(|token| token[1].strip_prefix('@') == Some(user))
}

/// What the author meant, without the mention that addressed `us`.
pub fn plain_text(text: &str, us: &str) -> String {
    // Tokens first: after unescaping, a typed `<` would look like one.
    let text = TOKEN.replace_all(text, |token: &Captures<'_>| {
        let (target, label) = (
            &token[1],
            token
                .get(2)
                .map(|label| label.as_str())
                .filter(|label| !label.is_empty()),
        );
        match (target.split_at_checked(1), label) {
            (Some(("@", user)), _) if user == us => String::new(),
            (Some((sigil @ ("@" | "#"), id)), _) => format!("{sigil}{}", label.unwrap_or(id)),
            (Some(("!", name)), _) => label.map_or_else(|| format!("@{name}"), str::to_owned),
            (_, Some(label)) if !target.ends_with(label) => format!("[{label}]({target})"),
            (_, label) => label.unwrap_or(target).to_owned(),
        }
    });
    text.trim()
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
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
