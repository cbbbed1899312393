//! Stops a text from notifying anybody on Slack or GitHub.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::ZERO_WIDTH_SPACE;
use super::code::{code_and_html, covers};

/// Matches a Slack token such as `<!here>`, or an `@` in any spelling. It also matches URLs, so that an `@` in one is
/// left alone.
static MENTIONS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xi-u)
          <(?<token>(?:!(?:channel|here|everyone|group|subteam)\b|@[a-z0-9])(?u:[^<>\n]*))(?<close>>?)
        | \bhttps?://[a-z0-9-]+\.(?:/@|[a-z0-9.:/_~%?=+-])*
        | (?<before>[a-z0-9])?(?<at>@|&\#0*64;|&\#x0*40;|&commat;)(?<after>[a-z0-9&])";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Breaks `@name` outside code, where a decorator must stay as it is. Slack's `<!channel>` and `<@U1>` are
/// broken everywhere, because Slack reads them before it reads Markdown.
pub fn without_mentions(markdown: &str) -> String {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(markdown: &str) -> String {
        without_mentions(markdown).replace(ZERO_WIDTH_SPACE, "|")
    }

    #[test]
    fn mentions_are_broken() {
        assert_eq!(
            shown("@channel, cc @ann and _@acme/team_"),
            "@|channel, cc @|ann and _@|acme/team_"
        );
        assert_eq!(
            shown("<!here|here> <@U1> <!subteam^S1"),
            "&lt;!here|here&gt; &lt;@|U1&gt; &lt;!subteam^S1"
        );
        assert_eq!(
            shown("&#64;ann &commat;bob @&#97;nn"),
            "&#64;|ann &commat;|bob @|&#97;nn"
        );
        assert_eq!(shown("`<!channel>`"), "`<|!channel>`");
        assert_eq!(
            shown("https://example.com,@ann [a](b)@bob"),
            "https://example.com,@|ann [a](b)@|bob"
        );
    }
}
