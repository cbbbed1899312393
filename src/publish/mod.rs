//! Puts a run's best attempt on GitHub: one commit, never forced and never on the default branch.
//!
//! Each step may happen twice. The commit is a pure function of the journal and the branch is named after the
//! run, so a second push changes nothing, and a second proposal finds the first.

mod rebase;
mod wording;

use crate::config::{OnUnmet, Workplace};
use crate::fault::Fault;
use crate::redact::Redactor;
use crate::run::{Attempt, BRANCH_PREFIX, Fact, Fate, Harness, Pull, Push, Run, Stop, Withheld};
use crate::services::github::Proposal;
use crate::workspace::{Commit, Pushed, Remote, Workspace, adds_secret};

const MOST_REBASES: u32 = 3;
const TEMPLATES: [&str; 3] = [
    ".github/pull_request_template.md",
    "pull_request_template.md",
    "docs/pull_request_template.md",
];

pub struct Publisher<'a> {
    pub run: &'a Run,
    pub stop: &'a Stop,
    pub attempt: &'a Attempt,
    pub harness: &'a Harness,
    pub remote: Remote<'a>,
    /// The whole commit that the run is pinned to, unchanged.
    pub base: Workspace<'a>,
    pub target: &'a crate::run::Remote,
    pub redactor: &'a Redactor,
}

impl Publisher<'_> {
    fn is_met(&self) -> bool {
        matches!(self.stop, Stop::Passed | Stop::Answered)
    }

    pub async fn push(&self) -> Result<Fact, Fault> {
        let (
            Self {
                run,
                attempt,
                remote,
                target,
                ..
            },
            Workplace { publish, .. },
        ) = (self, &self.harness.workplace);
        let withhold = |why| Ok(Fact::Withheld(why));
        let branch = target.pull.as_ref().map_or_else(
            || format!("{BRANCH_PREFIX}{}/{}", run.request.agent(), run.id),
            |pull| pull.branch.clone(),
        );
        match &target.pull {
            _ if adds_secret(&attempt.diff, &attempt.changes, self.redactor) => {
                return withhold(Withheld::HoldsSecret);
            }
            _ if !self.is_met() && publish.on_unmet == OnUnmet::Withhold => {
                return withhold(Withheld::ByPolicy);
            }
            Some(Pull { is_fork: true, .. }) => return withhold(Withheld::Fork),
            _ if branch == target.default_branch || branch == target.base => {
                return withhold(Withheld::DefaultBranch);
            }
            Some(pull) if !(self.is_met() || pull.is_ours() && pull.is_draft) => {
                return withhold(Withheld::Unmet);
            }
            Some(_) | None => {}
        }
        let (parent, message) = (
            self.base.commit().unwrap_or_default(),
            wording::commit_message(self),
        );
        let commit = Commit {
            parent,
            changes: &attempt.changes,
            message: &message,
            author: &publish.author,
            at: attempt.at,
        };
        let push = Push {
            commit: remote.commit(commit).await?,
            branch,
        };

        let tip = remote
            .tip(&format!("refs/heads/{}", push.branch))
            .await?
            .commit;
        if let Some(tip) = &tip
            && remote.contains(tip, &push.commit).await
        {
            return Ok(Fact::Pushed(push));
        }
        if let Some(pull) = &target.pull {
            let is_open = remote.client.pull(&remote.repo, pull.number).await?.fate == Fate::Open;
            match tip.filter(|_| is_open) {
                None => return withhold(Withheld::Closed),
                Some(tip) if tip == parent => {}
                Some(_) if run.rebases >= MOST_REBASES => return withhold(Withheld::KeepsMoving),
                Some(tip) => return self.rebase(tip).await,
            }
        }
        match remote.push(&push).await? {
            Pushed::Done => Ok(Fact::Pushed(push)),
            Pushed::Behind if target.pull.is_some() => {
                Err(Fault::passing("the branch moved during the push"))
            }
            Pushed::Behind => withhold(Withheld::Refused {
                reason: format!("the branch {} already holds other work", push.branch),
            }),
            Pushed::Refused(reason) => withhold(Withheld::Refused {
                reason: self.redactor.redact(&reason),
            }),
        }
    }

    /// Opens the pull request for the branch that was pushed, or brings the checks in our own one's body up to date.
    pub async fn propose(&self, push: &Push) -> Result<Pull, Fault> {
        let (Remote { client, repo, .. }, publish) =
            (&self.remote, &self.harness.workplace.publish);
        if let Some(pull) = &self.target.pull {
            if pull.is_ours()
                && let Some(body) =
                    wording::with_new_checks(self, &client.pull(repo, pull.number).await?.body)
            {
                unless_refused(client.set_pull_body(repo, pull.number, &body).await)?;
            }
            return Ok(pull.clone());
        }
        let body = wording::body(self, self.template().await?.as_deref());
        let proposal = Proposal {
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
        let found = TEMPLATES.iter().find_map(|name| {
            files
                .iter()
                .find(|file| file.as_str().eq_ignore_ascii_case(name))
        });
        let Some(path) = found else { return Ok(None) };
        Ok(self
            .base
            .file(path.as_str())
            .await?
            .and_then(|file| file.text().map(str::to_owned)))
    }
}

/// A reviewer who has left, say, is no reason to keep the link from whoever asked.
fn unless_refused(result: Result<(), Fault>) -> Result<(), Fault> {
    match result {
        Err(fault @ Fault::Permanent { .. }) => {
            tracing::warn!(%fault, "a pull request is missing something that was configured")
        }
        result => result?,
    }
    Ok(())
}
