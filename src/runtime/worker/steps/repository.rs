//! Chooses the commit that a run works on, and opens it.

use std::collections::BTreeMap;

use ratchetd_core::event::{Origin, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Repo, RepoPath, WorkspaceConfig};
use ratchetd_core::run::{self, Changes, Pin, Pull, PullState, Run};

use crate::runtime::worker::Worker;
use crate::workspace::{Base, Commits, Merged, Remote, Source, View, Workspace};

impl Worker {
    fn remote_for(&self, repo: Repository) -> Result<Remote<'_>, Fault> {
        Ok(self
            .repositories
            .remote(self.services.forge(repo.forge())?, repo))
    }

    pub(in crate::runtime::worker) fn source_of<'a>(
        &'a self,
        repo: &'a Repo,
    ) -> Result<Source<'a>, Fault> {
        match repo {
            Repo::Path(path) => Ok(Source::Local(path)),
            Repo::Forge(name) => self.remote_for(Repository::named(name)).map(Source::Forge),
        }
    }

    /// A local `repo` always wins. Otherwise a request made on a forge brings its own repository, unless the run is a
    /// sub-agent that has one of its own.
    fn source<'a>(
        &'a self,
        run: &Run,
        config: &'a WorkspaceConfig,
    ) -> Result<Option<Source<'a>>, Fault> {
        let repo = match (&config.repo, run.request.origin.repository()) {
            (None | Some(Repo::Forge(_)), Some(repo)) if run.role.shares_files => repo.clone(),
            (Some(repo), _) => return self.source_of(repo).map(Some),
            (None, _) => match &run.repository.chosen {
                Some(name) => Repository::named(name),
                None => return Ok(None),
            },
        };
        Ok(Some(Source::Forge(self.remote_for(repo)?)))
    }

    pub(super) fn remote<'a>(
        &'a self,
        run: &Run,
        config: &'a WorkspaceConfig,
    ) -> Result<Option<Remote<'a>>, Fault> {
        Ok(match self.source(run, config)? {
            Some(Source::Forge(remote)) => Some(remote),
            Some(Source::Local(_)) | None => None,
        })
    }

    pub(super) async fn pin_commit(
        &self,
        run: &Run,
        config: &WorkspaceConfig,
    ) -> Result<Pin, Fault> {
        let source = self.source(run, config)?.ok_or_else(|| {
            Fault::permanent("the run has no repository", "Set the agent's repo.")
        })?;
        if let Some(as_of) = run.request.as_of() {
            return Box::pin(self.pin_in_the_past(run, config, &source, as_of)).await;
        }
        let mut read = BTreeMap::new();
        for repo in &config.read_repos {
            read.insert(
                repo.name(),
                self.repositories.head(&self.source_of(repo)?, None).await?,
            );
        }
        let fixture = run.request.origin.fixture();
        let commit_of_case = fixture.and_then(|fixture| fixture.commit.as_ref());
        let commit = match (commit_of_case, &source) {
            (Some(commit), _) if run.role.shares_files => Some(commit),
            (_, Source::Forge(remote)) => {
                let mut pin = self.pin_on_forge(run, config, remote).await?;
                if run.merges_base() {
                    Box::pin(begin_merge(&mut pin, remote)).await?;
                }
                return Ok(Pin { read, ..pin });
            }
            (_, Source::Local(_)) => None,
        };
        let trusted = self
            .repositories
            .head(&source, config.base.as_deref())
            .await?;
        Ok(Pin {
            commit: commit.unwrap_or(&trusted).clone(),
            trusted: Some(trusted),
            remote: None,
            read,
        })
    }

    /// Pins the head of the run's pull request, or else of its base branch.
    async fn pin_on_forge(
        &self,
        run: &Run,
        config: &WorkspaceConfig,
        remote: &Remote<'_>,
    ) -> Result<Pin, Fault> {
        let pull = self.open_pull(run, remote).await?;
        let base = match &run.request.origin {
            Origin::RedBranch(branch) => Some(&branch.name),
            Origin::Merge(merge) if merge.is_workspace && run.role.shares_files => {
                Some(&merge.base)
            }
            _ => config.base.as_ref(),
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
        let trusted = if pull.is_none() && base == config.base.as_ref() {
            commit.clone()
        } else {
            let source = Source::Forge(remote.clone());
            self.repositories
                .head(&source, config.base.as_deref())
                .await?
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
                merge: None,
            }),
            read: BTreeMap::new(),
        })
    }

    /// Returns the head of the branch that the run's work is for, if it has a repository.
    pub(in crate::runtime::worker) async fn base_commit(
        &self,
        run: &Run,
        config: &WorkspaceConfig,
    ) -> Result<Option<String>, Fault> {
        let Some(source) = self.source(run, config)? else {
            return Ok(None);
        };
        if let Some(as_of) = run.request.as_of() {
            let commit = self.commit_in_the_past(run, config, &source, as_of);
            return Box::pin(commit).await.map(Some);
        }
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
            _ => config.base.clone(),
        };
        self.repositories
            .head(&source, base.as_deref())
            .await
            .map(Some)
    }

    /// Finds the pull request that the request was made on, or else the one that its thread has, if that is still open.
    async fn open_pull(&self, run: &Run, remote: &Remote<'_>) -> Result<Option<Pull>, Fault> {
        let asked_on = match &run.request.origin {
            Origin::Forge(comment) if comment.on_pull_request => Some(comment.number),
            _ => None,
        };
        let of_thread = run
            .publishing
            .thread_pull
            .as_ref()
            .filter(|pull| pull.repo.is(&remote.repo.name))
            .map(|pull| pull.number);
        for number in asked_on.into_iter().chain(of_thread) {
            let current = remote.client.pull(&remote.repo, number).await?;
            if current.state == PullState::Open {
                return Ok(Some(current.pull));
            }
            self.store
                .pull_requests()
                .set_state(&remote.repo.name, number, current.state)
                .await?;
        }
        Ok(None)
    }

    /// Opens the run's commit with `changes` on top. The agent's view has only its `paths`, plus its `read_repos`. With
    /// `is_whole`, the workspace is the whole repository and nothing else.
    pub(super) async fn workspace<'a>(
        &'a self,
        run: &Run,
        config: &'a WorkspaceConfig,
        changes: &'a Changes,
        is_whole: bool,
    ) -> Result<Workspace<'a>, Fault> {
        let Some(pin) = &run.pin else {
            return Ok(Workspace::empty(config, changes));
        };
        let workspace = self.workspace_at(run, &pin.commit, config, changes, is_whole);
        let mut workspace = workspace.await?;
        if is_whole {
            return Ok(workspace);
        }
        for repo in &config.read_repos {
            let Some(commit) = pin.read.get(&repo.name()) else {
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

    /// Returns the commit that set-up and checks are read from, if the run has a repository.
    pub(super) async fn trusted_commit(
        &self,
        run: &Run,
        config: &WorkspaceConfig,
    ) -> Result<Option<String>, Fault> {
        let pinned = run.pin.as_ref().and_then(|pin| pin.trusted.clone());
        match (pinned, self.source(run, config)?) {
            (None, Some(_)) if run.request.as_of().is_some() => self.base_commit(run, config).await,
            (None, Some(source)) => {
                let head = self.repositories.head(&source, config.base.as_deref());
                head.await.map(Some)
            }
            (pinned, _) => Ok(pinned),
        }
    }

    /// Opens any commit of the run's repository, without `read_repos`.
    pub(super) async fn workspace_at<'a>(
        &'a self,
        run: &Run,
        commit: &str,
        config: &'a WorkspaceConfig,
        changes: &'a Changes,
        is_whole: bool,
    ) -> Result<Workspace<'a>, Fault> {
        let source = self.source(run, config)?;
        let Some((source, trusted)) = source.zip(self.trusted_commit(run, config).await?) else {
            return Ok(Workspace::empty(config, changes));
        };
        let was_fork = run
            .request
            .origin
            .fixture()
            .is_some_and(|fixture| fixture.is_fork);
        let commits = Commits {
            own: commit,
            trusted: &trusted,
            is_fork: was_fork || run.pinned_pull().is_some_and(|pull| pull.is_fork),
            is_whole,
        };
        let workspace = self
            .repositories
            .workspace(source, commits, config, changes);
        Box::pin(workspace).await
    }

    /// Opens only the files of `commit` that the agent sees.
    pub(super) async fn open_visible_files(
        &self,
        run: &Run,
        config: &WorkspaceConfig,
        commit: &str,
    ) -> Result<Option<Base>, Fault> {
        self.open_files(run, config, commit, &config.paths).await
    }

    /// Opens the files of `commit` that are under `paths` or at the top, or all of them if `paths` is empty.
    pub(super) async fn open_files(
        &self,
        run: &Run,
        config: &WorkspaceConfig,
        commit: &str,
        paths: &[RepoPath],
    ) -> Result<Option<Base>, Fault> {
        let Some(source) = self.source(run, config)? else {
            return Ok(None);
        };
        let view = View {
            prefix: String::new(),
            paths,
        };
        let base = self.repositories.open(&source, commit, view).await?;
        Ok(Some(base))
    }
}

/// Moves `pin` from a pull request's head to its base, with the merge of the two on top.
async fn begin_merge(pin: &mut Pin, remote: &Remote<'_>) -> Result<(), Fault> {
    if let Some(target) = &mut pin.remote
        && let Some(pull) = &target.pull
        && let base = remote.head_of(&pull.base).await?
        && let Merged::Conflicts(merge) = remote.merge(&pin.commit, &base).await?
    {
        target.branch_point = Some(base.clone());
        target.merge = Some(Box::new(merge));
        pin.commit = base;
        return Ok(());
    }
    Err(Fault::permanent(
        "the pull request changed as its merge began, and has no conflict to resolve now",
        "Drop this dead letter. If it conflicts again, a new run starts.",
    ))
}
