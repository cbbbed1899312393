//! Chooses, for an agent that has several repositories, the one that a request is about.

use std::collections::BTreeSet;

use ratchetd_core::event::{RepoName, RepoPattern, Verdict, mentioned_repositories};
use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Fact, Run, Stop, Subject};
use ratchetd_core::text::join;

use super::interruption::Interruption;
use crate::runtime::worker::Worker;

const MAX_QUESTIONS: usize = 3;
const MAX_OFFERED: usize = 15;

impl Worker {
    pub(super) async fn choose_repository(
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
                let explanation = answer.describe();
                return Err(Interruption::Stop(Stop::Rejected { explanation }));
            }
        };
        let mut all = BTreeSet::new();
        for pattern in choices {
            let forge = self.services.forge(pattern.forge())?;
            all.extend(forge.repositories(pattern).await?);
        }
        let git_url = |repo: &RepoName| Some(self.services.forge(repo.forge()).ok()?.git_url(repo));
        let named = mentioned_repositories(words, &all, run.repository.previous.as_ref(), git_url);
        if let [only] = named[..] {
            return Ok(Fact::RepositoryChosen(only.clone()));
        }
        let can_ask = run
            .request
            .origin
            .destination()
            .is_some_and(|to| to.takes_answers());
        if named.is_empty() || !can_ask || answers.len() >= MAX_QUESTIONS {
            let is_one_forge = choices
                .windows(2)
                .all(|pair| pair[0].forge() == pair[1].forge());
            let name = |pattern: &RepoPattern| {
                if is_one_forge {
                    pattern.path().to_owned()
                } else {
                    format!("{}:{}", pattern.forge().id, pattern.path())
                }
            };
            let cause = format!(
                "the request does not name just one of the repositories {} that the daemon can read",
                join(choices.iter().map(name), ", ")
            );
            let cure = if is_one_forge {
                "Name one as owner/name. `ratchetd doctor` lists them."
            } else {
                "Name one as forge:owner/name, or link to it. `ratchetd doctor` lists them."
            };
            return Err(Fault::permanent(cause, cure).into());
        }
        Err(Interruption::Ask(Subject::Repository {
            more: named.len().saturating_sub(MAX_OFFERED),
            offered: named.into_iter().take(MAX_OFFERED).cloned().collect(),
        }))
    }
}
