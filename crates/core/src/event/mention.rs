//! Finds the repository that a request is about.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{RepoName, Service};

/// Returns those of `all` that `text` may mean. If it names none and the thread has none, that is all of them.
///
/// `git_url` gives a repository's address, or `None` if its forge is not configured.
pub fn mentioned_repositories<'a>(
    text: &str,
    all: &'a BTreeSet<RepoName>,
    thread_repo: Option<&RepoName>,
    git_url: impl Fn(&RepoName) -> Option<String>,
) -> Vec<&'a RepoName> {
    let mut in_full = named_in_full(text, all);
    if !in_full.is_empty() {
        in_full.retain(|repo| {
            let forges = named_forges(text, repo, &git_url);
            match thread_repo {
                _ if !forges.is_empty() => forges.contains(&repo.forge()),
                // The thread's own name, with no forge, does not move the thread to another forge.
                Some(own) if all.contains(own) && own.on(repo.forge()).is(repo) => own.is(repo),
                _ => true,
            }
        });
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

/// Finds the forges on which `text` puts a repository of this name, with a link or as in `gitea:owner/name`.
fn named_forges(
    text: &str,
    repo: &RepoName,
    git_url: impl Fn(&RepoName) -> Option<String>,
) -> Vec<Service> {
    let text = text.to_lowercase();
    let is_written = |name: &str| {
        let goes_on = |c: char| c.is_alphanumeric() || "-_".contains(c);
        let name = name.to_lowercase();
        text.split(&name)
            .skip(1)
            .any(|rest| !rest.starts_with(goes_on))
    };
    let is_named = |forge: &Service| {
        let url = git_url(&repo.on(*forge)).unwrap_or_default();
        let link = url.trim_end_matches(".git").split_once("://");
        is_written(&format!("{}:{repo}", forge.id))
            || link.is_some_and(|(_, link)| is_written(link))
    };
    Service::FORGES.iter().copied().filter(is_named).collect()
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
    fn a_prefix_a_link_or_the_thread_tells_two_forges_apart() {
        let name = |text: &str| RepoName::try_from(text.to_owned()).unwrap();
        let all = ["acme/api", "gitea:acme/api", "acme/web"].map(name).into();
        let git_url =
            |repo: &RepoName| Some(format!("https://{}.test/{repo}.git", repo.forge().id));
        for (text, thread, expected) in [
            ("fix acme/api", None, "acme/api gitea:acme/api"),
            (
                "fix the github job in acme/api",
                None,
                "acme/api gitea:acme/api",
            ),
            ("`Gitea:acme/api`", None, "gitea:acme/api"),
            ("github:acme/api", Some("gitea:acme/api"), "acme/api"),
            (
                "see https://gitea.test/acme/api/pulls/3",
                None,
                "gitea:acme/api",
            ),
            (
                "and in acme/api too",
                Some("gitea:acme/api"),
                "gitea:acme/api",
            ),
            ("now acme/web", Some("gitea:acme/api"), "acme/web"),
            ("gitea:acme/web", None, ""),
            ("https://gitea.test/acme/web", None, ""),
        ] {
            let found = mentioned_repositories(text, &all, thread.map(name).as_ref(), git_url);
            let found = found.into_iter().map(RepoName::qualified);
            assert_eq!(join(found, " "), expected, "{text}");
        }
    }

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
