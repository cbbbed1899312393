//! What the client remembers about the workspace, and for how long.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use tokio::sync::OnceCell;

/// How long a change of someone's role or groups can go unnoticed.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// Listing the guests reads the whole workspace.
const GUESTS_FRESH_FOR: Duration = Duration::from_secs(600);
const MOST_CACHED: u64 = 10_000;

pub(super) struct Caches {
    pub identity: OnceCell<Identity>,
    pub channels: Cache<(), Arc<HashMap<String, String>>>,
    /// Each member's direct messages with us.
    pub conversations: Cache<String, String>,
    pub members: Cache<String, Member>,
    pub groups: Cache<String, Arc<Vec<String>>>,
    pub guests: Cache<(), Arc<HashSet<String>>>,
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            identity: OnceCell::new(),
            guests: Cache::builder().time_to_live(GUESTS_FRESH_FOR).build(),
            channels: Cache::builder().time_to_live(FRESH_FOR).build(),
            conversations: Cache::new(MOST_CACHED),
            members: Cache::builder()
                .time_to_live(FRESH_FOR)
                .max_capacity(MOST_CACHED)
                .build(),
            groups: Cache::builder()
                .time_to_live(FRESH_FOR)
                .max_capacity(MOST_CACHED)
                .build(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub user: String,
    pub bot: Option<String>,
    pub team: Option<String>,
    pub enterprise: Option<String>,
}

#[derive(Clone)]
pub(super) struct Member {
    pub name: Option<String>,
    pub team: Option<String>,
    pub enterprise: Option<String>,
    pub is_guest: bool,
    pub is_stranger: bool,
}
