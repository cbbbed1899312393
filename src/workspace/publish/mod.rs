//! Puts a run's best attempt on its forge: one commit, never forced and never on the default branch.
//!
//! Each step may happen twice. The commit is a pure function of the journal and the branch is named after the
//! run, so a second push changes nothing, and a second proposal finds the first. Only the signature and people's names
//! come from elsewhere, and a commit that differs only in those counts as the same.

mod credit;
mod dialect;
mod rebase;
mod wording;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, OnUnmet};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{
    Attempt, BRANCH_PREFIX, Fact, Pull, PullState, Push, Report, Run, Stop, Withheld,
};

use self::dialect::Dialect;
use super::{Commit, Pushed, Remote, Repositories, Workspace, adds_secret};
use crate::ports::NewPull;

const MAX_REBASES: u32 = 3;

pub struct Publisher<'a> {
    pub run: &'a Run,
    pub stop: &'a Stop,
    pub attempt: &'a Attempt,
    pub harness: &'a Harness,
    pub repositories: &'a Repositories,
    pub remote: Remote<'a>,
    /// The whole commit that the run is pinned to, unchanged.
    pub base: Workspace<'a>,
    pub target: &'a ratchetd_core::run::Remote,
    pub redactor: &'a Redactor,
}

impl Publisher<'_> {
    fn is_met(&self) -> bool {
        matches!(self.stop, Stop::Passed | Stop::Answered)
    }

    fn dialect(&self) -> &'static Dialect {
        Dialect::of(self.remote.repo.forge())
    }

    pub async fn push(&self) -> Result<Fact, Fault> {
        let Self {
            run,
            attempt,
            remote,
            target,
            ..
        } = self;
        let withhold = |why| Ok(Fact::Withheld(why));
        let branch = match &target.pull {
            Some(pull) => pull.branch.clone(),
            None => format!("{BRANCH_PREFIX}{}/{}", run.request.agent(), run.id),
        };
        if let Some(why) = self.reason_to_withhold(&branch) {
            return withhold(why);
        }
        let parent = self.base.commit().unwrap_or_default();
        let merged_into = run.base_merge().map(|merge| merge.head.as_str());
        let message = match &target.pull {
            Some(pull) if merged_into.is_some() => format!("Merge {} into {branch}\n", pull.base),
            Some(_) | None => wording::commit_message(self, self.credit().await?.as_deref()),
        };
        let commit = Commit {
            parent,
            changes: &attempt.changes,
            message: &message,
            author: &self.harness.workspace_config.publish.author,
            at: attempt.at,
        };
        let (push, tip) = remote.merge_commit_for(branch, merged_into, commit).await?;
        if let Some(tip) = &tip
            && remote.contains(tip, &push.commit).await
        {
            return Ok(Fact::Pushed(push));
        }
        if let Some(pull) = &target.pull {
            let is_open =
                remote.client.pull(&remote.repo, pull.number).await?.state == PullState::Open;
            match tip {
                _ if !is_open => return withhold(Withheld::Closed),
                None => return withhold(Withheld::Closed),
                Some(tip) if tip == merged_into.unwrap_or(parent) => {}
                // The new head gets a merge of its own, if it still conflicts.
                Some(_) if merged_into.is_some() => return withhold(Withheld::KeepsMoving),
                Some(_) if run.publishing.rebases >= MAX_REBASES => {
                    return withhold(Withheld::KeepsMoving);
                }
                Some(tip) => return self.rebase(tip).await,
            }
        }
        match remote.push(&push).await? {
            Pushed::Done => Ok(Fact::Pushed(push)),
            Pushed::Behind if target.pull.is_some() => {
                Err(Fault::transient("the branch moved during the push"))
            }
            Pushed::Behind => withhold(Withheld::Refused {
                reason: format!("the branch {} already holds other work", push.branch),
            }),
            Pushed::Refused(reason) => withhold(Withheld::Refused {
                reason: self.redactor.redact(&reason),
            }),
        }
    }

    fn reason_to_withhold(&self, branch: &str) -> Option<Withheld> {
        let Self {
            attempt, target, ..
        } = self;
        let on_unmet = self.harness.workspace_config.publish.on_unmet;
        if adds_secret(&attempt.diff, &attempt.changes, self.redactor) {
            return Some(Withheld::HoldsSecret);
        }
        // Not even a draft takes conflict markers, and a patch that has them is of no use.
        let merge = self.run.base_merge();
        if merge.is_some_and(|merge| !merge.unresolved(&attempt.changes).is_empty()) {
            return Some(Withheld::ByPolicy);
        }
        if !self.is_met() && on_unmet == OnUnmet::Withhold {
            return Some(Withheld::ByPolicy);
        }
        if target.pull.as_ref().is_some_and(|pull| pull.is_fork) {
            return Some(Withheld::Fork);
        }
        let is_a_persons = target.pull.as_ref().is_some_and(|pull| !pull.is_ours());
        if is_a_persons && self.run.request.only_offers {
            return Some(Withheld::Unasked);
        }
        if branch == target.default_branch || branch == target.base {
            return Some(Withheld::DefaultBranch);
        }
        // Work that fell short can start a draft or be added to our own, and goes nowhere else.
        let takes_unmet_work = target
            .pull
            .as_ref()
            .is_none_or(|pull| pull.is_ours() && pull.is_draft);
        if !self.is_met() && !takes_unmet_work {
            return Some(Withheld::Unmet);
        }
        None
    }

    /// Opens the pull request for the branch that was pushed, or brings our own one up to date. Either way, the commit
    /// gets our status.
    pub async fn propose(&self, push: &Push) -> Result<Pull, Fault> {
        let (pull, doubt) = match &self.target.pull {
            None => (self.open(push).await?, None),
            Some(pull) if pull.is_ours() => self.update(pull).await?,
            Some(pull) => (pull.clone(), None),
        };
        // A run that no criterion applied to has nothing to vouch for.
        if *self.stop != Stop::Answered {
            self.set_status(push, &pull, doubt).await?;
        }
        Ok(pull)
    }

    /// Whether this run's agent opened `pull`. Another agent has other criteria.
    fn has_opened(&self, pull: &Pull) -> bool {
        let start = format!("{BRANCH_PREFIX}{}/", self.run.request.agent());
        pull.branch.starts_with(&start)
    }

    /// Also returns why the pull request still falls short, if this run's own criteria do not show that.
    async fn update(&self, pull: &Pull) -> Result<(Pull, Option<&'static str>), Fault> {
        let Remote { client, repo, .. } = &self.remote;
        let current = client.pull(repo, pull.number).await?;
        let fell_short = wording::has_unmet_notice(&current.body);
        let mut pull = current.pull.clone();
        // A draft that did not fall short was made one by a person, and stays one. The body is updated last, because a
        // repeat of this step reads from it whether the draft fell short.
        if fell_short && *self.stop == Stop::Passed && self.has_opened(&pull) {
            let marked = client.mark_ready(repo, &current).await;
            pull.is_draft &= marked.is_err();
            unless_refused(marked)?;
        }
        if let Some(body) = wording::with_new_checks(self, &current.body, self.has_opened(&pull)) {
            unless_refused(client.set_pull_body(repo, pull.number, &body).await)?;
        }
        let doubt = (fell_short && !self.has_opened(&pull))
            .then_some("It fell short of the criteria of the agent that opened it, which were not checked again.");
        Ok((pull, doubt))
    }

    async fn set_status(&self, push: &Push, pull: &Pull, doubt: Option<&str>) -> Result<(), Fault> {
        let Remote { client, repo, .. } = &self.remote;
        let is_graded = self.attempt.error.is_some();
        let description = match (doubt, Report::of(self.run)) {
            (Some(doubt), _) if self.is_met() => doubt.to_owned(),
            (_, Some(report)) if is_graded => report.summary(),
            _ => "It is ungraded.".to_owned(),
        };
        let description = self.redactor.mask_for_posting(&description);
        let has_passed = self.is_met() && doubt.is_none();
        match client
            .set_status(repo, &push.commit, has_passed, &description, &pull.url)
            .await
        {
            Err(Fault::Permanent { cause, .. }) => {
                tracing::warn!(
                    cause,
                    "the commit has no status; give the token or the App write access to commit statuses"
                );
                Ok(())
            }
            result => result,
        }
    }

    async fn open(&self, push: &Push) -> Result<Pull, Fault> {
        let Remote { client, repo, .. } = &self.remote;
        let publish = &self.harness.workspace_config.publish;
        let body = wording::body(self, self.template().await?.as_deref());
        let proposal = NewPull {
            branch: &push.branch,
            base: &self.target.base,
            title: wording::title(self),
            body,
            is_draft: !self.is_met(),
        };
        let pull = client.propose(repo, proposal).await?;
        if !publish.labels.is_empty() {
            unless_refused(client.label(repo, pull.number, &publish.labels).await)?;
        }
        if !publish.reviewers.is_empty() {
            unless_refused(
                client
                    .request_reviews(repo, pull.number, &publish.reviewers)
                    .await,
            )?;
        }
        Ok(pull)
    }

    async fn template(&self) -> Result<Option<String>, Fault> {
        let files = self.base.files(&Default::default());
        let found = self.dialect().templates.iter().find_map(|name| {
            files
                .iter()
                .find(|file| file.as_str().eq_ignore_ascii_case(name))
        });
        let Some(path) = found else { return Ok(None) };
        let file = self.base.file(path.as_str()).await?;
        let text = file.as_ref().and_then(|file| file.text());
        Ok(text.map(|text| self.dialect().template_text(text).to_owned()))
    }
}

/// Only logs a permanent fault. A reviewer who has left, for example, must not keep the link from the requester.
fn unless_refused(result: Result<(), Fault>) -> Result<(), Fault> {
    match result {
        Err(fault @ Fault::Permanent { .. }) => {
            tracing::warn!(%fault, "a pull request is missing something that was configured")
        }
        result => result?,
    }
    Ok(())
}
