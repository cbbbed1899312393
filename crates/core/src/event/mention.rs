//! Finds the repository that a request is about.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::RepoName;

/// Returns those of `all` that `text` may mean. If it names none and the thread has none, that is all of them.
pub fn mentioned_repositories<'a>(
    text: &str,
    all: &'a BTreeSet<RepoName>,
    thread_repo: Option<&RepoName>,
) -> Vec<&'a RepoName> {
    let in_full = named_in_full(text, all);
    if !in_full.is_empty() {
        return in_full;
    }
    // A word such as "docs" in a follow-up does not move the thread to the repository of that name.
    if let Some(repo) = thread_repo.and_then(|repo| all.get(repo)) {
        return vec![repo];
    }
    let in_short = named_in_short(text, all);
    if in_short.is_empty() {
        all.iter().collect()
    } else {
        in_short
    }
}

/// Finds those that are written as `owner/name`, alone or in a link.
fn named_in_full<'a>(text: &str, all: &'a BTreeSet<RepoName>) -> Vec<&'a RepoName> {
    let words = words_of(text);
    let is_named = |repo: &&RepoName| {
        let name = format!("/{repo}/").to_lowercase();
        let as_path = |word: &String| format!("/{}/", word.trim_end_matches(".git"));
        words.iter().any(|word| as_path(word).contains(&name))
    };
    all.iter().filter(is_named).collect()
}

fn named_in_short<'a>(text: &str, all: &'a BTreeSet<RepoName>) -> Vec<&'a RepoName> {
    let words = words_of(text);
    let is_named = |repo: &&RepoName| words.contains(&repo.owner_and_name().1.to_lowercase());
    all.iter().filter(is_named).collect()
}

/// Splits `text` into lower-case words. A word can hold whatever `owner/name` can.
fn words_of(text: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\w./-]*\w").expect("the pattern is valid"));
    let words = WORD.find_iter(text).map(|word| word.as_str());
    words.map(|word| word.to_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::join;

    #[test]
    fn a_name_counts_only_as_a_whole() {
        let all = ["acme/api", "acme/api-docs", "acme/Web.js"];
        let all = all
            .map(|name| RepoName::try_from(name.to_owned()).unwrap())
            .into();
        for (text, in_full, in_short) in [
            (
                "see <https://forge.test/acme/api-docs/pull/3|this>",
                "acme/api-docs",
                "",
            ),
            ("in ACME/API, please.", "acme/api", ""),
            ("git@forge.test:acme/api.git", "acme/api", ""),
            ("acme/api#12 and `web.js`", "acme/api", "acme/Web.js"),
            ("fix api-docs.", "", "acme/api-docs"),
            ("a rapid fix to src/api/x.py, as in notacme/api", "", ""),
        ] {
            assert_eq!(join(named_in_full(text, &all), " "), in_full, "{text}");
            assert_eq!(join(named_in_short(text, &all), " "), in_short, "{text}");
        }
    }
}
