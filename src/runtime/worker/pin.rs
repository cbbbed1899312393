//! Chooses the commit that a run works on, and opens it.

use std::collections::BTreeMap;

use ratchetd_core::event::{Origin, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Repo, WorkspaceConfig};
use ratchetd_core::run::{self, Changes, Fate, Pin, Pull, Run};

use super::Worker;
use crate::workspace::{Base, Commits, Remote, Source, View, Workspace};

impl Worker {
    fn remote_for(&self, repo: Repository) -> Result<Remote<'_>, Fault> {
        Ok(self
            .repositories
            .remote(self.services.forge(repo.forge())?, repo))
    }

    fn source_of<'a>(&'a self, repo: &'a Repo) -> Result<Source<'a>, Fault> {
        match repo {
            Repo::Path(path) => Ok(Source::Local(path)),
            Repo::Forge(name) => self
                .remote_for(Repository {
                    name: name.clone(),
                    installation: None,
                })
                .map(Source::Forge),
        }
    }

    /// A local `repo` always wins. Otherwise a request made on a forge brings its own repository.
    fn source<'a>(
        &'a self,
        run: &Run,
        workplace: &'a WorkspaceConfig,
    ) -> Result<Option<Source<'a>>, Fault> {
        match (
            &workplace.repo,
            run.request.origin.repository().filter(|_| run.shares_files),
        ) {
            (None | Some(Repo::Forge(_)), Some(repo)) => {
                Ok(Some(Source::Forge(self.remote_for(repo.clone())?)))
            }
            (None, None) if let Some(name) = &run.chosen_repo => Ok(Some(Source::Forge(
                self.remote_for(Repository::named(name))?,
            ))),
            (repo, _) => repo.as_ref().map(|repo| self.source_of(repo)).transpose(),
        }
    }

    pub(super) fn remote<'a>(
        &'a self,
        run: &Run,
        workplace: &'a WorkspaceConfig,
    ) -> Result<Option<Remote<'a>>, Fault> {
        Ok(match self.source(run, workplace)? {
            Some(Source::Forge(remote)) => Some(remote),
            Some(Source::Local(_)) | None => None,
        })
    }

    pub(super) async fn pin(&self, run: &Run, workplace: &WorkspaceConfig) -> Result<Pin, Fault> {
        let mut read = BTreeMap::new();
        for repo in &workplace.read_repos {
            read.insert(
                repo.name(),
                self.repositories.head(&self.source_of(repo)?, None).await?,
            );
        }
        let source = self.source(run, workplace)?.ok_or_else(|| {
            Fault::permanent("the run has no repository", "Set the agent's repo.")
        })?;
        let trusted_head = || self.repositories.head(&source, workplace.base.as_deref());
        if let Some(commit) = run
            .request
            .origin
            .setting()
            .and_then(|it| it.commit.clone())
            .filter(|_| run.shares_files)
        {
            return Ok(Pin {
                commit,
                trusted: Some(trusted_head().await?),
                remote: None,
                read,
            });
        }
        let Source::Forge(remote) = &source else {
            let commit = trusted_head().await?;
            return Ok(Pin {
                trusted: Some(commit.clone()),
                commit,
                remote: None,
                read,
            });
        };

        let pull = self.open_pull(run, remote).await?;
        let base = match &run.request.origin {
            Origin::RedBranch(branch) => Some(&branch.name),
            _ => workplace.base.as_ref(),
        };
        let wanted = match (&pull, base) {
            // A fork's branch is not in the repository, but its pull request's head is.
            (
                Some(Pull {
                    is_fork: true,
                    number,
                    ..
                }),
                _,
            ) => format!("refs/pull/{number}/head"),
            (Some(Pull { branch, .. }), _) | (None, Some(branch)) => format!("refs/heads/{branch}"),
            (None, None) => "HEAD".to_owned(),
        };
        let (commit, default_branch) = remote.tip(&wanted).await?.require(&wanted)?;
        let branch_point = match pull.as_ref().filter(|pull| pull.is_ours()) {
            Some(pull) => Some(remote.branch_point(&pull.base, &commit).await?),
            None => None,
        };
        let trusted = match pull.is_none() && base == workplace.base.as_ref() {
            true => commit.clone(),
            false => trusted_head().await?,
        };
        let base = base.unwrap_or(&default_branch).clone();
        Ok(Pin {
            commit,
            trusted: Some(trusted),
            remote: Some(run::Remote {
                repo: remote.repo.name.clone(),
                default_branch,
                base,
                pull,
                branch_point,
            }),
            read,
        })
    }

    /// The head of the branch that the run's work is for. `None` if it has no repository.
    pub(super) async fn base_commit(
        &self,
        run: &Run,
        workplace: &WorkspaceConfig,
    ) -> Result<Option<String>, Fault> {
        let Some(source) = self.source(run, workplace)? else {
            return Ok(None);
        };
        let base = match (&source, &run.pin, &run.request.origin) {
            (Source::Local(_), Some(pin), _) => return Ok(Some(pin.commit.clone())),
            (Source::Forge(remote), _, Origin::Forge(comment)) if comment.on_pull_request => Some(
                remote
                    .client
                    .pull(&remote.repo, comment.number)
                    .await?
                    .pull
                    .base,
            ),
            _ => workplace.base.clone(),
        };
        self.repositories
            .head(&source, base.as_deref())
            .await
            .map(Some)
    }

    /// The pull request that the request was made on, or else the one that its thread has, if that is still open.
    async fn open_pull(&self, run: &Run, remote: &Remote<'_>) -> Result<Option<Pull>, Fault> {
        let asked_on = match &run.request.origin {
            Origin::Forge(comment) if comment.on_pull_request => Some(comment.number),
            _ => None,
        };
        let threads = run
            .thread_pull
            .as_ref()
            .filter(|pull| pull.repo.is(&remote.repo.name))
            .map(|pull| pull.number);
        for number in asked_on.into_iter().chain(threads) {
            let now = remote.client.pull(&remote.repo, number).await?;
            if now.fate == Fate::Open {
                return Ok(Some(now.pull));
            }
            self.store
                .update_fate(&remote.repo.name, number, now.fate)
                .await?;
        }
        Ok(None)
    }

    /// The run's workspace with `changes`. The agent's view is sparse and has `read_repos`, and the whole is neither.
    pub(super) async fn workspace<'a>(
        &'a self,
        run: &Run,
        rules: &'a WorkspaceConfig,
        changes: &'a Changes,
        is_whole: bool,
    ) -> Result<Workspace<'a>, Fault> {
        let Some(pin) = &run.pin else {
            return Ok(Workspace::empty(rules, changes));
        };
        let workspace = self.workspace_at(run, &pin.commit, rules, changes, is_whole);
        let mut workspace = workspace.await?;
        for repo in &rules.read_repos {
            let Some(commit) = pin.read.get(&repo.name()).filter(|_| !is_whole) else {
                continue;
            };
            let view = View {
                prefix: format!("@{}/", repo.name()),
                paths: &[],
            };
            let source = self.source_of(repo)?;
            let base = self.repositories.open(&source, commit, view).await?;
            workspace.bases.push(base);
        }
        Ok(workspace)
    }

    /// The commit that set-up and checks are read from. `None` if the run has no repository.
    pub(super) async fn trusted_commit(
        &self,
        run: &Run,
        rules: &WorkspaceConfig,
    ) -> Result<Option<String>, Fault> {
        let pinned = run.pin.as_ref().and_then(|pin| pin.trusted.clone());
        match (pinned, self.source(run, rules)?) {
            (None, Some(source)) => {
                let head = self.repositories.head(&source, rules.base.as_deref());
                head.await.map(Some)
            }
            (pinned, _) => Ok(pinned),
        }
    }

    /// Any commit of the run's repository, without `read_repos`.
    pub(super) async fn workspace_at<'a>(
        &'a self,
        run: &Run,
        commit: &str,
        rules: &'a WorkspaceConfig,
        changes: &'a Changes,
        is_whole: bool,
    ) -> Result<Workspace<'a>, Fault> {
        let source = self.source(run, rules)?;
        let Some((source, trusted)) = source.zip(self.trusted_commit(run, rules).await?) else {
            return Ok(Workspace::empty(rules, changes));
        };
        let was_fork = run.request.origin.setting().is_some_and(|it| it.is_fork);
        let commits = Commits {
            own: commit,
            trusted: &trusted,
            is_fork: was_fork || run.pinned_pull().is_some_and(|pull| pull.is_fork),
            is_whole,
        };
        let workspace = self.repositories.workspace(source, commits, rules, changes);
        Box::pin(workspace).await
    }

    /// Only the files of `commit` that the agent sees.
    pub(super) async fn open(
        &self,
        run: &Run,
        rules: &WorkspaceConfig,
        commit: &str,
    ) -> Result<Option<Base>, Fault> {
        let Some(source) = self.source(run, rules)? else {
            return Ok(None);
        };
        let view = View {
            prefix: String::new(),
            paths: &rules.paths,
        };
        let base = self.repositories.open(&source, commit, view).await?;
        Ok(Some(base))
    }
}
