//! What a proposer is given. Its examples come only from threads that it may see.

use std::collections::BTreeMap;

use ratchetd_core::harness::{Harness, MemoryScope};
use ratchetd_core::run::Memory;
use ratchetd_core::trial::{Finding, Kind, Tried, is_seen};
use serde_json::Value;

use super::Lab;
use super::traces::Trace;

const MOST_EXAMPLES: usize = 4;
const LONGEST_EXAMPLE: usize = 8_000;

pub struct Brief<'a> {
    pub finding: &'a Finding,
    pub examples: Vec<Value>,
    /// Each that may be changed, as the agent reads it now.
    pub files: BTreeMap<String, String>,
    /// Of memory.
    pub scopes: Vec<String>,
    /// From earlier searches, and by people.
    pub rejected: Vec<Tried>,
}

impl<'a> Brief<'a> {
    pub fn new(
        lab: &Lab<'_>,
        finding: &'a Finding,
        cited: &[&Trace],
        incumbent: &Harness,
    ) -> anyhow::Result<Self> {
        let (agent, is_for_rubric) = (lab.agent, finding.kind == Kind::JudgeDisagrees);
        let room = lab
            .analyst()?
            .context_tokens
            .map_or(LONGEST_EXAMPLE, |tokens| {
                LONGEST_EXAMPLE.min(tokens.get() as usize / MOST_EXAMPLES)
            });
        let seen: Vec<_> = cited
            .iter()
            .filter(|trace| is_seen(&trace.run.request.thread))
            .take(MOST_EXAMPLES)
            .collect();
        let built_in: BTreeMap<_, _> = incumbent
            .tools
            .iter()
            .map(|tool| (format!("tools/{}.md", tool.name), &tool.description))
            .collect();
        let with_text = |file: String| {
            Some((
                file.clone(),
                agent
                    .texts
                    .get(&file)
                    .or(built_in.get(&file).copied())?
                    .clone(),
            ))
        };
        let files = if is_for_rubric {
            vec![finding.file.clone()]
        } else {
            agent.wording_files()
        };
        let shared = agent
            .memory
            .iter()
            .filter(|kind| **kind != MemoryScope::Thread && !is_for_rubric);
        let in_common = |kind: &MemoryScope| {
            let mut scopes = cited
                .iter()
                .map(|trace| Memory::scope_of(*kind, &trace.run, incumbent));
            scopes
                .next()?
                .filter(|first| scopes.all(|scope| scope.as_ref() == Some(first)))
        };
        Ok(Self {
            finding,
            examples: seen
                .iter()
                .map(|trace| trace.shown(room, &lab.redactor))
                .collect(),
            files: files.into_iter().filter_map(with_text).collect(),
            scopes: shared.filter_map(in_common).collect(),
            rejected: Vec::new(),
        })
    }
}
