//! Reads the pages of one version of the repository, and resolves the links between them.

use std::collections::HashMap;
use std::sync::Arc;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Links, RepoPath};
use url::Url;

use super::page::{Link, Page, Target, is_page};
use crate::workspace::{Error, Workspace, WorkspacePath};

/// The endings that a site may add to a link to find its page.
const ENDINGS: [&str; 8] = [
    "",
    ".md",
    ".mdx",
    "/index.md",
    "/index.mdx",
    "/README.md",
    "/readme.md",
    "/_index.md",
];

/// A link, and the page that holds it.
pub struct PageLink {
    pub page: WorkspacePath,
    pub link: Link,
}

pub struct Site<'a> {
    workspace: &'a Workspace<'a>,
    settings: &'a Links,
    /// The pages that have been parsed so far.
    pages: HashMap<WorkspacePath, Arc<Page>>,
}

impl<'a> Site<'a> {
    pub fn new(workspace: &'a Workspace<'a>, settings: &'a Links) -> Self {
        Self {
            workspace,
            settings,
            pages: HashMap::new(),
        }
    }

    /// Returns the site as `after` has it. Pages that did not change are not parsed again.
    pub fn after_change(&self, after: &'a Workspace<'a>) -> Self {
        let mut site = Self::new(after, self.settings);
        if self.workspace.commit() == after.commit() {
            site.pages.clone_from(&self.pages);
            site.pages
                .retain(|path, _| !after.changes.contains_key(path.as_str()));
        }
        site
    }

    /// Lists every link that the criterion checks.
    pub async fn links(&mut self, cwd: &RepoPath) -> Result<Vec<PageLink>, Fault> {
        let files = self.workspace.files(&WorkspacePath::default()).into_iter();
        let paths: Vec<WorkspacePath> = files
            .filter(|path| self.is_checked_page(path.as_str(), cwd))
            .collect();
        self.load(&paths).await?;
        let mut links = Vec::new();
        for path in &paths {
            let Some(page) = self.pages.get(path) else {
                continue;
            };
            for link in page.links.iter().filter(|link| !self.is_ignored(link)) {
                links.push(PageLink {
                    page: path.clone(),
                    link: link.clone(),
                });
            }
        }
        Ok(links)
    }

    /// Returns a fault for each page that the change touched and whose links cannot be read.
    pub async fn unreadable_pages(
        &self,
        cwd: &RepoPath,
        before: &Workspace<'_>,
    ) -> Result<Vec<String>, Fault> {
        let mut faults = Vec::new();
        for (path, edit) in &self.workspace.edits_since(before).await? {
            let is_binary = edit
                .after
                .as_ref()
                .is_some_and(|file| file.text().is_none());
            if is_binary && self.is_checked_page(path, cwd) {
                faults.push(format!(
                    "{path}: it is not UTF-8 text, so its links cannot be read"
                ));
            }
        }
        Ok(faults)
    }

    /// Says what is wrong with a link from `page`. A link that leaves the repository is not checked here.
    pub async fn why_broken(
        &mut self,
        page: &WorkspacePath,
        target: &Target,
    ) -> Result<Option<String>, Fault> {
        let url = match target {
            Target::Undefined(label) => {
                return Ok(Some(format!("nothing defines the reference [{label}]")));
            }
            Target::Url(url) if url.starts_with("//") || Url::parse(url).is_ok() => {
                return Ok(None);
            }
            Target::Url(url) => url,
        };
        let (path_and_query, anchor) = url.split_once('#').unwrap_or((url, ""));
        let path = percent_decode(path_and_query.split('?').next().unwrap_or_default());
        let anchor = percent_decode(anchor).to_lowercase();
        let Some(found) = self.resolve(page, &path).await? else {
            return Ok(Some(format!("{url} leads to no file")));
        };
        if !is_page(found.as_str()) || ["", "top"].contains(&anchor.as_str()) {
            return Ok(None);
        }
        self.load(std::slice::from_ref(&found)).await?;
        let anchor = anchor.trim_start_matches("user-content-");
        let lacks_anchor = self
            .pages
            .get(&found)
            .is_some_and(|page| !page.anchors.contains(anchor));
        Ok(lacks_anchor.then(|| format!("{url} leads to no heading in {found}")))
    }

    fn is_checked_page(&self, path: &str, cwd: &RepoPath) -> bool {
        is_page(path)
            && cwd
                .relative(path)
                .is_some_and(|path| self.settings.pages.matches(path))
    }

    fn is_ignored(&self, link: &Link) -> bool {
        let target = link.target.as_str();
        // A brace belongs to a template or an expression, whose value is not known here.
        target.contains('{')
            || self
                .settings
                .ignore
                .iter()
                .any(|pattern| pattern.0.is_match(target))
    }

    async fn load(&mut self, paths: &[WorkspacePath]) -> Result<(), Fault> {
        let unread: Vec<WorkspacePath> = paths
            .iter()
            .filter(|path| !self.pages.contains_key(*path))
            .cloned()
            .collect();
        let keep = |path: &WorkspacePath, text: &str| {
            let page = Arc::new(Page::parse(path.as_str(), text));
            self.pages.insert(path.clone(), page).is_none()
        };
        self.workspace.read_each(&unread, keep).await
    }

    /// Finds the file, or failing that the folder, that `path` leads to from `page`.
    async fn resolve(
        &self,
        page: &WorkspacePath,
        path: &str,
    ) -> Result<Option<WorkspacePath>, Fault> {
        if path.is_empty() {
            return Ok(Some(page.clone()));
        }
        let roots = self.roots(page.as_str(), path);
        let path = path.trim_matches('/');
        let names = candidate_names(path);
        let mut folder = None;
        for root in roots {
            for name in &names {
                match self.workspace.resolve(&format!("./{root}/{name}")).await {
                    Ok(found) if self.workspace.is_file(found.as_str()) => return Ok(Some(found)),
                    Ok(found) if name == path && self.workspace.is_folder(&found) => {
                        folder = Some(found)
                    }
                    Ok(_) | Err(Error::Refused(_)) => {}
                    Err(Error::Fault(fault)) => return Err(fault),
                }
            }
        }
        Ok(folder)
    }

    /// Lists the folders from which a link to `path` on `page` may start.
    fn roots<'p>(&'p self, page: &'p str, path: &str) -> Vec<&'p str> {
        if !path.starts_with('/') {
            let own_folder = page.rsplit_once('/').map_or("", |(folder, _)| folder);
            return vec![own_folder];
        }
        if !self.settings.site_roots.is_empty() {
            return self
                .settings
                .site_roots
                .iter()
                .map(|root| root.0.as_str())
                .collect();
        }
        // When the site's root is not configured, it may be any folder above the page.
        let ancestors = page.match_indices('/').map(|(end, _)| &page[..end]);
        [""].into_iter().chain(ancestors).collect()
    }
}

/// Lists the files that `path` may stand for. A link to an HTML file may stand for the page that it is built from.
fn candidate_names(path: &str) -> Vec<String> {
    let mut names: Vec<String> = ENDINGS
        .iter()
        .map(|ending| format!("{path}{ending}"))
        .collect();
    if let Some(stem) = path.strip_suffix(".html") {
        let stem = stem.strip_suffix("/index").unwrap_or(stem);
        names.extend(ENDINGS[1..].iter().map(|ending| format!("{stem}{ending}")));
    }
    names
}

fn percent_decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text)
        .decode_utf8_lossy()
        .into_owned()
}
