//! What the client remembers about the workspace, and for how long.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use chrono_tz::Tz;
use moka::future::Cache;
use ratchetd_core::fault::Fault;
use tokio::sync::OnceCell;

/// A change of someone's role or groups can go unnoticed for this long.
const TTL: Duration = Duration::from_secs(60);
/// Guests are remembered for longer, because listing them reads the whole workspace.
const GUESTS_TTL: Duration = Duration::from_secs(600);
const MAX_ENTRIES: u64 = 10_000;

pub struct Caches {
    pub identity: OnceCell<Identity>,
    /// The one entry maps each channel's name to its ID.
    pub channels: Cache<(), Arc<HashMap<String, String>>>,
    /// Maps a member's ID to the channel of their direct messages with the app.
    pub direct_channels: Cache<String, String>,
    pub members: Cache<String, Member>,
    /// Maps a group's ID to the IDs of its members.
    pub groups: Cache<String, Arc<Vec<String>>>,
    pub guests: Cache<(), Arc<HashSet<String>>>,
}

/// The IDs by which Slack knows the app, and the workspace that it is installed in.
#[derive(Clone, Debug)]
pub struct Identity {
    pub user: String,
    pub bot: Option<String>,
    pub team: Option<String>,
    pub enterprise: Option<String>,
}

#[derive(Clone)]
pub struct Member {
    pub name: Option<String>,
    pub zone: Option<Tz>,
    pub team: Option<String>,
    pub enterprise: Option<String>,
    pub is_guest: bool,
    pub is_bot: bool,
    /// Slack marks the user as belonging to another organisation, or does not show them at all.
    pub is_stranger: bool,
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            identity: OnceCell::new(),
            channels: Cache::builder().time_to_live(TTL).build(),
            direct_channels: Cache::new(MAX_ENTRIES),
            members: Cache::builder()
                .time_to_live(TTL)
                .max_capacity(MAX_ENTRIES)
                .build(),
            groups: Cache::builder()
                .time_to_live(TTL)
                .max_capacity(MAX_ENTRIES)
                .build(),
            guests: Cache::builder().time_to_live(GUESTS_TTL).build(),
        }
    }
}

/// Returns the cached value, or else awaits `fetch`. Concurrent callers share one fetch, and a fault is not cached.
pub async fn cached<K, V>(
    cache: &Cache<K, V>,
    key: K,
    fetch: impl Future<Output = Result<V, Fault>>,
) -> Result<V, Fault>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    let value = cache.try_get_with(key, fetch).await;
    value.map_err(Arc::unwrap_or_clone)
}
