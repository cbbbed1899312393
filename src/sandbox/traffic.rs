//! Collects what one command downloaded through its proxy and what it was refused, for the command's record.

use std::collections::BTreeSet;
use std::sync::Mutex;

use ratchetd_core::text::clip;
use url::{Position, Url};

use super::lock;

const MAX_REFUSALS: usize = 20;
const MAX_REFUSAL_LENGTH: usize = 300;

#[derive(Default)]
pub struct TrafficLog {
    downloads: Mutex<BTreeSet<String>>,
    refusals: Mutex<BTreeSet<String>>,
}

impl TrafficLog {
    pub fn note_download(&self, package: String) {
        lock(&self.downloads).insert(package);
    }

    /// `what` must complete the sentence "the sandbox refused …".
    pub fn note_refusal(&self, what: String) {
        let mut refusals = lock(&self.refusals);
        if refusals.len() < MAX_REFUSALS {
            refusals.insert(clip(&what, MAX_REFUSAL_LENGTH).into_owned());
        }
    }

    pub fn downloads(&self) -> Vec<String> {
        lock(&self.downloads).iter().cloned().collect()
    }

    pub fn refusals(&self) -> Vec<String> {
        lock(&self.refusals).iter().cloned().collect()
    }
}

/// Returns the host of `url`, with its port unless that is the default.
pub fn host_of(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}
