//! What one command asked of its proxy, for its record.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ratchetd_core::text::clip;
use url::{Position, Url};

const MOST_REFUSALS: usize = 20;
const LONGEST_REFUSAL: usize = 300;

#[derive(Default)]
pub struct Traffic {
    downloads: Mutex<BTreeSet<String>>,
    refused: Mutex<BTreeSet<String>>,
}

pub fn host_of(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Traffic {
    pub fn note_download(&self, package: String) {
        locked(&self.downloads).insert(package);
    }

    /// `what` completes "the sandbox refused".
    pub fn note_refusal(&self, what: String) {
        let mut refused = locked(&self.refused);
        if refused.len() < MOST_REFUSALS {
            refused.insert(clip(&what, LONGEST_REFUSAL).into_owned());
        }
    }

    pub fn downloads(&self) -> Vec<String> {
        locked(&self.downloads).iter().cloned().collect()
    }

    pub fn refused(&self) -> Vec<String> {
        locked(&self.refused).iter().cloned().collect()
    }
}
