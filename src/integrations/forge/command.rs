//! Finds a command such as `/ratchet` in a comment.

use ratchetd_core::markdown::{code_and_html, covers};
use regex::regex;

/// These may follow a command, as in `/ratchet: fix it`.
const SEPARATORS: [char; 2] = [':', ','];

/// Returns the comment without `command`, if one of its lines starts with that.
///
/// Code and HTML comments do not count. Neither does a quoted line, because it starts with `>`.
pub fn find_task(comment: &str, command: &str) -> Option<String> {
    let comment = comment.replace("\r\n", "\n");
    let command = command.trim();
    let start = find_command(&comment, command)?;
    let before = &comment[..start];
    let after = comment[start + command.len()..]
        .trim_start_matches(SEPARATORS)
        .trim_start();
    Some(format!("{before}{after}").trim().to_owned())
}

/// Returns the comment without its mention of `login`, if it has one outside code, HTML and quotations.
pub fn without_mention(comment: &str, login: &str) -> Option<String> {
    // People write an App's name without the suffix that its account has.
    let name = login.trim_end_matches("[bot]");
    let (code, html) = code_and_html(comment);
    for found in
        regex!(r"(?:^|[^\w/@.-])(@([\w-]+)(?:\[bot\])?(/\w)?[:,]? ?)").captures_iter(comment)
    {
        let mention = found.get(1)?;
        let start = mention.start();
        let line = comment[..start].rsplit('\n').next()?;
        let is_team = found.get(3).is_some();
        let is_shown_as_prose =
            !line.trim_start().starts_with('>') && !covers(&code, start) && !covers(&html, start);
        if found[2].eq_ignore_ascii_case(name) && !is_team && is_shown_as_prose {
            return Some(format!(
                "{}{}",
                &comment[..start],
                &comment[mention.end()..]
            ));
        }
    }
    None
}

/// Returns the byte offset of the first `command` that counts.
fn find_command(comment: &str, command: &str) -> Option<usize> {
    let (code, html) = code_and_html(comment);
    let mut line_end = 0;
    for line in comment.split_inclusive('\n') {
        line_end += line.len();
        let text = line.trim_start();
        let start = line_end - text.len();
        if starts_with_command(text, command) && !covers(&code, start) && !covers(&html, start) {
            return Some(start);
        }
    }
    None
}

fn starts_with_command(text: &str, command: &str) -> bool {
    let Some((first_word, rest)) = text.split_at_checked(command.len()) else {
        return false;
    };
    let is_whole_word =
        rest.is_empty() || rest.starts_with(char::is_whitespace) || rest.starts_with(SEPARATORS);
    is_whole_word && first_word.eq_ignore_ascii_case(command)
}

/// Whether a reply dismisses the finding that it is under. It asks for no work.
pub fn is_dismissal(body: &str) -> bool {
    regex::regex!(r"(?i)\A\s*/?dismiss(?:[.!]?\s*\z|\s*[:,\r\n]|\. )").is_match(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_starts_a_line() {
        assert_eq!(
            find_task(" /Ratchet: fix it\r\nplease", "/ratchet").unwrap(),
            "fix it\nplease"
        );
        assert_eq!(
            find_task("> it fails\n/ratchet why?", "/ratchet").unwrap(),
            "> it fails\nwhy?"
        );
        assert_eq!(
            find_task("```\n/ratchet no\n```\n/ratchet yes", "/ratchet").unwrap(),
            "```\n/ratchet no\n```\nyes"
        );
    }

    #[test]
    fn a_mention_counts_anywhere_in_prose() {
        let task = |comment| without_mention(comment, "our-app[bot]");
        assert_eq!(task("@Our-App, fix it").unwrap(), "fix it");
        assert_eq!(
            task("> why?\n\nFix it, @our-app[bot] please").unwrap(),
            "> why?\n\nFix it, please"
        );
        for comment in [
            "> @our-app fix",
            "`@our-app`",
            "@our-apple",
            "me@our-app",
            "@our-app/team",
            "<!-- @our-app -->",
        ] {
            assert_eq!(task(comment), None, "{comment}");
        }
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
            assert_eq!(find_task(comment, "/ratchet"), None, "{comment}");
        }
    }
}
