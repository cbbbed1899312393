//! How much a run's commands may ask of the indexes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use ratchetd_core::project::Sources;

use crate::sandbox::traffic::locked;

const MOST_REQUESTS: usize = 20_000;
/// Made-up names are the way to spell out data, and an honest install needs few of them.
const MOST_MISSING: usize = 100;

#[derive(Default)]
pub struct Allowance {
    /// What the default branch adds to the machine's indexes.
    sources: Mutex<Arc<Sources>>,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    requests: usize,
    found: BTreeSet<String>,
    missing: BTreeSet<String>,
}

impl Allowance {
    pub fn admit(&self, sources: Arc<Sources>) {
        *locked(&self.sources) = sources;
    }

    pub(super) fn sources(&self) -> Arc<Sources> {
        locked(&self.sources).clone()
    }

    /// The error completes "the sandbox refused".
    pub(super) fn spend(&self) -> Result<(), String> {
        let mut spent = locked(&self.spent);
        if spent.requests >= MOST_REQUESTS {
            return Err(format!(
                "further downloads, after {MOST_REQUESTS} requests for packages"
            ));
        }
        if spent.missing.len() >= MOST_MISSING {
            return Err(format!(
                "further downloads, after {MOST_MISSING} requests for packages that do not exist"
            ));
        }
        spent.requests += 1;
        Ok(())
    }

    /// With several indexes, a package that one lacks is not missing if another has it.
    pub(super) fn note_found(&self, package: String) {
        let mut spent = locked(&self.spent);
        spent.missing.remove(&package);
        spent.found.insert(package);
    }

    pub(super) fn note_missing(&self, package: String) {
        let mut spent = locked(&self.spent);
        if !spent.found.contains(&package) {
            spent.missing.insert(package);
        }
    }
}
