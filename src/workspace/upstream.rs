//! Where a workspace's commit came from, and the default branch there, which is trusted.

use std::collections::BTreeSet;

use ratchetd_core::event::RepoName;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::WorkspaceConfig;
use ratchetd_core::project::{Files, starts_project, texts_wanted};
use ratchetd_core::run::{Changes, Mode};

use super::submodules::Submodules;
use super::{Base, Remote, Repositories, Source, View, Workspace};
use crate::sandbox::find_program;

const LARGEST_MANIFEST: usize = 1 << 20;

#[derive(Clone)]
pub struct Upstream<'a> {
    source: Source<'a>,
    /// The default branch, and then its submodules.
    trusted: Vec<Base>,
    /// A sentence for each submodule of the run's commit that is not there.
    missing: Vec<String>,
}

/// Which commits of a repository a workspace is made of.
pub struct Commits<'a> {
    pub own: &'a str,
    /// The head of the default branch, or of the agent's `base`.
    pub trusted: &'a str,
    pub is_fork: bool,
    /// Whether all of the files are seen, and not only those in the agent's `paths`.
    pub is_whole: bool,
}

impl Repositories {
    pub async fn workspace<'a>(
        &self,
        source: Source<'a>,
        commits: Commits<'_>,
        rules: &'a WorkspaceConfig,
        changes: &'a Changes,
    ) -> Result<Workspace<'a>, Fault> {
        let view = || View {
            prefix: String::new(),
            paths: if commits.is_whole { &[] } else { &rules.paths },
        };
        let is_fork = commits.is_fork;
        let trusted = self.open(&source, commits.trusted, view()).await?;
        let own = self.open(&source, commits.own, view()).await?;
        let Submodules { bases, missing } = self.submodules(&source, &own, &trusted, is_fork).await;
        let of_trusted = self.submodules(&source, &trusted, &trusted, is_fork).await;
        Ok(Workspace {
            bases: [vec![own], bases].concat(),
            changes,
            rules,
            is_fork,
            upstream: Some(Upstream {
                source,
                trusted: [vec![trusted], of_trusted.bases].concat(),
                missing,
            }),
        })
    }
}

impl<'a> Workspace<'a> {
    /// The default branch, with `changes`.
    pub(super) fn trusted<'b>(&self, changes: &'b Changes) -> Workspace<'b>
    where
        'a: 'b,
    {
        let bases = self.upstream.as_ref().map(|it| it.trusted.clone());
        Workspace {
            bases: bases.unwrap_or_default(),
            ..self.with(changes)
        }
    }

    pub fn missing_submodules(&self) -> &[String] {
        self.upstream.as_ref().map_or(&[], |it| &it.missing)
    }

    pub(super) fn repo_name(&self) -> Option<&RepoName> {
        Some(&self.base()?.remote.as_ref()?.name)
    }

    /// For people.
    pub(super) fn name(&self) -> String {
        match (self.repo_name(), self.base()) {
            (Some(name), _) => name.to_string(),
            (None, Some(base)) => {
                let path = base.repository.canonicalize();
                path.unwrap_or(base.repository.clone())
                    .display()
                    .to_string()
            }
            (None, None) => "no repository".to_owned(),
        }
    }

    /// The repository on the forge that `base` is from.
    pub(super) fn remote_of(&self, base: &Base) -> Option<Remote<'a>> {
        match &self.upstream.as_ref()?.source {
            Source::Forge(top) => Some(top.repositories.remote(top.client, base.remote.clone()?)),
            Source::Local(_) => None,
        }
    }

    /// Commands can do without the newest tags, so a failure is only logged.
    pub(super) async fn fetch_tags(&self) {
        let remote = self.base().and_then(|base| self.remote_of(base));
        if let Some(remote) = remote
            && let Err(fault) = remote.fetch_tags().await
        {
            tracing::warn!(%fault, "cannot fetch tags");
        }
    }

    pub(super) fn links(&self) -> Vec<String> {
        let files = self.checked_out().flat_map(Base::files);
        let links = files.filter(|(.., mode)| *mode == Mode::Link);
        links.map(|(path, ..)| path.to_owned()).collect()
    }

    /// The paths of the repository's own files.
    fn own_paths(&self) -> impl Iterator<Item = &str> {
        let committed = self.base().into_iter().flat_map(Base::files);
        let paths = committed.map(|(path, ..)| path);
        let paths = paths.chain(self.changes.keys().map(String::as_str));
        paths.filter(|path| self.changes.get(*path).is_none_or(Option::is_some))
    }

    /// Whether it has a manifest that the default branch lacks.
    pub(super) fn adds_manifest(&self) -> bool {
        let Some(trusted) = self.upstream.as_ref().and_then(|it| it.trusted.first()) else {
            return false;
        };
        let mut manifests = self.own_paths().filter(|path| starts_project(path));
        manifests.any(|path| trusted.file(path).is_none())
    }

    /// What detection reads of its files.
    pub(super) async fn project_files(&self) -> Result<Files, Fault> {
        let paths: BTreeSet<String> = self.own_paths().map(str::to_owned).collect();
        let is_readable = |path: &&str| {
            let size = self.node(path).map_or(0, |(_, node)| node.size);
            size <= LARGEST_MANIFEST && self.mode(path) != Some(Mode::Link)
        };
        let wanted = texts_wanted(&paths).into_iter().filter(is_readable);
        let files = self.files_at(wanted.collect::<Vec<_>>()).await?.into_iter();
        Ok(Files {
            contents: files.map(|(path, file)| (path, file.content)).collect(),
            paths,
            has_program: |name| find_program(name).is_some(),
        })
    }
}
