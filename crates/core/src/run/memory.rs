//! What a run may read of its agent's memory, what it writes there, and whether it has read an outsider's text.
//!
//! A scope that reaches several places is divided by who may be told its entries. `person:slack:U1:in:team` holds what
//! that person said in public channels, and `person:slack:U1:in:slack:D2` what they said in one conversation.

use std::collections::{BTreeMap, BTreeSet};

use super::{Audience, CommandRecord, Decider, Grade, Memory, Readers, Run};
use crate::conversation::{ToolCall, ToolResult};
use crate::event::{Destination, Request, Timestamp};
use crate::harness::{Engine, Grants, Harness, MemoryScope, Repo, ToolName};

/// Among the outside tools, this stands for all of an engine's own. No tool can have this name.
const ENGINE_TOOLS: &str = "(engine)";

#[derive(Clone, Debug, Default)]
pub struct MemoryState {
    /// The run has read an outsider's text, so it cannot write memory that others see.
    pub is_tainted: bool,
    /// Who reads the run's answer. It is looked up only if the agent has memory.
    pub audience: Option<Audience>,
    /// The text of `STATE.md`, if the run has written it.
    pub state_file: Option<String>,
    /// The tools whose results are outside text for this agent, beside the built-in ones.
    pub(super) outside_tools: BTreeSet<String>,
    /// The run's writes, which are stored once it has answered.
    writes: Vec<Memory>,
}

/// Memory as one run may see it.
pub struct MemoryView<'a> {
    pub request: &'a Request,
    pub audience: Option<&'a Audience>,
}

impl Run {
    pub fn memory_view(&self) -> MemoryView<'_> {
        MemoryView {
            request: &self.request,
            audience: self.memory.audience.as_ref(),
        }
    }

    /// The run's writes, and those of each of its sub-agents that answered, oldest first.
    pub fn memory_writes(&self) -> Vec<Memory> {
        let children = self.subagents.runs.iter();
        let answered = children.filter(|child| child.has_answered());
        let mut writes: Vec<Memory> = answered.flat_map(Self::memory_writes).collect();
        writes.extend_from_slice(&self.memory.writes);
        writes.sort_by_key(|write| write.at);
        writes
    }
}

impl MemoryState {
    pub(super) fn for_subagent(&self) -> Self {
        Self {
            is_tainted: self.is_tainted,
            outside_tools: self.outside_tools.clone(),
            ..Self::default()
        }
    }

    pub(super) fn note_result(
        &mut self,
        call: &ToolCall,
        result: &ToolResult,
        commands: &[CommandRecord],
        write: Option<&Memory>,
    ) {
        self.is_tainted |= self.is_outside_result(call, result, commands);
        // A hook can refuse the result of a call that worked, and then nothing of the call is kept.
        if result.is_error {
            return;
        }
        self.writes.extend(write.cloned());
        if call.name == ToolName::UPDATE_STATE {
            self.state_file = Some(call.text("content").unwrap_or_default());
        }
    }

    /// Nobody sees all that an engine reads, so one that can reach outside is taken to have done so.
    pub(super) fn note_engine_work(&mut self, commands: &[CommandRecord]) {
        // The other records are the set-up's, which installs what the team has chosen.
        let has_downloaded = commands.iter().any(|record| {
            record.note.as_deref() == Some(Engine::LABEL) && !record.downloads.is_empty()
        });
        self.is_tainted |= has_downloaded || self.outside_tools.contains(ENGINE_TOOLS);
    }

    /// The output of a check that had a network is outside text, and the agent is shown it as feedback.
    pub(super) fn note_grades(&mut self, grades: &[Grade]) {
        let has_network = self.outside_tools.contains(&ToolName::RunCmd.name());
        let mut shown = grades.iter().filter(|grade| !grade.output.is_empty());
        self.is_tainted |= shown.any(|grade| has_network || grade.by == Some(Decider::Ci));
    }

    /// Whether somebody outside the team may have written a part of `result`.
    fn is_outside_result(
        &self,
        call: &ToolCall,
        result: &ToolResult,
        commands: &[CommandRecord],
    ) -> bool {
        // The records before the last are the set-up's, which installs what the team has chosen.
        let has_downloaded = commands
            .last()
            .is_some_and(|last| !last.downloads.is_empty());
        // An error from the operator's tools can quote the other system too.
        self.outside_tools.contains(&call.name)
            || (call.name == ToolName::RunCmd.name() && has_downloaded)
            || (ToolName::named(&call.name).is_some_and(ToolName::returns_outside_text)
                && !result.is_error)
    }
}

impl MemoryView<'_> {
    /// The parts of `scope` that the run may read, from the narrowest to the widest. It writes to the first.
    pub fn readable_scopes(&self, scope: &str) -> Vec<String> {
        let labels = match self.audience {
            Some(audience) if self.is_divided(scope) => audience.readable_labels(),
            _ => Vec::new(),
        };
        let parts = labels.iter().map(|label| format!("{scope}:in:{label}"));
        parts.chain([scope.to_owned()]).collect()
    }

    /// The entries of `scope` that the run is shown, one for each key. `writes` are those of its readable scopes.
    pub fn shown<'a>(&self, writes: &'a [Memory], scope: &str, now: Timestamp) -> Vec<&'a Memory> {
        let entries = Memory::current(writes, now);
        let mut by_key = BTreeMap::new();
        for part in self.readable_scopes(scope) {
            if !self.may_publish(&part, scope) {
                continue;
            }
            for &entry in &entries {
                if entry.scope == part && self.may_show(entry, scope) {
                    by_key.entry(&entry.key).or_insert(entry);
                }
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
        let mut shown = self.shown(writes, scope, now).into_iter();
        match shown.find(|entry| Some(entry.key.as_str()) == forgotten_key) {
            Some(entry) => entry.scope.clone(),
            None => self.readable_scopes(scope).remove(0),
        }
    }

    /// Whether the entries of this part of `scope` may also go wherever the run publishes.
    fn may_publish(&self, part: &str, scope: &str) -> bool {
        match (self.audience, part.strip_prefix(&format!("{scope}:in:"))) {
            (Some(audience), Some(label)) => audience.may_publish(label),
            _ => true,
        }
    }

    /// An entry in no part of a divided scope does not say where it was learned. So unless an operator accepted it,
    /// only its author is shown it, and only in private.
    fn may_show(&self, entry: &Memory, scope: &str) -> bool {
        let is_of_unknown_origin = entry.scope == scope && self.is_divided(scope);
        let is_private = self.audience.is_some_and(|audience| {
            audience.readers == Readers::Requester && audience.repository.is_none()
        });
        !is_of_unknown_origin
            || entry.is_lesson()
            || (is_private && entry.by == self.request.requester())
    }

    /// Whether runs in `scope` can answer in different places. Several people can each answer one mail in private.
    fn is_divided(&self, scope: &str) -> bool {
        match scope.split(':').next() {
            Some("channel") => false,
            Some("thread") => matches!(
                self.request.origin.destination(),
                Some(Destination::Mail(_))
            ),
            _ => true,
        }
    }
}

impl Memory {
    /// The scope of this kind that `run` is in, if it is in one.
    pub fn scope_of(kind: MemoryScope, run: &Run, harness: &Harness) -> Option<String> {
        let request = &run.request;
        match (kind, request.origin.fixture()) {
            (MemoryScope::Repository, _) => {
                Some(format!("repository:{}", repository_name(run, harness)?))
            }
            // A trial is in the scopes of the run that its case was made from.
            (_, Some(fixture)) => {
                let prefix = format!("{kind:?}:").to_lowercase();
                let mut scopes = fixture.scopes.iter();
                scopes.find(|scope| scope.starts_with(&prefix)).cloned()
            }
            (MemoryScope::Thread, None) => Some(format!("thread:{}", request.thread)),
            (MemoryScope::Person, None) => request
                .is_from_person()
                .then(|| format!("person:{}", request.requester())),
            (MemoryScope::Channel, None) => match request.origin.destination()? {
                Destination::Chat { channel, .. } => Some(format!("channel:{channel}")),
                _ => None,
            },
        }
    }
}

fn repository_name(run: &Run, harness: &Harness) -> Option<String> {
    let name = match (
        &harness.workspace_config.repo,
        run.request.origin.repository(),
    ) {
        (Some(Repo::Path(path)), _) => return Some(path.display().to_string()),
        (_, Some(repo)) => &repo.name,
        (Some(Repo::Forge(name)), None) => name,
        (None, None) => run.repository.chosen.as_ref()?,
    };
    Some(name.qualified().to_lowercase())
}

impl Harness {
    /// The agent's and its sub-agents' tools that bring in text from other systems. `is_confined` is false if every
    /// command has the machine's network.
    pub fn outside_tools(&self, is_confined: bool) -> BTreeSet<String> {
        let mut names: BTreeSet<String> = self.extensions.tools().map(|(name, _)| name).collect();
        let has_network =
            |grants: Grants| !is_confined || grants.direct_network || !grants.hosts.is_empty();
        if has_network(self.workspace_config.commands.grants(false)) {
            names.insert(ToolName::RunCmd.name());
        }
        if let Some(engine) = &self.engine
            && (has_network(engine.grants()) || !engine.hosted_tools.is_empty())
        {
            names.insert(ENGINE_TOOLS.to_owned());
        }
        for subagent in self.subagents.values() {
            names.extend(subagent.harness.outside_tools(is_confined));
        }
        names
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
            assert_eq!(
                Vec::from_iter(shown.iter().map(|entry| &entry.key)),
                expected
            );
        }
    }
}
