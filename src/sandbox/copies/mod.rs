//! Decides which of the machine's copies of a project to hide from a command that runs in the past.
//!
//! Any such copy may be a later release. Each is covered with an empty mount, unless a package manager needs it.
//! Landlock alone cannot hide one: the folder around it could not be listed, and Python lists a folder to import from it.

mod search;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Commands;
use ratchetd_core::project::OwnPackages;

use self::search::Names;
use super::{Mirrors, Past, Runner};

/// A daemon runs for months, and software is installed meanwhile.
const REMEMBERED_FOR: Duration = Duration::from_secs(6 * 60 * 60);

/// Each script loads most of a package manager, and needs no network.
const PYTHON_PROBES: [&str; 3] = [
    "python3 -m pip install --help",
    "python3 -m venv probe",
    "poetry --version",
];
const NPM_PROBES: [&str; 3] = [
    "echo {} > package.json && npm install --dry-run --offline --no-audit",
    "pnpm --version",
    "yarn --version",
];
const GO_PROBES: [&str; 1] = ["go list -deps std"];

#[derive(Clone, Default)]
pub struct Copies {
    pub hidden: Vec<PathBuf>,
    /// A package manager stops working without these.
    pub needed: Vec<PathBuf>,
    /// These stay readable because commands have no mount namespace.
    pub uncovered: Vec<PathBuf>,
}

/// Remembers what was learned of the machine, so that each folder is searched once and not for every command.
pub(super) struct CopyCache {
    found: Cache<(PathBuf, Names), Vec<PathBuf>>,
    probed: Cache<Vec<PathBuf>, Copies>,
}

impl CopyCache {
    pub fn new() -> Self {
        Self {
            found: Cache::builder().time_to_live(REMEMBERED_FOR).build(),
            probed: Cache::builder().time_to_live(REMEMBERED_FOR).build(),
        }
    }

    /// Returns the copies under `roots` in order, without those that are inside another.
    async fn find(&self, roots: Vec<PathBuf>, own: &OwnPackages) -> Result<Vec<PathBuf>, Fault> {
        let names = Names::of(own);
        let mut copies = Vec::new();
        for root in roots {
            let key = (root.clone(), names.clone());
            let names = names.clone();
            let search = async { tokio::task::spawn_blocking(move || names.search(&root)).await };
            let found = self.found.try_get_with(key, search).await;
            copies.extend(found.map_err(|error| {
                Fault::transient(format!("cannot search for copies of the project: {error}"))
            })?);
        }
        copies.sort();
        copies.dedup_by(|later, earlier| later.starts_with(earlier));
        Ok(copies)
    }
}

impl Runner {
    /// Finds the copies of the project that a command in `past` could read, and decides which of them are hidden.
    ///
    /// `program` has the arguments and the granted files of an operator's program, which reads its own installation too.
    pub async fn copies(
        &self,
        past: &Past,
        limits: &Commands,
        program: Option<(&[String], &[PathBuf])>,
    ) -> Result<Copies, Fault> {
        if !self.is_confining() || past.own_packages == OwnPackages::default() {
            return Ok(Copies::default());
        }
        let roots = self.installations(past, program);
        let mut found = self.copy_cache.find(roots, &past.own_packages).await?;
        // A dependency may need an earlier release from a local folder of packages. The report names those folders.
        let indexes = Mirrors::read(&limits.env).readable;
        found.retain(|copy| !indexes.iter().any(|index| copy.starts_with(index)));
        if found.is_empty() || !self.can_move_folders().await {
            return Ok(Copies {
                uncovered: found,
                ..Copies::default()
            });
        }
        let probing = Box::pin(self.spare_needed(found.clone(), past, limits));
        let probed = self.copy_cache.probed.try_get_with(found, probing).await;
        probed.map_err(Arc::unwrap_or_clone)
    }

    /// Hides as many of `found` as the package managers can do without.
    async fn spare_needed(
        &self,
        found: Vec<PathBuf>,
        past: &Past,
        limits: &Commands,
    ) -> Result<Copies, Fault> {
        let mut copies = Copies {
            hidden: found,
            ..Copies::default()
        };
        for script in probes(&past.own_packages) {
            // A package manager that fails with nothing hidden is missing, or broken for another reason.
            if self.succeeds(script, past, limits, &copies.hidden).await?
                || !self.succeeds(script, past, limits, &[]).await?
            {
                continue;
            }
            for copy in std::mem::take(&mut copies.hidden) {
                copies.hidden.push(copy);
                if !self.succeeds(script, past, limits, &copies.hidden).await? {
                    copies.needed.extend(copies.hidden.pop());
                }
            }
        }
        Ok(copies)
    }
}

fn probes(own: &OwnPackages) -> Vec<&'static str> {
    let mut scripts = Vec::new();
    if !own.python.is_empty() {
        scripts.extend(PYTHON_PROBES);
    }
    if !own.npm.is_empty() {
        scripts.extend(NPM_PROBES);
    }
    if !own.go.is_empty() {
        scripts.extend(GO_PROBES);
    }
    scripts
}
