//! Performs one piece of a review: finds what there is to review, gathers evidence on a finding, or concludes.

use std::collections::BTreeSet;

use ratchetd_core::conversation::Usage;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, WorkspaceConfig};
use ratchetd_core::run::review::{EarlierFinding, Progress, Scope, Side, Task, briefing};
use ratchetd_core::run::{Changes, Fact, Run};
use ratchetd_core::text::clip;

use super::interruption::{Interruption, inconsistent_journal};
use crate::grade::Verifier;
use crate::model;
use crate::runtime::worker::Worker;
use crate::workspace::{Shell, Workspace, changed_files};

/// A review looks back on this many findings, which are the latest.
const MAX_EARLIER_FINDINGS: usize = 100;
const MAX_NEW_DIFF_BYTES: usize = 60_000;

impl Worker {
    pub(super) async fn review(
        &self,
        task: &Task,
        run: &Run,
        harness: &Harness,
        shell: &Shell<'_>,
        models: model::Caller<'_>,
    ) -> Result<Fact, Interruption> {
        let config = &harness.workspace_config;
        let verifier = Verifier {
            head: self
                .workspace(run, config, &run.role.inherited_changes, true)
                .await?,
            run,
            harness,
            models,
            shell,
            store: &self.store,
            redactor: &self.redactor,
        };
        Ok(match task {
            Task::Open => without_cost(self.open_review(run, harness).await?),
            Task::Run(subject, Side::Base) => {
                let unchanged = Changes::new();
                let base = run
                    .reviewing
                    .scope
                    .as_ref()
                    .and_then(|scope| scope.base.as_ref());
                let base = base.ok_or_else(inconsistent_journal)?;
                let base = self
                    .workspace_at(run, base, config, &unchanged, true)
                    .await?;
                verifier.reproduce(*subject, Side::Base, &base).await?
            }
            Task::Run(subject, side) => verifier.reproduce(*subject, *side, &verifier.head).await?,
            Task::CheckSuggestion(case) => verifier.check_suggestion(*case).await?,
            Task::Judge(subject, criteria) => {
                self.check_budget(run, harness).await?;
                let (path, _) = verifier.place(*subject)?;
                let diff = self.pull_diff(run, config, path).await?;
                verifier.judge(*subject, criteria, &diff).await?
            }
            Task::Conclude => without_cost(self.conclude_review(&verifier).await?),
        })
    }

    async fn open_review(&self, run: &Run, harness: &Harness) -> Result<Progress, Fault> {
        let config = &harness.workspace_config;
        let mut scope = Scope::default();
        if let Some((remote, pull)) = self.remote(run, config)?.zip(run.pinned_pull()) {
            scope.base = Some(
                remote
                    .branch_point(&pull.base, run.reviewed_commit())
                    .await?,
            );
        }
        // A sub-agent posts nothing, so the earlier reviews are not its own.
        if let Some(event) = run.reviewed_event().filter(|_| !run.role.is_subagent) {
            let forge = self.services.forge(event.repo.forge())?;
            let mut reviews = forge.earlier_reviews(event).await?;
            scope.last_head = reviews.last_head;
            let too_old = reviews.findings.len().saturating_sub(MAX_EARLIER_FINDINGS);
            for posted in reviews.findings.split_off(too_old) {
                let kept = self
                    .store
                    .findings()
                    .get(&event.repo.name, event.number, &posted.finding)
                    .await?;
                scope.earlier.push(EarlierFinding { posted, kept });
            }
        }
        let mut new_diff = None;
        if let Some((last_head, base)) = scope.last_head.as_ref().zip(scope.base.as_ref()) {
            match self.diff_since_review(run, config, last_head, base).await {
                Ok(diff) => new_diff = Some(diff),
                // A forced push may have taken the commit away. All of the pull request is then reviewed.
                Err(fault) => {
                    tracing::warn!(run = %run.id, %fault, "cannot compare with the last review's commit")
                }
            }
        }
        scope.changed_since = new_diff
            .as_deref()
            .map(|diff| changed_files(diff).map(str::to_owned).collect());
        let room = MAX_NEW_DIFF_BYTES.min(run.room_for_result(harness, 0));
        let shown = new_diff.map(|diff| clip(&self.redactor.mask(&diff), room).into_owned());
        let briefing = briefing(&scope, shown.as_deref());
        Ok(Progress::Opened { scope, briefing })
    }

    /// Returns what has changed since `last_head`, without the files that only came in from the base branch.
    async fn diff_since_review(
        &self,
        run: &Run,
        config: &WorkspaceConfig,
        last_head: &str,
        base: &str,
    ) -> Result<String, Fault> {
        let unchanged = Changes::new();
        let open = |commit| self.visible_files(run, config, commit, &unchanged);
        let head = open(run.reviewed_commit()).await?;
        let before = open(last_head).await?;
        let in_pull = head.edits_since(&open(base).await?).await?;
        // A file that the pull request no longer changes is news too.
        let mut paths = BTreeSet::from_iter(in_pull.into_keys());
        if let Some((remote, pull)) = self.remote(run, config)?.zip(run.pinned_pull()) {
            let old_base = remote.branch_point(&pull.base, last_head).await?;
            let old_base = self
                .visible_files(run, config, &old_base, &unchanged)
                .await?;
            paths.extend(before.edits_since(&old_base).await?.into_keys());
        }
        let edits = head.edits_since(&before).await?.into_iter();
        let own = edits.filter(|(path, _)| paths.contains(path));
        let changes: Changes = own.map(|(path, edit)| (path, edit.after)).collect();
        before.with(&changes).diff_since(&before).await
    }

    async fn visible_files<'a>(
        &self,
        run: &Run,
        config: &'a WorkspaceConfig,
        commit: &str,
        unchanged: &'a Changes,
    ) -> Result<Workspace<'a>, Fault> {
        let mut files = Workspace::empty(config, unchanged);
        files
            .bases
            .extend(self.open_visible_files(run, config, commit).await?);
        Ok(files)
    }

    /// Returns what the run's pull request changes under `path`. It is empty if the run has none.
    async fn pull_diff(
        &self,
        run: &Run,
        config: &WorkspaceConfig,
        path: &str,
    ) -> Result<String, Fault> {
        let Some((remote, pull)) = self.remote(run, config)?.zip(run.pinned_pull()) else {
            return Ok(String::new());
        };
        let (_, patch) = remote
            .changes_since(&pull.base, run.reviewed_commit(), path)
            .await?;
        Ok(patch)
    }

    /// What is kept of a finding is read only once the forge shows that finding, so it can be stored before the post.
    async fn conclude_review(&self, verifier: &Verifier<'_>) -> Result<Progress, Fault> {
        let run = verifier.run;
        let tests = verifier.tests().await?;
        let patches = verifier.patches(&tests).await?;
        let (conclusion, kept) = run.reviewing.conclude(run, &tests, &patches);
        if let Some(event) = run.reviewed_event()
            && !run.request.is_dry
            && !run.role.is_subagent
        {
            for (id, finding) in &kept {
                self.store
                    .findings()
                    .set(&event.repo.name, event.number, id, finding)
                    .await?;
            }
        }
        Ok(Progress::Concluded(conclusion))
    }
}

fn without_cost(progress: Progress) -> Fact {
    Fact::Reviewed {
        progress: Box::new(progress),
        commands: Vec::new(),
        usage: Usage::default(),
    }
}
