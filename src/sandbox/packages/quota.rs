//! Limits how many package requests a run's commands may make.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use ratchetd_core::project::Sources;

use crate::sandbox::{Past, lock};

const MAX_REQUESTS: usize = 20_000;
/// Requests for made-up names could spell out data, and an honest install makes few of them.
const MAX_MISSING_PACKAGES: usize = 100;

/// What a run's commands may download, and what they have asked for so far.
#[derive(Default)]
pub struct DownloadQuota {
    /// The indexes and Go modules that the repository's default branch adds to the machine's.
    sources: Mutex<Arc<Sources>>,
    /// This is set for a run that works in the past.
    past: Mutex<Option<Arc<Past>>>,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    requests: usize,
    found: BTreeSet<String>,
    missing: BTreeSet<String>,
}

impl DownloadQuota {
    pub fn admit(&self, sources: Arc<Sources>) {
        *lock(&self.sources) = sources;
    }

    /// Keeps the run's later commands in `past`, and in any that was given before.
    pub fn confine_to(&self, mut past: Past) {
        let mut current = lock(&self.past);
        if let Some(earlier) = current.take() {
            past.extend(Arc::unwrap_or_clone(earlier));
        }
        *current = Some(past.into());
    }

    pub(in crate::sandbox) fn past(&self) -> Option<Arc<Past>> {
        lock(&self.past).clone()
    }

    pub(super) fn sources(&self) -> Arc<Sources> {
        lock(&self.sources).clone()
    }

    /// Counts one request, unless a limit has been reached. The error completes the sentence "the sandbox refused …".
    pub(super) fn count_request(&self) -> Result<(), String> {
        let mut usage = lock(&self.usage);
        if usage.requests >= MAX_REQUESTS {
            return Err(format!(
                "further downloads, after {MAX_REQUESTS} requests for packages"
            ));
        }
        if usage.missing.len() >= MAX_MISSING_PACKAGES {
            return Err(format!(
                "further downloads, after {MAX_MISSING_PACKAGES} requests for packages that do not exist"
            ));
        }
        usage.requests += 1;
        Ok(())
    }

    /// With several indexes, a package that one lacks is not missing if another has it.
    pub(super) fn record_found(&self, package: String) {
        let mut usage = lock(&self.usage);
        usage.missing.remove(&package);
        usage.found.insert(package);
    }

    pub(super) fn record_missing(&self, package: String) {
        let mut usage = lock(&self.usage);
        if !usage.found.contains(&package) {
            usage.missing.insert(package);
        }
    }
}
