//! Finds a command such as `/ratchet` in a comment.

use ratchetd_core::markdown::{code_and_html, covers};

/// The comment without the command, if one of its lines starts with it. A quoted line starts with `>`, and
/// code and HTML comments do not count.
pub fn task(comment: &str, command: &str) -> Option<String> {
    let (comment, command) = (comment.replace("\r\n", "\n"), command.trim());
    let (code, html) = code_and_html(&comment);
    let mut line_start = 0;
    for line in comment.split_inclusive('\n') {
        let text = line.trim_start();
        let at = line_start + line.len() - text.len();
        line_start += line.len();
        if let Some((head, tail)) = text.split_at_checked(command.len())
            && head.eq_ignore_ascii_case(command)
            && tail
                .chars()
                .next()
                .is_none_or(|next| next.is_whitespace() || ":,".contains(next))
            && !covers(&code, at)
            && !covers(&html, at)
        {
            let rest = comment[at + command.len()..]
                .trim_start_matches([':', ','])
                .trim_start();
            return Some(format!("{}{rest}", &comment[..at]).trim().to_owned());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_starts_a_line() {
        assert_eq!(
            task(" /Ratchet: fix it\r\nplease", "/ratchet").unwrap(),
            "fix it\nplease"
        );
        assert_eq!(
            task("> it fails\n/ratchet why?", "/ratchet").unwrap(),
            "> it fails\nwhy?"
        );
        assert_eq!(
            task("```\n/ratchet no\n```\n/ratchet yes", "/ratchet").unwrap(),
            "```\n/ratchet no\n```\nyes"
        );
    }

    #[test]
    fn talk_about_the_command_is_not_the_command() {
        for comment in [
            "> /ratchet fix",
            "~~~\n/ratchet fix\n~~~",
            "```\n/ratchet fix",
            "Like so:\n\n    /ratchet fix",
            "`/ratchet fix`",
            "<!--\n/ratchet fix\n-->",
            "try /ratchet fix",
            "/ratchetd fix",
            "/ratcheé",
        ] {
            assert_eq!(task(comment, "/ratchet"), None, "{comment}");
        }
    }
}
