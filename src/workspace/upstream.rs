//! Opens a workspace, and remembers where its commit came from and that repository's default branch.
//!
//! The default branch is trusted: the recipe and the addresses of submodules are read from it, and not from the change.

use std::collections::BTreeSet;

use ratchetd_core::event::RepoName;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::WorkspaceConfig;
use ratchetd_core::project::{Files, files_to_read, starts_project};
use ratchetd_core::run::{Changes, Mode};

use super::base::Submodules;
use super::{Base, Remote, Repositories, Source, View, Workspace};
use crate::sandbox::find_program;

const MAX_MANIFEST_BYTES: usize = 1 << 20;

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
    /// The commit that the run works on.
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
        let trusted_submodules = self.submodules(&source, &trusted, &trusted, is_fork).await;
        Ok(Workspace {
            bases: [vec![own], bases].concat(),
            changes,
            rules,
            is_fork,
            upstream: Some(Upstream {
                source,
                trusted: [vec![trusted], trusted_submodules.bases].concat(),
                missing,
            }),
        })
    }
}

impl<'a> Workspace<'a> {
    /// Returns the default branch, with `changes`.
    pub(super) fn trusted<'b>(&self, changes: &'b Changes) -> Workspace<'b>
    where
        'a: 'b,
    {
        let bases = match &self.upstream {
            Some(upstream) => upstream.trusted.clone(),
            None => Vec::new(),
        };
        Workspace {
            bases,
            ..self.with(changes)
        }
    }

    pub fn missing_submodules(&self) -> &[String] {
        self.upstream
            .as_ref()
            .map_or(&[], |upstream| &upstream.missing)
    }

    pub(super) fn repo_name(&self) -> Option<&RepoName> {
        Some(&self.base()?.remote.as_ref()?.name)
    }

    /// Names the repository for people to read.
    pub(super) fn display_name(&self) -> String {
        match (self.repo_name(), self.base()) {
            (Some(name), _) => name.qualified(),
            (None, Some(base)) => {
                let path = base.repository.canonicalize();
                path.unwrap_or(base.repository.clone())
                    .display()
                    .to_string()
            }
            (None, None) => "no repository".to_owned(),
        }
    }

    /// Returns the repository on the forge that `base` is from.
    pub(super) fn remote_of(&self, base: &Base) -> Option<Remote<'a>> {
        match &self.upstream.as_ref()?.source {
            Source::Forge(own) => Some(Remote::new(own.client, base.remote.clone()?, own.mirrors)),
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

    /// Returns the paths of the committed symbolic links.
    pub(super) fn links(&self) -> Vec<String> {
        let files = self.checked_out().flat_map(Base::files);
        let links = files.filter(|(.., mode)| *mode == Mode::Link);
        links.map(|(path, ..)| path.to_owned()).collect()
    }

    /// Returns the paths of the repository's files, without those of its submodules.
    fn own_paths(&self) -> impl Iterator<Item = &str> {
        let committed = self.base().into_iter().flat_map(Base::files);
        let paths = committed.map(|(path, ..)| path);
        let paths = paths.chain(self.changes.keys().map(String::as_str));
        paths.filter(|path| !self.is_deleted(path))
    }

    /// Whether the workspace has a manifest that the default branch lacks.
    pub(super) fn adds_manifest(&self) -> bool {
        let Some(upstream) = &self.upstream else {
            return false;
        };
        let Some(trusted) = upstream.trusted.first() else {
            return false;
        };
        let mut manifests = self.own_paths().filter(|path| starts_project(path));
        manifests.any(|path| trusted.file(path).is_none())
    }

    /// Reads the files from which the kind of project is detected.
    pub(super) async fn project_files(&self) -> Result<Files, Fault> {
        let paths: BTreeSet<String> = self.own_paths().map(str::to_owned).collect();
        let is_readable = |path: &&str| {
            let size = self.node(path).map_or(0, |(_, node)| node.size);
            size <= MAX_MANIFEST_BYTES && self.mode(path) != Some(Mode::Link)
        };
        let wanted = files_to_read(&paths).into_iter().filter(is_readable);
        let files = self.files_at(wanted.collect::<Vec<_>>()).await?.into_iter();
        Ok(Files {
            contents: files.map(|(path, file)| (path, file.content)).collect(),
            paths,
            has_program: |name| find_program(name).is_some(),
        })
    }
}
