//! What leaves a run for a forge: attempts that are pushed for CI, and the best attempt with its pull request.

use super::{Attempt, BRANCH_PREFIX, Fact, Phase, Pull, Push, Run, Stop, Subject, Withheld};
use crate::event::{Repository, Timestamp};
use crate::harness::Harness;

#[derive(Clone, Debug, Default)]
pub struct Publishing {
    /// The pull request that the thread's earlier runs made or added to.
    pub thread_pull: Option<Pull>,
    pub ci_wait: Option<CiWait>,
    /// How many times the best attempt was carried over to a branch that had moved.
    pub rebases: u32,
    pub pushed: Option<Push>,
    pub proposed: Option<Pull>,
    pub withheld: Option<Withheld>,
    /// The digest of the attempt that a person has allowed to be published.
    approved: Option<String>,
}

/// An attempt that is waiting for the forge's checks.
#[derive(Clone, Debug)]
pub struct CiWait {
    pub push: Push,
    pub since: Timestamp,
    /// Why the run last had to go on waiting.
    pub last_seen: Option<String>,
}

impl Publishing {
    pub(super) fn latest_pull(&self) -> Option<&Pull> {
        self.proposed.as_ref().or(self.thread_pull.as_ref())
    }
}

impl Run {
    pub fn may_have_pushed(&self) -> bool {
        matches!(self.phase, Phase::Pushing(_)) || self.publishing.pushed.is_some()
    }

    /// The approval to ask for before the run ends with `stop`, if it needs one.
    pub(super) fn publishing_gate(&self, stop: &Stop, harness: &Harness) -> Option<Subject> {
        let is_gated = harness.approvals.publish && !self.request.is_dry && stop.publishes(self);
        if !is_gated || self.is_approved(self.best()) {
            return None;
        }
        let was_fully_graded =
            matches!(stop, Stop::Passed | Stop::Answered | Stop::FellShort { .. });
        Some(Subject::Publishing {
            stop: stop.clone(),
            may_retry: was_fully_graded && self.attempts_left(harness) > 0,
        })
    }

    /// Whether a change has to be pushed before the run ends with `stop`.
    pub(super) fn has_change_to_publish(&self, stop: &Stop) -> bool {
        // A merge that keeps only the base's side has no diff, but the conflict remains until it is pushed.
        let is_merge = self.base_merge().is_some();
        let has_change = self
            .best()
            .is_some_and(|best| is_merge || !best.diff.is_empty());
        let was_tried = self.publishing.pushed.is_some() || self.publishing.withheld.is_some();
        stop.publishes(self)
            && has_change
            && self.pinned_remote().is_some()
            && !self.request.is_dry
            && !was_tried
    }

    /// Whether the publishing gate, if there is one, has opened for the last attempt.
    pub fn may_push_for_checks(&self, harness: &Harness) -> bool {
        !harness.approvals.publish || self.is_approved(self.attempts.last())
    }

    fn is_approved(&self, attempt: Option<&Attempt>) -> bool {
        self.publishing.approved == attempt.map(Attempt::digest)
    }

    pub(super) fn approve_best_attempt(&mut self) {
        self.publishing.approved = self.best().map(Attempt::digest);
    }

    pub(super) fn approve_last_attempt(&mut self) {
        self.publishing.approved = self.attempts.last().map(Attempt::digest);
    }

    /// The branch on which CI checks the current attempt.
    pub fn checks_branch(&self) -> String {
        format!("{BRANCH_PREFIX}checks/{}-{}", self.id, self.attempts.len())
    }

    /// The branches for CI that may be left behind if the run ends now, its sub-agents' included.
    pub fn open_checks_branches(&self) -> Vec<(Repository, String)> {
        let children = self.open_children().map(|(_, child)| child);
        let mut branches: Vec<_> = children.flat_map(Self::open_checks_branches).collect();
        if let Some(remote) = self.pinned_remote()
            && self.may_have_pushed_for_checks()
        {
            let repo = match self.request.origin.repository() {
                Some(repo) if repo.name == remote.repo => repo.clone(),
                _ => Repository::named(&remote.repo),
            };
            branches.push((repo, self.checks_branch()));
        }
        branches
    }

    /// A push can land before it is recorded, so every change that is being graded counts.
    fn may_have_pushed_for_checks(&self) -> bool {
        let is_grading = matches!(self.phase, Phase::Grading { .. });
        let last = self.attempts.last();
        let has_change = last.is_some_and(|attempt| !attempt.diff.is_empty());
        self.publishing.ci_wait.is_some() || (is_grading && has_change && !self.request.is_dry)
    }

    pub(super) fn fold_publishing(
        &mut self,
        fact: &Fact,
        at: Timestamp,
        phase: Phase,
    ) -> Option<Phase> {
        match (fact, phase) {
            (Fact::PushedForChecks(push), phase @ Phase::Grading { .. }) => {
                self.publishing.ci_wait = Some(CiWait {
                    push: push.clone(),
                    since: at,
                    last_seen: None,
                });
                Some(phase)
            }
            // Any step can wait, but only a wait for CI has something to remember.
            (Fact::Waiting { why, .. }, phase) => {
                if let Some(wait) = &mut self.publishing.ci_wait {
                    wait.last_seen = Some(why.clone());
                }
                Some(phase)
            }
            (Fact::PublishingDecided(stop), _) => Some(Phase::Pushing(stop.clone())),
            (
                Fact::Rebased {
                    commit,
                    changes,
                    diff,
                    branch_point,
                },
                Phase::Pushing(_),
            ) => {
                let answer = self.best()?.answer.clone();
                self.move_pin(commit, branch_point.as_ref())?;
                self.changes.clone_from(changes);
                self.publishing.rebases += 1;
                // An attempt with no grade would leave a hole in the errors, and is of no more use.
                self.attempts.retain(|attempt| attempt.error.is_some());
                self.grading.first_eligible = self.attempts.len();
                Some(self.add_attempt(answer, diff.clone(), at))
            }
            (Fact::Pushed(push), Phase::Pushing(stop)) => {
                self.publishing.pushed = Some(push.clone());
                Some(Phase::Proposing(stop, push.clone()))
            }
            (Fact::Withheld(why), Phase::Pushing(stop)) => {
                self.publishing.withheld = Some(why.clone());
                Some(Phase::Stopping(stop))
            }
            (Fact::Proposed(pull), Phase::Proposing(stop, _)) => {
                self.publishing.proposed = Some(pull.clone());
                Some(Phase::Stopping(stop))
            }
            _ => None,
        }
    }

    fn move_pin(&mut self, commit: &str, branch_point: Option<&String>) -> Option<()> {
        let pin = self.pin.as_mut()?;
        commit.clone_into(&mut pin.commit);
        if let Some(remote) = &mut pin.remote
            && let Some(branch_point) = branch_point
        {
            remote.branch_point = Some(branch_point.clone());
        }
        Some(())
    }
}
