//! A request that can be run again, with all that it saw. These fields are public.

use serde::{Deserialize, Serialize};

use crate::event::{Recording, Repository, Timestamp, TrialFixture};
use crate::harness::{Harness, MemoryScope, Reach, ToolName};
use crate::id::{RunId, ThreadId, digest};
use crate::run::{Fact, Memory, Run};
use crate::text::join;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// Its run's ID, or its file's name.
    pub id: String,
    pub thread: ThreadId,
    pub run: Option<RunId>,
    pub added_at: Option<Timestamp>,
    pub request: String,
    pub context: Option<String>,
    #[serde(flatten)]
    pub setting: TrialFixture,
}

/// Whether a proposer may be shown this thread. It is so for three in ten, and never changes.
pub fn is_seen(thread: &ThreadId) -> bool {
    u32::from_str_radix(&digest(&["split", &thread.to_string()])[..8], 16).unwrap_or_default() % 10
        < 3
}

impl Case {
    pub fn of(run: &Run, harness: &Harness, now: Timestamp) -> Result<Self, &'static str> {
        if run.ending.is_none() {
            return Err("it has not ended");
        } else if !run
            .entries
            .iter()
            .any(|entry| matches!(entry.fact, Fact::Replied(_) | Fact::EngineRan { .. }))
        {
            return Err("no work was done in it");
        } else if !run.attachments.is_empty() || run.request.is_trial() {
            return Err("it has attachments, or is a trial itself");
        } else if run.request.is_restricted() {
            return Err("no trigger admits its author");
        }
        let frames = run.entries.iter().filter_map(|entry| match &entry.fact {
            Fact::Framed { context, .. } => Some(context),
            _ => None,
        });
        let scopes = [
            MemoryScope::Person,
            MemoryScope::Channel,
            MemoryScope::Repository,
        ];
        let mut recorded = Vec::new();
        record(run, harness, &mut recorded);
        let setting = TrialFixture {
            repo: (run.chosen_repo.as_ref().map(Repository::named)).or(run
                .request
                .origin
                .repository()
                .cloned()),
            commit: run.pin.as_ref().map(|pin| pin.commit.clone()),
            is_fork: run.pinned_pull().is_some_and(|pull| pull.is_fork),
            earlier: run.earlier.clone(),
            criteria: run.goal.clone(),
            scopes: scopes
                .into_iter()
                .filter_map(|kind| Memory::scope_of(kind, run, harness))
                .collect(),
            recorded,
        };
        Ok(Self {
            id: run.id.to_string(),
            thread: run.request.thread.clone(),
            run: Some(run.id.clone()),
            added_at: Some(now),
            request: join([&run.asked_for()].into_iter().chain(&run.steers), "\n\n"),
            context: Some(join(run.request.context.iter().chain(frames), "\n\n"))
                .filter(|text| !text.is_empty()),
            setting,
        })
    }
}

/// What came from outside, to the run and to its sub-agents.
fn record(run: &Run, harness: &Harness, recorded: &mut Vec<Recording>) {
    for (call, result) in run
        .exchanges()
        .filter(|(call, _)| harness.is_recorded(&call.name))
    {
        recorded.push(Recording {
            tool: call.name.clone(),
            arguments: call.arguments.parse().unwrap_or_default(),
            result: result.in_full().to_owned(),
            is_error: result.is_error,
        });
    }
    run.children
        .iter()
        .for_each(|child| record(child, harness.for_subagent(&child.agent), recorded));
}

impl Harness {
    /// Whether a trial answers this tool from its case, and never calls it.
    pub fn is_recorded(&self, tool: &str) -> bool {
        let is_among = |tools: &[ToolName]| tools.iter().any(|it| it.name() == tool);
        match self.reaches.get(tool) {
            Some(Reach::Sources) => self
                .extensions
                .custom_tool(tool)
                .is_none_or(|tool| tool.grants().reach_outside()),
            Some(Reach::Anywhere) => !is_among(&[ToolName::RunCmd]),
            Some(Reach::Workspace | Reach::Run) => {
                is_among(&[ToolName::PrDiff, ToolName::CiLogs, ToolName::AskUser])
            }
            None => false,
        }
    }
}
