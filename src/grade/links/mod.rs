//! The `links` criterion: finds each link that is broken after the change and was not before it.

mod external;
mod page;
mod site;

use std::collections::HashMap;

use external::Reachability;
use page::Target;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Links, RepoPath};
use site::{PageLink, Site};

use super::Finding;
use crate::workspace::{Workspace, WorkspacePath};

pub(super) async fn check(
    settings: &Links,
    cwd: &RepoPath,
    before: &Workspace<'_>,
    after: &Workspace<'_>,
) -> Result<Finding, Fault> {
    let mut old_site = Site::new(before, settings);
    let old_links = old_site.links(cwd).await?;
    let mut new_site = old_site.after_change(after);
    let new_links = new_site.links(cwd).await?;

    // A page that is on only one side is left out of the key, so a page that moves keeps its old faults as old.
    let mut already_broken: HashMap<(Option<&WorkspacePath>, &Target), usize> = HashMap::new();
    for PageLink { page, link } in &old_links {
        if old_site.why_broken(page, &link.target).await?.is_some() {
            let kept_page = after.is_file(page.as_str()).then_some(page);
            *already_broken.entry((kept_page, &link.target)).or_default() += 1;
        }
    }
    let mut broken = Vec::new();
    for PageLink { page, link } in &new_links {
        let Some(why) = new_site.why_broken(page, &link.target).await? else {
            continue;
        };
        let kept_page = before.is_file(page.as_str()).then_some(page);
        match already_broken.get_mut(&(kept_page, &link.target)) {
            Some(times @ 1..) => *times -= 1,
            _ => broken.push(format!("{page}:{}: {why}", link.line)),
        }
    }
    broken.extend(new_site.unreadable_pages(cwd, before).await?);

    let mut unverified = Vec::new();
    if settings.external {
        for reachability in external::check_added(settings, &old_links, &new_links).await {
            match reachability {
                Reachability::Works => {}
                Reachability::Broken(why) => broken.push(why),
                Reachability::Unknown(why) => unverified.push(why),
            }
        }
    }
    if broken.is_empty() && !unverified.is_empty() {
        return Ok(Finding {
            is_unverified: true,
            ..Finding::from_faults(unverified, "unverified link")
        });
    }
    Ok(Finding::from_faults(broken, "broken link"))
}
