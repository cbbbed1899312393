//! A request that can be run again, with all that it saw. The fields are part of the JSON output.

use serde::{Deserialize, Serialize};

use super::HiddenTests;
use crate::event::{Recording, Repository, Timestamp, TrialFixture};
use crate::harness::{Harness, MemoryScope, Reach, ToolName};
use crate::id::{RunId, ThreadId, digest};
use crate::run::{Fact, Memory, Run};
use crate::text::join;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// The ID of the run that the case was made from, the start of its commit's ID, or the name of its file.
    pub id: String,
    pub thread: ThreadId,
    pub run: Option<RunId>,
    pub added_at: Option<Timestamp>,
    pub request: String,
    pub context: Option<String>,
    #[serde(flatten)]
    pub setting: TrialFixture,
    /// A case that was made from a commit has these. They are no part of a trial's request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden: Option<Box<HiddenTests>>,
}

/// Whether a proposer may be shown this thread. That holds for three threads in ten, and never changes for a thread.
///
/// The other threads are held out, to measure candidates on.
pub fn is_seen(thread: &ThreadId) -> bool {
    let hash = digest(&["split", &thread.to_string()]);
    let number = u32::from_str_radix(&hash[..8], 16).unwrap_or_default();
    number % 10 < 3
}

impl Case {
    /// Makes a case from a run, or says why the run cannot be one.
    pub fn of(run: &Run, harness: &Harness, now: Timestamp) -> Result<Self, &'static str> {
        if run.ending.is_none() {
            return Err("it has not ended");
        }
        let has_worked = run.entries.iter().any(|entry| match &entry.fact {
            Fact::Replied(_) | Fact::EngineRan { .. } => true,
            // A limit can stop an engine in the middle of its first attempt.
            Fact::EngineCall(call) => call.error.is_none(),
            _ => false,
        });
        if !has_worked {
            return Err("no work was done in it");
        }
        if !run.context.attachments.is_empty() || run.request.is_trial() {
            return Err("it has attachments, or is a trial itself");
        }
        if run.request.is_restricted() {
            return Err("no trigger admits its author");
        }
        let frames = run.entries.iter().filter_map(|entry| match &entry.fact {
            Fact::AuthorizedWithContext { context, .. } => Some(context),
            _ => None,
        });
        let context = join(run.request.context.iter().chain(frames), "\n\n");
        let scopes = [
            MemoryScope::Person,
            MemoryScope::Channel,
            MemoryScope::Repository,
        ];
        let mut recorded = Vec::new();
        collect_recordings(run, harness, &mut recorded);
        let repo = match &run.repository.chosen {
            Some(name) => Some(Repository::named(name)),
            None => run.request.origin.repository().cloned(),
        };
        let fixture = TrialFixture {
            repo,
            commit: run.pin.as_ref().map(|pin| pin.commit.clone()),
            is_fork: run.pinned_pull().is_some_and(|pull| pull.is_fork),
            earlier: run.context.earlier_turns.clone(),
            criteria: run.thread_goal.criteria.clone(),
            scopes: scopes
                .into_iter()
                .filter_map(|kind| Memory::scope_of(kind, run, harness))
                .collect(),
            recorded,
            discussion: run.context.discussion.clone(),
            as_of: None,
        };
        Ok(Self {
            id: run.id.to_string(),
            thread: run.request.thread.clone(),
            run: Some(run.id.clone()),
            added_at: Some(now),
            request: join(
                [&run.asked_for()]
                    .into_iter()
                    .chain(&run.context.follow_ups),
                "\n\n",
            ),
            context: (!context.is_empty()).then_some(context),
            setting: fixture,
            hidden: None,
        })
    }
}

/// Collects the tool results that came from outside, to the run and to its sub-agents.
fn collect_recordings(run: &Run, harness: &Harness, recorded: &mut Vec<Recording>) {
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
    for child in &run.subagents.runs {
        collect_recordings(child, harness.for_subagent(&child.agent), recorded);
    }
}

impl Harness {
    /// Whether a trial answers this tool from its case, and never calls it.
    pub fn is_recorded(&self, tool: &str) -> bool {
        let is_among = |tools: &[ToolName]| tools.iter().any(|listed| listed.name() == tool);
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
