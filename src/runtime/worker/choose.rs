//! Chooses, for an agent that has several repositories, the one that a request is about.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use ratchetd_core::event::{RepoName, RepoPattern, Verdict};
use ratchetd_core::fault::Fault;
use ratchetd_core::message::Destination;
use ratchetd_core::run::{Fact, Run, Stop, Subject};
use ratchetd_core::text::join;
use regex::Regex;

use super::Worker;
use super::perform::Interruption;

const MOST_QUESTIONS: usize = 3;
const MOST_OFFERED: usize = 15;

impl Worker {
    pub(super) async fn choose(
        &self,
        run: &Run,
        choices: &[RepoPattern],
    ) -> Result<Fact, Interruption> {
        let answers = run.answers_on_repository();
        let words = match answers.last() {
            None => &run.request.text,
            Some(answer) if answer.verdict == Verdict::Said || !answer.note.is_empty() => {
                &answer.note
            }
            Some(answer) => {
                let story = answer.story();
                return Err(Interruption::Stop(Stop::Rejected { story }));
            }
        };
        let mut all = BTreeSet::new();
        for pattern in choices {
            all.extend(
                self.services
                    .forge(pattern.forge())?
                    .repositories(pattern)
                    .await?,
            );
        }
        // A word such as "docs" in a follow-up does not move the thread to the repository of that name.
        let stays = run.thread_repo.as_ref().filter(|it| all.contains(it));
        let mut named = named_in_full(words, &all);
        if named.is_empty() {
            named = match stays {
                Some(repo) => vec![repo],
                None => named_in_short(words, &all),
            };
        }
        if named.is_empty() {
            named = all.iter().collect();
        }
        if let [only] = named[..] {
            return Ok(Fact::Chose(only.clone()));
        }
        let can_ask = Destination::of(&run.request.origin)
            .is_some_and(|to| to.is_chat() || matches!(to, Destination::Mail(_)));
        if named.is_empty() || !can_ask || answers.len() >= MOST_QUESTIONS {
            let cause = format!(
                "the request does not name just one of the repositories {} that the daemon can read",
                join(choices, ", ")
            );
            let cure = "Name one as owner/name. `ratchetd doctor` lists them.";
            return Err(Fault::permanent(cause, cure).into());
        }
        Err(Interruption::Ask(Subject::Repository {
            more: named.len().saturating_sub(MOST_OFFERED),
            offered: named.into_iter().take(MOST_OFFERED).cloned().collect(),
        }))
    }
}

/// The runs of characters that a repository's name can have, in small letters, with `/` as part of a word.
fn words_of(text: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\w./-]*\w").expect("the pattern is valid"));
    let words = WORD.find_iter(text).map(|word| word.as_str());
    words.map(|word| word.to_lowercase()).collect()
}

/// As `owner/name`, by itself or in a link.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_only_as_a_whole() {
        let all = ["acme/api", "acme/api-docs", "acme/Web.js"];
        let all = all
            .map(|it| RepoName::try_from(it.to_owned()).unwrap())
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
