//! Tells what a sender wrote from the earlier mail that their client quoted or forwarded below it.

use regex::regex;

/// Returns the sender's words, and the earlier mail that follows them. A quotation that the sender answers further
/// down stays in place, where its `>` marks it.
pub fn split(text: &str) -> (String, String) {
    let lines: Vec<&str> = text.lines().collect();
    let copy_start = (0..lines.len())
        .find(|index| starts_copy(&lines[*index..]))
        .unwrap_or(lines.len());
    let (own, history) = lines.split_at(last_quotation_start(&lines[..copy_start]));
    let text_of = |lines: &[&str]| lines.join("\n").trim().to_owned();
    (text_of(own), text_of(history))
}

/// Whether `lines` start with a copy of another mail, which runs to the end and has no `>` before its lines.
fn starts_copy(lines: &[&str]) -> bool {
    let divider =
        regex!(r"(?i)^(?:-{2,} ?(?:forwarded|original) message ?-{2,}|begin forwarded message:)$");
    // Clients translate these headers, and some put a line of dashes or underscores above them.
    let rule = regex!(r"^(?:_{10,}|-{3,}.*-{3,})$");
    let sender = regex!(r"^\*?(?:From|Von|De|Da|Van|Från|Fra|Od|От|发件人|差出人)\s?[:：]");
    let header = regex!(r"^\*?\p{L}[\p{L} -]{0,20}[:：]");

    let mut lines = lines.iter().map(|line| line.trim()).peekable();
    if lines.peek().is_some_and(|line| divider.is_match(line)) {
        return true;
    }
    lines.next_if(|line| rule.is_match(line));
    // Two more headers tell a mail from a note such as "From: Berlin", "To: Paris".
    lines.next().is_some_and(|line| sender.is_match(line))
        && lines.take(2).filter(|line| header.is_match(line)).count() == 2
}

/// Returns where the quotation that ends `lines` starts, with the line that says who wrote it. If they end with the
/// sender's words, it returns their length.
fn last_quotation_start(lines: &[&str]) -> usize {
    let is_own = |line: &&str| !line.trim().is_empty() && !line.starts_with('>');
    let last_own = lines.iter().rposition(is_own);
    let Some(last_own) = last_own else {
        return 0;
    };
    if !lines[last_own..].iter().any(|line| line.starts_with('>')) {
        return lines.len();
    }
    // An attribution has a time or a year. "Please fix this:" has none, and is the sender's own.
    let attribution = regex!(r"(?:\d:\d\d|\b20\d\d\b).*(?:@|wrote|schrieb|écrit|escribió).*:\s*$");
    if attribution.is_match(lines[last_own]) {
        return last_own;
    }
    // Plain mail wraps a long attribution.
    if let Some(before) = last_own.checked_sub(1)
        && lines[before].starts_with("On ")
        && attribution.is_match(&lines[before..=last_own].join(" "))
    {
        return before;
    }
    last_own + 1
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn earlier_mail_is_told_from_the_senders_words() {
        for history in [
            "On Mon, 4 Jan 2027 at 09:00, Bob <bob@acme.test> wrote:\n\n> Delete it.\n>\n> > Why?",
            "On Mon, 4 Jan 2027 at 09:00, Bob <\nbob@acme.test> wrote:\n> Delete it.",
            "---------- Forwarded message ---------\nFrom: Bob\n\nDelete it.",
            "________________\nVon: Bob\nGesendet: Montag\nAn: Ann\n\nDelete it.",
            "From: Bob\nSent: Monday\nTo: Ann\n\nDelete it.",
            "> Delete it.",
        ] {
            let expected = ("Is this right:".to_owned(), history.to_owned());
            assert_eq!(split(&format!("Is this right:\n\n{history}\n")), expected);
        }
    }

    #[test]
    fn an_answer_between_quotations_and_a_note_with_colons_stay_whole() {
        for own in [
            "> Which one?\nThe first.\n> When?\nNow.",
            "Book it.\nFrom: Berlin\nTo: Paris",
        ] {
            assert_eq!(split(own), (own.to_owned(), String::new()));
        }
    }
}
