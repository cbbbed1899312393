//! What an agent remembers. Nothing is changed in place: an entry is its latest write, so any write can be undone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Harness, Run};
use crate::config::{MemoryScope, Repo};
use crate::event::{Origin, Timestamp};
use crate::id::RunId;
use crate::message::Destination;

/// These fields are public.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// Of this write.
    pub id: String,
    pub agent: String,
    /// Such as `channel:C123`.
    pub scope: String,
    pub key: String,
    /// `None` forgets the entry.
    pub text: Option<String>,
    pub expires_at: Timestamp,
    pub by: String,
    pub at: Timestamp,
    pub run: Option<RunId>,
}

impl Memory {
    pub const LONGEST_TEXT: usize = 500;

    pub fn is_of_entry(&self, other: &Self) -> bool {
        (&self.agent, &self.scope, &self.key) == (&other.agent, &other.scope, &other.key)
    }

    /// The entries that stand at `now`, after `writes` in their order.
    pub fn standing(writes: &[Self], now: Timestamp) -> Vec<&Self> {
        let latest: BTreeMap<_, _> = writes
            .iter()
            .map(|write| ((&write.agent, &write.scope, &write.key), write))
            .collect();
        latest
            .into_values()
            .filter(|write| write.text.is_some() && write.expires_at > now)
            .collect()
    }

    /// The one of this kind that `run` is in, if it is in one.
    pub fn scope_of(kind: MemoryScope, run: &Run, harness: &Harness) -> Option<String> {
        let request = &run.request;
        match (kind, &request.origin) {
            (kind, Origin::Trial { setting, .. }) if kind != MemoryScope::Repository => {
                let start = format!("{kind:?}:").to_lowercase();
                setting
                    .scopes
                    .iter()
                    .find(|scope| scope.starts_with(&start))
                    .cloned()
            }
            (MemoryScope::Thread, _) => Some(format!("thread:{}", request.thread)),
            (MemoryScope::Person, _) => request
                .is_from_person()
                .then(|| format!("person:{}", request.requester())),
            (MemoryScope::Channel, origin) => match Destination::of(origin)? {
                Destination::Slack { channel, .. } => Some(format!("channel:{channel}")),
                _ => None,
            },
            (MemoryScope::Repository, origin) => {
                let name = match (&harness.workplace.repo, origin.repository()) {
                    (Some(Repo::Path(path)), _) => path.display().to_string(),
                    (_, Some(repo)) => repo.name.to_string().to_lowercase(),
                    (Some(Repo::Github(name)), None) => name.to_string().to_lowercase(),
                    (None, None) => run.chosen_repo.as_ref()?.to_string().to_lowercase(),
                };
                Some(format!("repository:{name}"))
            }
        }
    }
}
