//! What an agent remembers. Nothing is changed in place: an entry is its latest write, so any write can be undone.
//!
//! A scope that reaches several places is divided by who may be told its entries. `person:slack:U1:in:team` holds what
//! that person said in public channels, and `person:slack:U1:in:slack:D2` what they said in one conversation.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Audience, CommandRecord, Decider, Grade, Readers, Run};
use crate::conversation::{ToolCall, ToolResult};
use crate::event::{Origin, Request, Timestamp};
use crate::harness::{Harness, MemoryScope, Repo, ToolName};
use crate::id::RunId;
use crate::message::Destination;

/// The tools whose results anybody at all may have written.
const STRANGERS_WRITE: [&str; 7] = [
    "fetch_url",
    "mail_search",
    "github_search",
    "github_checks",
    "ci_logs",
    "calendar_events",
    "slack_history",
];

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

    /// Whether it is a proposal that an operator has read and accepted for all of its scope.
    fn is_lesson(&self) -> bool {
        self.run.is_none() && self.key.starts_with("lesson ")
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
                Destination::Chat { channel, .. } => Some(format!("channel:{channel}")),
                _ => None,
            },
            (MemoryScope::Repository, origin) => {
                let name = match (&harness.workplace.repo, origin.repository()) {
                    (Some(Repo::Path(path)), _) => path.display().to_string(),
                    (_, Some(repo)) => repo.name.to_string().to_lowercase(),
                    (Some(Repo::Forge(name)), None) => name.to_string().to_lowercase(),
                    (None, None) => run.chosen_repo.as_ref()?.to_string().to_lowercase(),
                };
                Some(format!("repository:{name}"))
            }
        }
    }
}

/// Memory as one run may see it.
pub struct MemoryView<'a> {
    pub request: &'a Request,
    pub audience: Option<&'a Audience>,
}

impl MemoryView<'_> {
    /// The parts of `scope` that it may read, from the narrowest to the widest. It writes to the first.
    pub fn readable_scopes(&self, scope: &str) -> Vec<String> {
        let audience = self.audience.filter(|_| self.is_divided(scope));
        let labels = audience.iter().flat_map(|it| it.readable_labels());
        let parts = labels.map(|label| format!("{scope}:in:{label}"));
        parts.chain([scope.to_owned()]).collect()
    }

    /// The entries of `scope` that it is shown, one for each key. `writes` are those of its readable scopes.
    pub fn shown<'a>(&self, writes: &'a [Memory], scope: &str, now: Timestamp) -> Vec<&'a Memory> {
        let is_private = self
            .audience
            .is_some_and(|it| it.readers == Readers::Requester && it.repository.is_none());
        // An entry in no part of a divided scope does not say where it was learned.
        let may_show = |entry: &Memory| {
            entry.scope != scope
                || !self.is_divided(scope)
                || entry.is_lesson()
                || (is_private && entry.by == self.request.requester())
        };
        let standing = Memory::standing(writes, now);
        let mut by_key = BTreeMap::new();
        let may_publish =
            |part: &String| match (self.audience, part.strip_prefix(&format!("{scope}:in:"))) {
                (Some(audience), Some(label)) => audience.may_publish(label),
                _ => true,
            };
        for part in self.readable_scopes(scope).into_iter().filter(may_publish) {
            for entry in standing
                .iter()
                .filter(|it| it.scope == part && may_show(it))
            {
                by_key.entry(&entry.key).or_insert(*entry);
            }
        }
        by_key.into_values().collect()
    }

    /// The part of `scope` that a write goes to. An entry is forgotten in the part that it was shown from.
    pub fn scope_to_write(
        &self,
        writes: &[Memory],
        scope: &str,
        forgotten_key: Option<&str>,
        now: Timestamp,
    ) -> String {
        let shown = self.shown(writes, scope, now);
        match shown
            .iter()
            .find(|it| Some(it.key.as_str()) == forgotten_key)
        {
            Some(entry) => entry.scope.clone(),
            None => self.readable_scopes(scope).remove(0),
        }
    }

    /// Whether runs in `scope` can answer in different places. Several people can each answer one mail in private.
    fn is_divided(&self, scope: &str) -> bool {
        match scope.split(':').next() {
            Some("channel") => false,
            Some("thread") => matches!(
                Destination::of(&self.request.origin),
                Some(Destination::Mail(_))
            ),
            _ => true,
        }
    }
}

impl Harness {
    /// Its own and its sub-agents' tools that bring in text from other systems. `is_confined` is false if every
    /// command has the machine's network.
    pub fn outside_tools(&self, is_confined: bool) -> BTreeSet<String> {
        let mut names: BTreeSet<String> = self.extensions.tools().map(|(name, _)| name).collect();
        let grants = self.workplace.commands.grants(false);
        if !is_confined || grants.direct_network || !grants.hosts.is_empty() {
            names.insert(ToolName::RunCmd.name());
        }
        for subagent in self.subagents.values() {
            names.extend(subagent.harness.outside_tools(is_confined));
        }
        names
    }
}

impl Run {
    pub fn memory_view(&self) -> MemoryView<'_> {
        MemoryView {
            request: &self.request,
            audience: self.audience.as_ref(),
        }
    }

    /// Whether somebody outside the team may have written a part of `result`.
    pub(super) fn is_outside_result(
        &self,
        call: &ToolCall,
        result: &ToolResult,
        commands: &[CommandRecord],
    ) -> bool {
        // The records before the last are the set-up's, which installs what the team has chosen.
        let has_downloaded = commands.last().is_some_and(|it| !it.downloads.is_empty());
        // An error from the operator's tools can quote the other system too.
        self.outside_tools.contains(&call.name)
            || (call.name == ToolName::RunCmd.name() && has_downloaded)
            || (STRANGERS_WRITE.contains(&call.name.as_str()) && !result.is_error)
    }

    /// Whether `grades` show the agent the output of a check that had a network.
    pub(super) fn is_outside_feedback(&self, grades: &[Grade]) -> bool {
        let has_network = self.outside_tools.contains(&ToolName::RunCmd.name());
        let mut shown = grades.iter().filter(|grade| !grade.output.is_empty());
        shown.any(|grade| has_network || grade.by == Some(Decider::Ci))
    }
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;

    #[test]
    fn an_entry_of_unknown_origin_is_shown_only_to_its_author_in_private() {
        let stored = |key: &str, by: &str, run: Option<&str>| -> Memory {
            let write = json!({
                "id": key, "agent": "docs", "scope": "repository:acme/docs", "key": key, "text": "A fact.",
                "expires_at": "2999-01-01T00:00:00Z", "by": by, "at": "2026-01-01T00:00:00Z", "run": run,
            });
            serde_json::from_value(write).unwrap()
        };
        let run = Some("7599f8f1e8d0835e92e0");
        let writes = [
            stored("lesson 7599f8", "operator", None),
            stored("lesson by an agent", "slack:U1", run),
            stored("mine", "terminal", run),
            stored("theirs", "slack:U1", run),
        ];
        let request = Request::direct(
            "docs",
            "terminal",
            "1",
            String::new(),
            false,
            Timestamp::UNIX_EPOCH,
        );
        for (readers, expected) in [
            (Readers::Requester, &["lesson 7599f8", "mine"][..]),
            (Readers::Members, &["lesson 7599f8"]),
            (Readers::Team, &["lesson 7599f8"]),
        ] {
            let audience = Audience {
                repository: None,
                place: "here".to_owned(),
                readers,
                has_outsiders: false,
            };
            let view = MemoryView {
                request: &request,
                audience: Some(&audience),
            };
            let shown = view.shown(&writes, "repository:acme/docs", Timestamp::UNIX_EPOCH);
            assert_eq!(Vec::from_iter(shown.iter().map(|it| &it.key)), expected);
        }
    }
}
