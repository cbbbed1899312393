//! Makes a request from what was written about a commit, without what gives the answer away or leads to it.

use regex::{Captures, regex};

use crate::markdown::visible_text;
use crate::text::{clip, join};

const MAX_REQUEST_BYTES: usize = 20_000;

/// The names by which the answer could be looked up.
pub struct Leads<'a> {
    /// The commit, and those that it merges.
    pub commits: Vec<&'a str>,
    pub pull: Option<u64>,
}

pub fn subject_of(message: &str) -> &str {
    message.lines().next().unwrap_or_default().trim()
}

/// Returns what a report calls a commit. The subject of GitHub's merge names only a branch, and its body has the title.
pub fn title_of(message: &str) -> String {
    let merge = regex!(r"\AMerge pull request (#\d+) from .*\n\s*(\S.*)");
    match merge.captures(message) {
        Some(found) => format!("{} ({})", found[2].trim(), &found[1]),
        None => subject_of(message).to_owned(),
    }
}

/// The answer to a revert is in the history that the agent is given.
pub fn is_revert(message: &str) -> bool {
    regex!(r#"\A(?:Revert "|[Rr]evert(?:\(.*?\))?!?: )|\A.*\n\n(?:This reverts commit|Revert ")"#)
        .is_match(message)
}

/// Returns the number that a forge puts in the subject when it merges or squashes a pull request.
pub fn pull_number(message: &str) -> Option<u64> {
    let number = regex!(
        r"^(?:Merge pull request|Auto merge of|Merge) #(\d+)|^Merge pull request '.*' \(#(\d+)\)|\(#(\d+)\)$"
    );
    let (_, [number]) = number.captures(subject_of(message))?.extract();
    number.parse().ok()
}

/// Joins a commit's message with those of the commits that it `merged`. A subject that only says "merge" is dropped.
pub fn join_messages(message: &str, merged: &[&str]) -> String {
    let subject = subject_of(message);
    let only_says_merge = regex!(
        r"^(?:Merge (?:pull request|(?:remote-tracking )?branch|tag|commit|#\d|[0-9a-f]{7,} into)|Auto merge of)"
    );
    let mut own = message.trim().to_owned();
    if only_says_merge.is_match(subject) {
        // Gitea quotes the pull request's title in the subject.
        let quoted = regex!(r"^Merge pull request '(.*)' \(#").captures(subject);
        let title = quoted.as_ref().map_or("", |found| &found[1]);
        let body = own.split_once('\n').map_or("", |(_, body)| body);
        own = format!("{title}\n{body}").trim().to_owned();
    }
    // The body of a merge often repeats the subject of its one commit.
    if merged.iter().any(|other| subject_of(other) == own) {
        own.clear();
    }
    let messages = [own.as_str()].into_iter().chain(merged.iter().copied());
    join(messages.map(str::trim), "\n\n").trim().to_owned()
}

/// Returns `None` if no words are left.
pub fn clean(text: &str, leads: &Leads<'_>) -> Option<String> {
    let text = without_patches(&text.replace("\r\n", "\n"));
    let text = without_trailers(&visible_text(&text));
    let text = without_leads(&text, leads);
    let text = regex!(r"(?m)[ \t]+$").replace_all(&text, "");
    let text = regex!(r"\n{3,}").replace_all(&text, "\n\n");
    let has_words = text.contains(char::is_alphabetic);
    has_words.then(|| clip(text.trim(), MAX_REQUEST_BYTES).into_owned())
}

fn without_patches(text: &str) -> String {
    let block = regex!(r"(?ms)^[ \t]*(?:```|~~~)+([^\n]*)\n(.*?)(?:^[ \t]*(?:```|~~~)+[ \t]*$|\z)");
    let unless_patch = |found: &Captures<'_>| {
        let is_patch = matches!(found[1].trim(), "diff" | "patch" | "suggestion")
            || regex!(r"(?m)^\s*(?:diff --git |@@ -\d)").is_match(&found[2]);
        if is_patch { "" } else { &found[0] }.to_owned()
    };
    let text = block.replace_all(text, unless_patch);
    let bare_patch = regex!(
        r"(?m)^(?:diff --git |--- \S.*\n\+\+\+ |@@ -\d).*(?:\n+(?:[-+ @\\]|index |diff --git |(?:new|old|deleted) (?:file )?mode).*)*"
    );
    bare_patch.replace_all(&text, "").into_owned()
}

fn without_trailers(text: &str) -> String {
    let trailer = regex!(
        r"(?imx)^[\ \t]*(?:
            (?: [a-z-]+-by | reviewed-on | change-id | pr-url | pull[-\ ]request | git-svn-id | cc | [a-z-]+-(?:rev)?id
              | differential\ revision ):\ .*
            | (?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|refs?|link):?(?:[\ ,]+(?:[\w./-]*\#\d+|gh-\d+|https?://\S+))+\.?
            | \(cherry\ picked\ from\ commit\ \w+\)
        )[\ \t]*$\n?"
    );
    trailer.replace_all(text, "").into_owned()
}

fn without_leads(text: &str, leads: &Leads<'_>) -> String {
    let address = regex!(
        r"https?://[^\s)>\]]*?(?:/(?:pulls?|pull-requests|merge_requests|commits?|compare)/[^\s)>\]]+|\.(?:patch|diff)\b)"
    );
    let text = address.replace_all(text, "");
    let text = regex!(r"\[([^\]]*)\]\(\)").replace_all(&text, "$1");
    let text = regex!(r"(?m) *\(#\d+\)$").replace_all(&text, "");
    let unless_lead = |found: &Captures<'_>| {
        let word = &found[0];
        let is_lead = match word.strip_prefix('#') {
            Some(number) => leads.pull.is_some_and(|pull| pull.to_string() == number),
            None => leads.commits.iter().any(|commit| commit.starts_with(word)),
        };
        if is_lead { "" } else { word }.to_owned()
    };
    let reference = regex!(r"#\d+\b|\b[0-9a-f]{7,64}\b");
    reference.replace_all(&text, unless_lead).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_loses_what_leads_to_the_answer_and_keeps_the_rest() {
        let leads = Leads {
            commits: vec!["abc1234def"],
            pull: Some(12),
        };
        for (text, expected) in [
            (
                "Fix it (#12)\r\n\r\nFixes #3, #4\r\nSigned-off-by: A <a@b>",
                Some("Fix it"),
            ),
            (
                "Since 1234567, see #3 and #12 abc1234",
                Some("Since 1234567, see #3 and"),
            ),
            (
                "See [this](https://x.test/a/b/pull/12/files).",
                Some("See this."),
            ),
            (
                "Do:\n```diff\n-a\n+b\n```\n```\nf(1)\n```",
                Some("Do:\n\n```\nf(1)\n```"),
            ),
            (
                "Do:\n\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n\n+b\nThanks",
                Some("Do:\n\nThanks"),
            ),
            (
                "Note: it fails.\n- one\n- two",
                Some("Note: it fails.\n- one\n- two"),
            ),
            ("Closes #3\n\n<!-- Describe it -->", None),
        ] {
            assert_eq!(clean(text, &leads).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn a_merge_gives_way_to_its_title_and_its_commits() {
        for (message, number, expected) in [
            (
                "Merge pull request #5 from a/b\n\nTitle",
                Some(5),
                "Title\n\nOne\n\nWhy",
            ),
            (
                "Merge pull request #5 from a/b\n\nOne",
                Some(5),
                "One\n\nWhy",
            ),
            (
                "Merge pull request 'Title' (#6) from b into main",
                Some(6),
                "Title\n\nOne\n\nWhy",
            ),
            ("Merge branch 'b'", None, "One\n\nWhy"),
            (
                "Merge sorted lists (#7)",
                Some(7),
                "Merge sorted lists (#7)\n\nOne\n\nWhy",
            ),
        ] {
            assert_eq!(pull_number(message), number);
            assert_eq!(join_messages(message, &["One\n\nWhy\n"]), expected);
        }
    }
}
