//! Sub-agents. Each is a run inside its parent's, whose journal holds its entries.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Entry, Fact, IllegalEntry, Phase, Run, Step};
use crate::conversation::ToolCall;
use crate::event::{Request, Timestamp};
use crate::harness::{Harness, Point, ToolName};

const MOST_AT_ONCE: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubagentTask {
    pub agent: String,
    pub task: String,
    pub shares_files: bool,
}

/// A step of the run, or of one of its sub-agents.
pub struct Ready<'h> {
    pub lineage: Vec<usize>,
    pub harness: &'h Harness,
    pub step: Step<'h>,
}

impl Run {
    /// Its own next step, or one for each sub-agent that is at work. Never none.
    pub fn ready<'h>(&self, harness: &'h Harness, now: Timestamp) -> Vec<Ready<'h>> {
        let mut all = Vec::new();
        for (index, child) in self
            .open_children()
            .filter(|(_, child)| child.ending.is_none())
        {
            let below = child
                .ready(harness.for_subagent(&child.agent), now)
                .into_iter();
            all.extend(below.map(|ready| Ready {
                lineage: [&[index], &ready.lineage[..]].concat(),
                ..ready
            }));
        }
        if all.is_empty() {
            all.push(Ready {
                lineage: Vec::new(),
                harness,
                step: self.next(harness, now),
            });
        }
        all
    }

    pub fn descendant(&self, lineage: &[usize]) -> &Self {
        lineage
            .iter()
            .fold(self, |run, index| &run.children[*index])
    }

    /// Applies a new fact of the descendant at `lineage`, and returns the entry to store.
    pub fn record(
        &mut self,
        lineage: &[usize],
        fact: Fact,
        at: Timestamp,
        took: Duration,
    ) -> Result<Entry, IllegalEntry> {
        let entry = self.nested_entry(lineage, fact, at, took);
        self.apply(entry.clone()).map(|()| entry)
    }

    fn nested_entry(&self, lineage: &[usize], fact: Fact, at: Timestamp, took: Duration) -> Entry {
        let [child, rest @ ..] = lineage else {
            return self.entry(fact, at, took);
        };
        let inner = self.children[*child].nested_entry(rest, fact, at, took);
        let below = [&[*child as u32 + 1], &inner.path[..]].concat();
        let mut entry = self.entry(
            Fact::Within {
                child: *child,
                entry: Box::new(inner),
            },
            at,
            took,
        );
        entry.path.extend(below);
        entry
    }

    /// Those whose calls have no result yet, in the order of the calls.
    pub fn open_children(&self) -> impl Iterator<Item = (usize, &Self)> {
        self.children.iter().enumerate().skip(self.collected)
    }

    /// If the next call is a task: that, and the tasks after it while all only read.
    pub(super) fn spawning(&self, harness: &Harness) -> Option<Vec<SubagentTask>> {
        let Phase::Calling { calls, .. } = &self.phase else {
            return None;
        };
        let read = |call: &ToolCall| {
            let agent = call.text("agent").filter(|_| call.name == ToolName::TASK)?;
            let subagent = harness.subagents.get(&agent)?;
            Some((
                SubagentTask {
                    agent,
                    task: call.text("task")?,
                    shares_files: subagent.shares_files,
                },
                subagent.harness.only_reads(),
            ))
        };
        let ((first, only_reads), mut errands) = (read(calls.front()?)?, Vec::new());
        let is_checked = harness.approvals.gate(&calls[0])
            || harness
                .extensions
                .hooks_at(Point::BeforeTool, Some(ToolName::TASK))
                .next()
                .is_some();
        errands.push(first);
        if only_reads && !is_checked {
            let others = calls.iter().take(MOST_AT_ONCE).skip(1).map_while(read);
            errands.extend(others.map_while(|(errand, only_reads)| only_reads.then_some(errand)));
        }
        Some(errands)
    }

    pub(super) fn child(
        &self,
        SubagentTask {
            agent,
            task,
            shares_files,
        }: &SubagentTask,
    ) -> Self {
        let request = Request {
            text: task.clone(),
            context: None,
            intent: None,
            ..self.request.clone()
        };
        let mut child = Self {
            agent: agent.clone(),
            is_subagent: true,
            is_tainted: self.is_tainted,
            outside_tools: self.outside_tools.clone(),
            shares_files: *shares_files,
            phase: Phase::Thinking,
            ..Self::new(request)
        };
        if *shares_files {
            (child.pin, child.changes) = (self.pin.clone(), self.changes.clone());
            child.inherited.clone_from(&self.changes);
            child.chosen_repo.clone_from(&self.chosen_repo);
            child.begin_attempt();
        }
        child
    }
}
