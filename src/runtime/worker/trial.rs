//! Runs a case as a trial. A trial has a journal like any run, but no queue: the process that asks for it does the
//! work, and takes no live run's slot.

use std::collections::BTreeSet;

use chrono::Utc;
use ratchetd_core::event::{Request, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, Repo, WorkspaceConfig};
use ratchetd_core::run::{Changes, Run};

use super::Worker;
use super::thread::Thread;
use crate::store::Error;
use crate::workspace::{Commits, Shell, Source, Workspace};

/// Trials give up sooner than live runs, because nobody wants to wait for one through an outage.
pub const RETRIES_IN_TRIALS: u32 = 3;

impl Worker {
    pub fn for_trials(self) -> Self {
        Self {
            max_retries: self.max_retries.min(RETRIES_IN_TRIALS),
            ..self
        }
    }

    /// Runs the trial to its end, from wherever an earlier call left it. Also returns whether any work was left to do.
    pub async fn try_case(&self, request: &Request) -> Result<(Run, bool), Error> {
        self.store.inbox().submit(request).await?;
        let mut has_worked = false;
        loop {
            let mut thread = Thread::open(&self.store, request.thread.key()).await?;
            if thread.sequence() > 0 && thread.head.current.is_none() {
                return Ok((
                    self.store.journal().load_run(request.clone(), 0).await?,
                    has_worked,
                ));
            }
            if let Some(due) = thread.head.wake_at {
                tokio::time::sleep((due - Utc::now()).to_std().unwrap_or_default()).await;
            }
            thread.head.take_over();
            match Box::pin(self.hold(&mut thread, 0)).await {
                // A cancel was stored meanwhile.
                Ok(_) | Err(Error::Conflict) => has_worked = true,
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns the commit that `request` would see now, if it has a repository.
    pub async fn head_for(
        &self,
        request: Request,
        harness: &Harness,
    ) -> Result<Option<String>, Fault> {
        self.base_commit(&Run::new(request), &harness.workspace_config)
            .await
    }

    /// Finds the head of the agent's `base` in `repo`, or else of the default branch. A forge's is fetched.
    pub async fn branch_head<'a>(
        &'a self,
        repo: &'a Repo,
        config: &WorkspaceConfig,
    ) -> Result<(Source<'a>, String), Fault> {
        let source = self.source_of(repo)?;
        let head = self
            .repositories
            .head(&source, config.base.as_deref())
            .await?;
        Ok((source, head))
    }

    /// Opens a past `commit` and its `parent`. The set-up and the checks of both are those of `commit`.
    pub async fn open_commit<'a>(
        &'a self,
        repo: &'a Repo,
        commit: &str,
        parent: &str,
        config: &'a WorkspaceConfig,
        unchanged: &'a Changes,
    ) -> Result<(Workspace<'a>, Workspace<'a>), Fault> {
        let open = async |own: &str| {
            let commits = Commits {
                own,
                trusted: commit,
                is_fork: false,
                is_whole: false,
            };
            let source = self.source_of(repo)?;
            Box::pin(
                self.repositories
                    .workspace(source, commits, config, unchanged),
            )
            .await
        };
        Ok((open(commit).await?, open(parent).await?))
    }

    /// Opens a shell for checks on a commit of the time `as_of`. No trial of an earlier commit gets what it installs.
    pub fn shell_in_the_past<'a>(
        &'a self,
        config: &'a WorkspaceConfig,
        checks: BTreeSet<String>,
        as_of: Timestamp,
    ) -> Shell<'a> {
        let shell = self.shells.open(config, checks);
        shell.in_the_past(Some(as_of)).for_checks()
    }
}
