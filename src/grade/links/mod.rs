//! The `links` criterion: each link that is broken after the change and was not before it.

mod page;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use page::{Link, Page, Target, is_page};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Links, RepoPath};
use ratchetd_core::run::File;
use url::Url;

use super::Finding;
use crate::net::guard;
use crate::workspace::{Error, Workspace, WorkspacePath};

const MOST_EXTERNAL: usize = 100;
const EXTERNAL_AT_ONCE: usize = 8;
/// What a site adds to a link to find its page.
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

pub(super) async fn check(
    settings: &Links,
    cwd: &RepoPath,
    before: &Workspace<'_>,
    after: &Workspace<'_>,
) -> Result<Finding, Fault> {
    let mut old = Site {
        workspace: before,
        settings,
        pages: HashMap::new(),
    };
    let old_links = old.links(cwd).await?;
    let unchanged = old.pages.iter().filter(|(path, _)| {
        before.commit() == after.commit() && !after.changes.contains_key(path.as_str())
    });
    let mut new = Site {
        workspace: after,
        settings,
        pages: unchanged
            .map(|(path, page)| (path.clone(), page.clone()))
            .collect(),
    };

    // Keyed without the page where that is gone, so a page that moves keeps its old faults as old.
    let mut known: HashMap<(Option<&WorkspacePath>, &Target), usize> = HashMap::new();
    for (page, link) in &old_links {
        if old.fault(page, &link.target).await?.is_some() {
            *known
                .entry((after.is_file(page.as_str()).then_some(page), &link.target))
                .or_default() += 1;
        }
    }
    let (new_links, mut broken) = (new.links(cwd).await?, Vec::new());
    for (page, link) in &new_links {
        let Some(why) = new.fault(page, &link.target).await? else {
            continue;
        };
        match known.get_mut(&(before.is_file(page.as_str()).then_some(page), &link.target)) {
            Some(times @ 1..) => *times -= 1,
            _ => broken.push(format!("{page}:{}: {why}", link.line)),
        }
    }
    broken.extend(new.unreadable(cwd, before).await?);
    let mut doubtful = Vec::new();
    if settings.external {
        for answer in ask_outside(settings, &old_links, &new_links).await {
            match answer {
                Outside::Works => {}
                Outside::Broken(why) => broken.push(why),
                Outside::Unclear(why) => doubtful.push(why),
            }
        }
    }
    let mut finding = Finding::of_each(broken, "broken link");
    if finding.faults == 0.0 && !doubtful.is_empty() {
        finding = Finding {
            is_unverified: true,
            ..Finding::of_each(doubtful, "unverified link")
        };
    }
    Ok(finding)
}

enum Outside {
    Works,
    Broken(String),
    /// Many sites turn robots away.
    Unclear(String),
}

struct Site<'a> {
    workspace: &'a Workspace<'a>,
    settings: &'a Links,
    pages: HashMap<WorkspacePath, Arc<Page>>,
}

impl Site<'_> {
    /// Every link to check, with its page.
    async fn links(&mut self, cwd: &RepoPath) -> Result<Vec<(WorkspacePath, Link)>, Fault> {
        let chosen: Vec<WorkspacePath> = self
            .workspace
            .files(&WorkspacePath::default())
            .into_iter()
            .filter(|path| self.is_chosen(path.as_str(), cwd))
            .collect();
        self.load(&chosen).await?;
        let pages = chosen
            .iter()
            .filter_map(|path| Some((path, self.pages.get(path)?)));
        let links = pages.flat_map(|(path, page)| {
            page.links
                .iter()
                .map(move |link| (path.clone(), link.clone()))
        });
        let is_ignored = |Link {
                              target: Target::Url(target) | Target::Undefined(target),
                              ..
                          }: &Link| {
            // Braces are a template's or an expression's.
            target.contains('{')
                || self
                    .settings
                    .ignore
                    .iter()
                    .any(|pattern| pattern.0.is_match(target))
        };
        Ok(links.filter(|(_, link)| !is_ignored(link)).collect())
    }

    /// A fault for each page that the change has touched, and whose links cannot be read.
    async fn unreadable(
        &self,
        cwd: &RepoPath,
        before: &Workspace<'_>,
    ) -> Result<Vec<String>, Fault> {
        let edits = self.workspace.edits_since(before).await?;
        let is_unread = |file: &File| file.text().is_none();
        let unread = edits.iter().filter(|(path, edit)| {
            self.is_chosen(path, cwd) && edit.after.as_ref().is_some_and(is_unread)
        });
        let fault =
            |(path, _)| format!("{path}: it is not UTF-8 text, so its links cannot be read");
        Ok(unread.map(fault).collect())
    }

    fn is_chosen(&self, path: &str, cwd: &RepoPath) -> bool {
        is_page(path)
            && cwd
                .relative(path)
                .is_some_and(|it| self.settings.pages.matches(it))
    }

    async fn load(&mut self, paths: &[WorkspacePath]) -> Result<(), Fault> {
        let unread: Vec<WorkspacePath> = paths
            .iter()
            .filter(|path| !self.pages.contains_key(*path))
            .cloned()
            .collect();
        let keep = |path: &WorkspacePath, text: &str| {
            self.pages
                .insert(path.clone(), Arc::new(Page::parse(path.as_str(), text)))
                .is_none()
        };
        self.workspace.read_each(&unread, keep).await
    }

    /// What is wrong with a link inside the repository.
    async fn fault(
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
        let decode = |text| {
            percent_encoding::percent_decode_str(text)
                .decode_utf8_lossy()
                .into_owned()
        };
        let (path, anchor) = url.split_once('#').unwrap_or((url, ""));
        let (path, anchor) = (
            decode(path.split('?').next().unwrap_or_default()),
            decode(anchor).to_lowercase(),
        );
        let found = if path.is_empty() {
            Some(page.clone())
        } else {
            self.find(page, &path).await?
        };
        let Some(found) = found else {
            return Ok(Some(format!("{url} leads to no file")));
        };
        if !is_page(found.as_str()) || ["", "top"].contains(&anchor.as_str()) {
            return Ok(None);
        }
        self.load(std::slice::from_ref(&found)).await?;
        let has_anchor = |page: &Arc<Page>| {
            page.anchors
                .contains(anchor.trim_start_matches("user-content-"))
        };
        Ok((!self.pages.get(&found).is_none_or(has_anchor))
            .then(|| format!("{url} leads to no heading in {found}")))
    }

    async fn find(&self, page: &WorkspacePath, path: &str) -> Result<Option<WorkspacePath>, Fault> {
        let folders = || {
            [""].into_iter().chain(
                page.as_str()
                    .match_indices('/')
                    .map(|(end, _)| &page.as_str()[..end]),
            )
        };
        let roots: Vec<&str> = match (path.starts_with('/'), self.settings.site_roots.as_slice()) {
            (false, _) => folders().last().into_iter().collect(),
            // Unless told, any folder above the page may be the site's root.
            (true, []) => folders().collect(),
            (true, roots) => roots.iter().map(|root| root.0.as_str()).collect(),
        };
        let (path, mut folder) = (path.trim_matches('/'), None);
        let built_from = path
            .strip_suffix(".html")
            .map(|page| page.strip_suffix("/index").unwrap_or(page));
        let names = ENDINGS.iter().map(|ending| format!("{path}{ending}"));
        let names: Vec<String> = names
            .chain(built_from.into_iter().flat_map(|page| {
                ENDINGS[1..]
                    .iter()
                    .map(move |ending| format!("{page}{ending}"))
            }))
            .collect();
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
}

/// Asks for each outside URL that the change added.
async fn ask_outside(
    settings: &Links,
    old: &[(WorkspacePath, Link)],
    new: &[(WorkspacePath, Link)],
) -> Vec<Outside> {
    let known: HashSet<&Target> = old.iter().map(|(_, link)| &link.target).collect();
    let mut added = BTreeMap::new();
    for (page, Link { line, target }) in
        new.iter().filter(|(_, link)| !known.contains(&link.target))
    {
        if let Target::Url(url) = target
            && let Ok(url) = Url::parse(url)
            && matches!(url.scheme(), "http" | "https")
        {
            added.entry(url).or_insert_with(|| format!("{page}:{line}"));
        }
    }
    let hosts = &settings.hosts;
    let ask = |(index, (url, place)): (usize, (Url, String))| async move {
        let why = match index {
            MOST_EXTERNAL.. => format!("a change may add {MOST_EXTERNAL} outside links at most"),
            _ => match guard::get(url.clone(), hosts).await {
                Ok(response) if matches!(response.status().as_u16(), 404 | 410) => {
                    format!("it answers {}", response.status())
                }
                Ok(response) if response.status().is_success() => return Outside::Works,
                Ok(response) => {
                    let status = response.status();
                    return Outside::Unclear(format!("{place}: {url}: it answers {status}"));
                }
                Err(error) => error.to_string(),
            },
        };
        Outside::Broken(format!("{place}: {url}: {why}"))
    };
    stream::iter(added.into_iter().enumerate().map(ask).collect::<Vec<_>>())
        .buffered(EXTERNAL_AT_ONCE)
        .collect()
        .await
}
