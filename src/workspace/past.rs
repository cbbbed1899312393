//! Keeps the future from a run that works in the past, as a backtest's do, and says where that falls short.
//!
//! | Elsewhere | Job |
//! |---|---|
//! | `environment::lineage` | Chooses an installed environment that holds no later code |
//! | `sandbox::past` | Keeps commands out of the repository's checkouts |
//! | `sandbox::copies` | Hides the machine's installed copies of the project |
//! | `sandbox::packages::past` | Hides later releases |
//! | `runtime::worker::steps::past` | Pins every repository in the past |

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Engine, Grants, Harness, HostRule, Repo, Unlisted};
use ratchetd_core::project::Recipe;
use ratchetd_core::text::{join, shell_line};
use url::Url;

use super::{Repositories, Source, View, Workspace, git};
use crate::config::Config;
use crate::sandbox::{Mirrors, Past};

/// These serve repositories, and are no model's vendor.
const CODE_HOSTS: [&str; 7] = [
    "https://github.com",
    "https://api.github.com",
    "https://codeload.github.com",
    "https://raw.githubusercontent.com",
    "https://gitlab.com",
    "https://codeberg.org",
    "https://bitbucket.org",
];

impl Repositories {
    /// Returns the commit that the branch at `head` was at just before `as_of`, if it had one.
    ///
    /// A history that holds `start`, the commit that the run works on, gives that. Times are not always in order.
    pub async fn commit_as_of(
        &self,
        source: &Source<'_>,
        head: &str,
        as_of: Timestamp,
        start: Option<&str>,
    ) -> Result<Option<String>, Fault> {
        let repository = self.open(source, head, View::default()).await?.repository;
        if let Some(start) = start {
            let is_ancestor = ["merge-base", "--is-ancestor", start, head];
            if git::run(&repository, &is_ancestor).await.is_ok() {
                return Ok(Some(start.to_owned()));
            }
        }
        let before = format!("--min-age={}", as_of.timestamp() - 1);
        let newest = ["rev-list", "-1", "--first-parent", &before, head];
        let found = git::run(&repository, &newest).await?;
        Ok(found.lines().next().map(str::to_owned))
    }
}

impl Workspace<'_> {
    /// Finds what must be hidden from commands that run on this commit as of `as_of`.
    pub(super) async fn past(&self, as_of: Timestamp, recipe: &Recipe) -> Result<Past, Fault> {
        let mut past = Past {
            as_of,
            own_packages: recipe.sources.own_packages.clone(),
            ..Past::default()
        };
        if let Some(base) = self.base() {
            self.fetch_tags().await;
            past.earlier_tags = tags(&base.repository, "--merged", &base.commit).await?;
            past.later_tags = tags(&base.repository, "--no-merged", &base.commit).await?;
        }
        past.checkouts = self.local_checkouts().await?;
        Ok(past)
    }

    /// Returns the real paths of the checkouts of every local repository that the run uses.
    pub(super) async fn local_checkouts(&self) -> Result<BTreeSet<PathBuf>, Fault> {
        let mut local = BTreeSet::new();
        for base in self.checked_out().filter(|base| base.remote.is_none()) {
            local.insert(base.repository.as_path());
        }
        for repo in self.rules.repo.iter().chain(&self.rules.read_repos) {
            if let Repo::Path(path) = repo {
                local.insert(path.as_path());
            }
        }
        let mut paths = BTreeSet::new();
        for repository in local {
            paths.extend(checkouts(repository).await?);
        }
        Ok(paths)
    }
}

async fn tags(repository: &Path, filter: &str, commit: &str) -> Result<BTreeSet<String>, Fault> {
    let format = "--format=%(refname:lstrip=2)";
    let list = ["for-each-ref", format, filter, commit, "refs/tags"];
    let names = git::run(repository, &list).await?;
    Ok(names.lines().map(str::to_owned).collect())
}

/// Returns the real paths of a local repository's working trees, and of its objects, which may be elsewhere.
async fn checkouts(repository: &Path) -> Result<Vec<PathBuf>, Fault> {
    let listing = git::run(repository, &["worktree", "list", "--porcelain"]).await?;
    let lines = listing.lines();
    let trees = lines.filter_map(|line| line.strip_prefix("worktree "));
    let objects = git::internal_path(repository, "objects").await?;
    let all = trees.map(Path::new).chain([repository, &objects]);
    Ok(all.flat_map(Path::canonicalize).collect())
}

/// Any host may hold the future. So whatever network a command had, it gets only the package gateway.
pub(super) fn only_packages(grants: Grants) -> Grants {
    Grants {
        packages: grants.packages || grants.direct_network || !grants.hosts.is_empty(),
        hosts: Vec::new(),
        direct_network: false,
        unlisted: Unlisted::Refused,
        ..grants
    }
}

/// Returns the hosts that an engine keeps in the past, because its model may be at one of them.
///
/// `repository` is the address of the run's repository, if that is on a forge.
pub fn vendor_hosts(engine: &Engine, repository: Option<&str>) -> Vec<HostRule> {
    if engine.model.is_some() {
        return Vec::new();
    }
    let addresses = CODE_HOSTS.into_iter().chain(repository);
    let code_hosts: Vec<Url> = addresses.flat_map(Url::parse).collect();
    let mut hosts = engine.grants().hosts;
    hosts.retain(|rule| !code_hosts.iter().any(|url| rule.names(url)));
    hosts
}

/// Only the built-in sandbox keeps commands from the disk and the network.
fn is_future_hidden(config: &Config) -> bool {
    let sandbox = &config.settings.sandbox;
    !sandbox.is_off && sandbox.wrapper.is_empty()
}

/// Returns a sentence for each way in which the future could reach `harness` in spite of its sandbox.
pub fn future_warnings(config: &Config, harness: &Harness) -> Vec<String> {
    if !is_future_hidden(config) {
        return vec![
            "The future was not hidden: without the built-in sandbox, commands could read the repository's later \
             commits and download its later releases."
                .to_owned(),
        ];
    }
    let mut warnings = Vec::new();
    let mut folders = config.settings.sandbox.read.clone();
    folders.extend(Mirrors::read(&harness.workspace_config.commands.env).readable);
    if !folders.is_empty() {
        warnings.push(format!(
            "Commands could read {}. Any other clone or later release that is kept there was not hidden.",
            join(folders.iter().map(|folder| folder.display()), ", ")
        ));
    }
    warnings.extend(harness.engine.as_ref().and_then(engine_warning));
    for hook in &harness.extensions.hooks {
        let grants = hook.grants();
        if hook.in_trials && (grants.direct_network || !grants.hosts.is_empty()) {
            warnings.push(format!(
                "The hook `{}` kept its network, so it could have told the agent of the future.",
                shell_line(&hook.command.0)
            ));
        }
    }
    for subagent in harness.subagents.values() {
        for warning in future_warnings(config, &subagent.harness) {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
    }
    warnings
}

fn engine_warning(engine: &Engine) -> Option<String> {
    let hosts = vendor_hosts(engine, None);
    if !hosts.is_empty() {
        return Some(format!(
            "The engine calls its model itself, so it could reach {}. A vendor can search the web for it, and so show \
             it the future. Set engine.model to close that.",
            join(hosts.into_iter().map(String::from), ", ")
        ));
    }
    let needs_network = engine.model.is_none() && engine.grants().direct_network;
    needs_network.then(|| {
        "The engine has no direct_network in a backtest. If it calls a model, set engine.model, or list the vendor in \
         engine.hosts."
            .to_owned()
    })
}
