//! Opens a commit's submodules.
//!
//! Their addresses come from the default branch alone. Otherwise a pull request could name any repository that the
//! daemon's token can read, and have its tests print that.

use std::collections::BTreeMap;
use std::path::Path;

use ratchetd_core::event::{RepoName, Repository};
use ratchetd_core::fault::Fault;
use url::Url;

use super::{Base, Repositories, Source, View, git};
use crate::net::guard;

const MOST_SUBMODULES: usize = 100;
const LIST: &str = ".gitmodules";

#[derive(Clone, Default)]
pub struct Submodules {
    pub bases: Vec<Base>,
    /// A sentence for each that is not there.
    pub missing: Vec<String>,
}

/// One section of `.gitmodules`.
#[derive(Default)]
struct Entry {
    name: String,
    path: String,
    url: String,
}

impl Repositories {
    /// `trusted` is the default branch. A fork gets only the submodules that anybody may read.
    pub(super) async fn submodules(
        &self,
        source: &Source<'_>,
        base: &Base,
        trusted: &Base,
        is_fork: bool,
    ) -> Submodules {
        if base.tree.submodules.is_empty() {
            return Submodules::default();
        }
        let key = format!(
            "{:?} {} {} {is_fork} {:?}",
            base.repository, base.commit, trusted.commit, base.tree.submodules
        );
        let open = Box::pin(self.open_submodules(source, base, trusted, is_fork));
        self.submodules.get_with(key, open).await
    }

    async fn open_submodules(
        &self,
        source: &Source<'_>,
        base: &Base,
        trusted: &Base,
        is_fork: bool,
    ) -> Submodules {
        let mut found = Submodules::default();
        // Each parent, with the version of it whose addresses are trusted.
        let mut waiting = vec![(base.clone(), Some(trusted.clone()))];
        while let Some((parent, trusted)) = waiting.pop() {
            let entries = match &trusted {
                Some(trusted) => entries(trusted).await,
                None => Vec::new(),
            };
            for (path, commit) in &parent.tree.submodules {
                let is_here = |entry: &&Entry| format!("{}{}", parent.prefix, entry.path) == *path;
                let opened = match entries.iter().find(is_here) {
                    _ if found.bases.len() == MOST_SUBMODULES => {
                        Err(format!("there are over {MOST_SUBMODULES}"))
                    }
                    None => Err(format!("{LIST} on the default branch does not list it")),
                    Some(entry) => {
                        self.open_submodule(source, &parent, entry, commit, is_fork)
                            .await
                    }
                };
                match opened {
                    Ok(mut submodule) => {
                        submodule.is_submodule = true;
                        let pinned = trusted.as_ref().and_then(|it| it.tree.submodules.get(path));
                        let trusted = (pinned == Some(commit)).then(|| submodule.clone());
                        waiting.push((submodule.clone(), trusted));
                        found.bases.push(submodule);
                    }
                    Err(why) => found
                        .missing
                        .push(format!("the submodule {path} is missing, because {why}")),
                }
            }
        }
        found
    }

    async fn open_submodule(
        &self,
        source: &Source<'_>,
        parent: &Base,
        entry: &Entry,
        commit: &str,
        is_fork: bool,
    ) -> Result<Base, String> {
        let view = || View {
            prefix: format!("{}{}/", parent.prefix, entry.path),
            paths: &[],
        };
        match (source, &parent.remote) {
            (Source::Forge(top), Some(parent)) => {
                let parents_url = top.client.git_url(&parent.name);
                if let Some(name) = on_same_server(&parents_url, &entry.url) {
                    let remote = self.remote(top.client, Repository::named(&name));
                    if is_fork && !remote.is_public().await {
                        return Err("it is private, and this code is from a fork".to_owned());
                    }
                    let opened = self.open(&Source::Forge(remote), commit, view()).await;
                    return opened.map_err(cause);
                }
            }
            (Source::Local(_), _) => {
                let modules = git::own_file(&parent.repository, "modules").await;
                let copies = [
                    parent.repository.join(&entry.path),
                    modules.map_err(cause)?.join(&entry.name),
                    parent
                        .repository
                        .join(entry.url.trim_start_matches("file://")),
                ];
                for copy in copies.iter().filter(|copy| copy.is_dir()) {
                    if let Ok(base) = self.open(&Source::Local(copy), commit, view()).await {
                        return Ok(base);
                    }
                }
            }
            (Source::Forge(_), None) => {}
        }
        let mirror = self.mirror_of(&entry.url);
        self.fetch_public(&mirror, &entry.url, commit).await?;
        let opened = self.open(&Source::Local(&mirror), commit, view()).await;
        opened.map_err(cause)
    }

    /// For a repository on another server, which is asked with no credentials.
    async fn fetch_public(&self, mirror: &Path, url: &str, commit: &str) -> Result<(), String> {
        let name = format!("refs/ratchetd/{commit}");
        if git::run(mirror, &["rev-parse", "--verify", &name])
            .await
            .is_ok()
        {
            return Ok(());
        }
        let public = Url::parse(url).ok().filter(|url| url.scheme() == "https");
        let public = public.ok_or("it is neither on this server nor at an https:// address")?;
        let resolved = guard::resolve(&public, &[]).await;
        resolved.map_err(|refusal| refusal.to_string())?;
        self.create_mirror(mirror).await.map_err(cause)?;
        let _turn = self.turn(mirror).await;
        let fetch = [
            "-c",
            "http.followRedirects=false",
            "fetch",
            "--quiet",
            "--no-tags",
        ];
        let refspec = format!("+{commit}:{name}");
        let output = git::talk(mirror, &fetch, public.as_str(), &[&refspec], None).await;
        output.and_then(|it| it.or_fault("fetch")).map_err(cause)?;
        Ok(())
    }
}

fn cause(fault: Fault) -> String {
    let (Fault::Throttled { cause, .. }
    | Fault::Transient { cause }
    | Fault::Permanent { cause, .. }) = fault;
    cause
}

async fn entries(base: &Base) -> Vec<Entry> {
    let blob = format!("--blob={}:{LIST}", base.commit);
    let list = ["config", "--no-includes", &blob, "--null", "--list"];
    let settings = git::run(&base.repository, &list).await.unwrap_or_default();
    let mut entries: BTreeMap<&str, Entry> = BTreeMap::new();
    for (key, value) in settings.split('\0').filter_map(|it| it.split_once('\n')) {
        let Some((name, field)) = key
            .strip_prefix("submodule.")
            .and_then(|it| it.rsplit_once('.'))
        else {
            continue;
        };
        let entry = entries.entry(name).or_default();
        name.clone_into(&mut entry.name);
        match field {
            "path" => value.trim_end_matches('/').clone_into(&mut entry.path),
            "url" => value.clone_into(&mut entry.url),
            _ => {}
        }
    }
    entries.into_values().collect()
}

/// The repository that `url` names, if it is on the server that has `parents_url`.
fn on_same_server(parents_url: &str, url: &str) -> Option<RepoName> {
    let parent = Url::parse(&format!("{parents_url}/")).ok()?;
    let url = match url.split_once(':') {
        // As in `git@host:owner/name.git`.
        Some((host, path)) if !path.starts_with("//") => format!("ssh://{host}/{path}"),
        _ => url.to_owned(),
    };
    let url = parent.join(&url).ok()?;
    let path = url.path().trim_end_matches('/').trim_end_matches(".git");
    let mut names = path.rsplit('/');
    let name = names.next()?;
    let owner = names.next()?;
    if !url.host_str()?.eq_ignore_ascii_case(parent.host_str()?) {
        return None;
    }
    RepoName::try_from(format!("{owner}/{name}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_address_on_the_same_server_names_its_repository() {
        for (url, expected) in [
            ("../lib.git", Some("acme/lib")),
            ("../../other/lib", Some("other/lib")),
            ("https://forge.test/acme/lib/", Some("acme/lib")),
            ("git@forge.test:acme/lib.git", Some("acme/lib")),
            ("ssh://git@Forge.test:22/acme/lib.git", Some("acme/lib")),
            ("https://elsewhere.test/acme/lib.git", None),
            ("git@elsewhere.test:acme/lib.git", None),
            ("ext::sh -c id", None),
        ] {
            let found = on_same_server("https://forge.test/acme/app.git", url);
            assert_eq!(found.map(|it| it.to_string()).as_deref(), expected, "{url}");
        }
    }
}
