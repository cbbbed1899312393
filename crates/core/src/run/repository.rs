//! Which repository a run works in, and at which commit.

use super::{Fact, Phase, Pull, Remote, Run};
use crate::event::RepoName;
use crate::harness::Harness;

/// The choice that an agent with several repositories makes among them.
#[derive(Clone, Debug, Default)]
pub struct RepositoryChoice {
    /// The repository that the thread last worked in.
    pub previous: Option<RepoName>,
    /// The repository that this run works in.
    pub chosen: Option<RepoName>,
}

impl RepositoryChoice {
    pub(super) fn latest(&self) -> Option<&RepoName> {
        self.chosen.as_ref().or(self.previous.as_ref())
    }
}

impl Run {
    /// Whether the run has a repository, and has yet to choose its commit.
    pub fn needs_pin(&self, harness: &Harness) -> bool {
        let has_repository = harness.workspace_config.repo.is_some()
            || self.repository.chosen.is_some()
            || self.request.origin.repository().is_some();
        has_repository && self.pin.is_none()
    }

    /// Where on a forge the pinned commit came from.
    pub fn pinned_remote(&self) -> Option<&Remote> {
        self.pin.as_ref()?.remote.as_ref()
    }

    /// The open pull request whose head the run works on.
    pub fn pinned_pull(&self) -> Option<&Pull> {
        self.pinned_remote()?.pull.as_ref()
    }

    pub(super) fn needs_repository_choice(&self, harness: &Harness) -> bool {
        !harness.workspace_config.repo_choices.is_empty()
            && self.repository.chosen.is_none()
            && self.pin.is_none()
            && self.request.origin.repository().is_none()
    }

    pub(super) fn fold_repository(&mut self, fact: &Fact, phase: Phase) -> Option<Phase> {
        match (fact, &phase) {
            (Fact::RepositoryChosen(repo), Phase::Thinking) => {
                self.repository.chosen = Some(repo.clone());
                self.questions.discard_answers();
            }
            (Fact::Pinned(pin), _) if self.pin.is_none() => {
                self.pin = Some((**pin).clone());
                self.begin_merge();
            }
            _ => return None,
        }
        Some(phase)
    }
}
