//! Opens a commit's submodules.
//!
//! Their addresses come from the default branch alone. Otherwise a pull request could name any repository that the
//! daemon's token can read, and have its tests print that.

use std::collections::BTreeMap;
use std::path::Path;

use ratchetd_core::event::{RepoName, Repository, Service};
use ratchetd_core::fault::Fault;
use url::Url;

use super::base::Submodules;
use super::{Base, Repositories, Source, View, git};
use crate::net::guard;

const MAX_SUBMODULES: usize = 100;
const GITMODULES: &str = ".gitmodules";

/// One section of `.gitmodules`.
#[derive(Default)]
struct Entry {
    name: String,
    path: String,
    url: String,
}

impl Repositories {
    /// Opens the submodules of `base`, and theirs in turn.
    ///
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
        // Each parent is paired with the version of it whose addresses are trusted, if there is one.
        let mut pending = vec![(base.clone(), Some(trusted.clone()))];
        while let Some((parent, trusted)) = pending.pop() {
            let entries = match &trusted {
                Some(trusted) => read_gitmodules(trusted).await,
                None => Vec::new(),
            };
            for (path, commit) in &parent.tree.submodules {
                let has_path = |entry: &&Entry| format!("{}{}", parent.prefix, entry.path) == *path;
                let opened = match entries.iter().find(has_path) {
                    _ if found.bases.len() == MAX_SUBMODULES => {
                        Err(format!("there are over {MAX_SUBMODULES}"))
                    }
                    None => Err(format!(
                        "{GITMODULES} on the default branch does not list it"
                    )),
                    Some(entry) => {
                        self.open_submodule(source, &parent, entry, commit, is_fork)
                            .await
                    }
                };
                match opened {
                    Ok(mut submodule) => {
                        submodule.is_submodule = true;
                        // A submodule's own addresses are trusted only at the commit that the default branch pins.
                        let is_pinned = trusted.as_ref().is_some_and(|trusted| {
                            trusted.tree.submodules.get(path) == Some(commit)
                        });
                        let trusted_version = is_pinned.then(|| submodule.clone());
                        pending.push((submodule.clone(), trusted_version));
                        found.bases.push(submodule);
                    }
                    Err(reason) => found
                        .missing
                        .push(format!("the submodule {path} is missing, because {reason}")),
                }
            }
        }
        found
    }

    /// Looks for `commit` on the same forge or on this machine, and otherwise at the submodule's public address.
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
            (Source::Forge(own), Some(parent)) => {
                let parent_url = own.client.git_url(&parent.name);
                if let Some(name) = on_same_server(&parent_url, &entry.url) {
                    let name = name.on(parent.name.forge());
                    let remote = self.remote(own.client, Repository::named(&name));
                    if is_fork && !remote.is_public().await {
                        return Err("it is private, and this code is from a fork".to_owned());
                    }
                    let opened = self.open(&Source::Forge(remote), commit, view()).await;
                    return opened.map_err(cause);
                }
            }
            (Source::Local(_), _) => {
                let modules = git::internal_path(&parent.repository, "modules").await;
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
        let mirror = self.mirrors.path_of_url(&entry.url);
        self.fetch_public(&mirror, &entry.url, commit).await?;
        let opened = self.open(&Source::Local(&mirror), commit, view()).await;
        opened.map_err(cause)
    }

    /// Fetches from another server, which is sent no credentials and may not redirect.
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
        self.mirrors.create(mirror).await.map_err(cause)?;
        let _lock = self.mirrors.lock(mirror).await;
        let fetch = [
            "-c",
            "http.followRedirects=false",
            "fetch",
            "--quiet",
            "--no-tags",
        ];
        let refspec = format!("+{commit}:{name}");
        let output = git::run_on_remote(mirror, &fetch, public.as_str(), &[&refspec], None).await;
        output.map_err(cause)?.or_fault("fetch").map_err(cause)?;
        Ok(())
    }
}

fn cause(fault: Fault) -> String {
    fault.cause().to_owned()
}

async fn read_gitmodules(base: &Base) -> Vec<Entry> {
    let blob = format!("--blob={}:{GITMODULES}", base.commit);
    let list = ["config", "--no-includes", &blob, "--null", "--list"];
    let settings = git::run(&base.repository, &list).await.unwrap_or_default();
    let mut entries: BTreeMap<&str, Entry> = BTreeMap::new();
    for (key, value) in settings
        .split('\0')
        .filter_map(|setting| setting.split_once('\n'))
    {
        let Some((name, field)) = key
            .strip_prefix("submodule.")
            .and_then(|rest| rest.rsplit_once('.'))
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

/// Returns the repository that `url` names, if it is on the server that has `parent_url`.
fn on_same_server(parent_url: &str, url: &str) -> Option<RepoName> {
    let parent = Url::parse(&format!("{parent_url}/")).ok()?;
    let url = match url.split_once(':') {
        // This is the form `git@host:owner/name.git`.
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
    // One host can serve two forges, on different ports or under different paths. An SSH address shows neither.
    if matches!(url.scheme(), "http" | "https") {
        let site = parent.join("../..").ok()?;
        let rest = path.strip_prefix(site.path())?;
        if url.port() != site.port() || rest != format!("{owner}/{name}") {
            return None;
        }
    }
    RepoName::parse_on(Service::DEFAULT_FORGE, &format!("{owner}/{name}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_may_have_a_port_and_a_path() {
        let parent = "https://forge.test:3000/git/acme/app.git";
        for url in [
            "../lib.git",
            "https://forge.test:3000/git/acme/lib",
            "git@forge.test:acme/lib.git",
        ] {
            assert_eq!(
                on_same_server(parent, url).unwrap().to_string(),
                "acme/lib",
                "{url}"
            );
        }
        assert_eq!(
            on_same_server(parent, "https://forge.test:3000/acme/lib"),
            None
        );
    }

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
            ("https://forge.test:3000/acme/lib.git", None),
            ("https://forge.test/other-forge/acme/lib.git", None),
            ("../../gitea:acme/lib", None),
            ("ext::sh -c id", None),
        ] {
            let found = on_same_server("https://forge.test/acme/app.git", url);
            assert_eq!(
                found.map(|name| name.to_string()).as_deref(),
                expected,
                "{url}"
            );
        }
    }
}
