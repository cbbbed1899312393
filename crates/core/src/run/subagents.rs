//! Sub-agents. Each is a run inside its parent's, whose journal holds its entries.

use super::hooks::has_hooks;
use super::{Changes, Fact, Phase, Run, SubagentTask};
use crate::conversation::ToolCall;
use crate::event::{Discussion, Request};
use crate::harness::{Harness, Point, ToolName};

const MAX_CONCURRENT: usize = 8;

/// The sub-agents that a run has started.
#[derive(Clone, Debug, Default)]
pub struct Subagents {
    /// They are in the order of the calls that started them.
    pub runs: Vec<Run>,
    /// How many of them have given their result to the parent's model.
    collected: usize,
}

/// How a run relates to its parent. The default is a run that has none.
#[derive(Clone, Debug)]
pub struct Role {
    pub is_subagent: bool,
    /// This is false for a sub-agent that reads a repository of its own.
    pub shares_files: bool,
    /// The changes that the parent had made when the sub-agent began. The sub-agent is not graded on those.
    pub inherited_changes: Changes,
}

impl Default for Role {
    fn default() -> Self {
        Self {
            is_subagent: false,
            shares_files: true,
            inherited_changes: Changes::new(),
        }
    }
}

impl Subagents {
    /// While any sub-agent is open, the next tool result is that of the first open one.
    pub(super) fn note_result(&mut self) {
        if self.collected < self.runs.len() {
            self.collected += 1;
        }
    }
}

impl Run {
    /// Follows `lineage`, which has a sub-agent's index for each level. An empty one leads to the run itself.
    pub fn descendant(&self, lineage: &[usize]) -> &Self {
        lineage
            .iter()
            .fold(self, |run, index| &run.subagents.runs[*index])
    }

    pub(super) fn descendant_mut(&mut self, lineage: &[usize]) -> Option<&mut Self> {
        lineage
            .iter()
            .try_fold(self, |run, index| run.subagents.runs.get_mut(*index))
    }

    /// The sub-agents whose calls have no result yet, each with its index.
    pub fn open_children(&self) -> impl Iterator<Item = (usize, &Self)> {
        let children = self.subagents.runs.iter().enumerate();
        children.skip(self.subagents.collected)
    }

    /// The tasks to start now, if the next call is one. Tasks in a row start together if they only read.
    pub(super) fn tasks_to_spawn(&self, harness: &Harness) -> Option<Vec<SubagentTask>> {
        let first_call = self.pending_calls().next()?;
        let first = task_of(first_call, harness)?;
        let only_reads = |task: &SubagentTask| harness.for_subagent(&task.agent).only_reads();
        // An approval or a hook covers one call, so the calls after it must not start with it.
        let is_checked = harness.approvals.gate(first_call)
            || has_hooks(harness, Point::BeforeTool, Some(ToolName::TASK));
        if is_checked || !only_reads(&first) {
            return Some(vec![first]);
        }
        let calls = self.pending_calls().take(MAX_CONCURRENT);
        let tasks = calls.map_while(|call| task_of(call, harness));
        Some(tasks.take_while(only_reads).collect())
    }

    pub(super) fn fold_subagent(&mut self, fact: &Fact, phase: Phase) -> Option<Phase> {
        match (fact, &phase) {
            (Fact::Spawned(tasks), Phase::Calling(_)) => {
                for task in tasks {
                    let child = self.new_child(task);
                    self.subagents.runs.push(child);
                }
            }
            (Fact::InSubagent { child, entry }, Phase::Calling(_)) => {
                let child = self.subagents.runs.get_mut(*child)?;
                child.apply((**entry).clone()).ok()?;
                self.memory.is_tainted |= child.memory.is_tainted;
            }
            _ => return None,
        }
        Some(phase)
    }

    fn new_child(&self, task: &SubagentTask) -> Self {
        let mut child = Self::new(Request {
            text: task.task.clone(),
            context: None,
            intent: None,
            ..self.request.clone()
        });
        child.agent.clone_from(&task.agent);
        child.phase = Phase::Thinking;
        child.role.is_subagent = true;
        child.role.shares_files = task.shares_files;
        child.memory = self.memory.for_subagent();
        // It is told the time and who asked. What it needs of the discussion, its parent puts in the task.
        child.context.discussion = self.context.discussion.as_ref().map(|parent| {
            Box::new(Discussion::new(
                parent.asker.clone(),
                parent.zone,
                parent.read_at,
                0,
            ))
        });
        if task.shares_files {
            child.pin.clone_from(&self.pin);
            child.changes.clone_from(&self.changes);
            child.role.inherited_changes.clone_from(&self.changes);
            child.repository.chosen.clone_from(&self.repository.chosen);
            child.begin_attempt();
        }
        child
    }
}

/// Returns `None` unless `call` is a valid `task` call for one of the agent's sub-agents.
fn task_of(call: &ToolCall, harness: &Harness) -> Option<SubagentTask> {
    if call.name != ToolName::TASK {
        return None;
    }
    let agent = call.text("agent")?;
    Some(SubagentTask {
        shares_files: harness.subagents.get(&agent)?.shares_files,
        task: call.text("task")?,
        agent,
    })
}
