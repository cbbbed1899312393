//! What a proposer is given. Its examples come only from threads that it may see.

use std::collections::BTreeMap;

use ratchetd_core::harness::{Harness, MemoryScope};
use ratchetd_core::run::Memory;
use ratchetd_core::trial::{Case, Finding, Kind, Tried};
use serde_json::Value;

use super::Improver;
use super::held_out::HeldOutLines;
use super::traces::Trace;
use crate::config::Agent;

const MAX_EXAMPLES: usize = 4;
const MAX_EXAMPLE_BYTES: usize = 8_000;

pub struct Brief<'a> {
    pub finding: &'a Finding,
    pub examples: Vec<Value>,
    /// The files that may be changed, as the agent reads them now.
    pub files: BTreeMap<String, String>,
    /// The scopes of memory to which an entry may be added.
    pub memory_scopes: Vec<String>,
    /// The candidates that earlier searches or people have rejected.
    pub rejected: Vec<Tried>,
}

impl<'a> Brief<'a> {
    pub fn new(
        improver: &Improver<'_>,
        finding: &'a Finding,
        cited: &[&Trace],
        cases: &[Case],
        incumbent: &Harness,
    ) -> anyhow::Result<Self> {
        let agent = improver.agent;
        let mut brief = Self {
            finding,
            examples: examples(improver, cited, cases)?,
            files: BTreeMap::new(),
            memory_scopes: Vec::new(),
            rejected: Vec::new(),
        };
        if finding.kind == Kind::JudgeDisagrees {
            brief.files = current_texts(vec![finding.file.clone()], agent, incumbent);
        } else {
            brief.files = current_texts(agent.wording_files(), agent, incumbent);
            brief.memory_scopes = common_scopes(agent, cited, incumbent);
        }
        Ok(brief)
    }
}

fn examples(
    improver: &Improver<'_>,
    cited: &[&Trace],
    cases: &[Case],
) -> anyhow::Result<Vec<Value>> {
    let max_bytes = match improver.analysis_model()?.context_tokens {
        Some(tokens) => MAX_EXAMPLE_BYTES.min(tokens.get() as usize / MAX_EXAMPLES),
        None => MAX_EXAMPLE_BYTES,
    };
    let held_out = HeldOutLines::of(cases);
    let filter = |text: &str| held_out.withhold(&improver.redactor.redact(text));
    Ok(cited
        .iter()
        .filter(|trace| trace.is_seen())
        .take(MAX_EXAMPLES)
        .map(|trace| trace.for_model(max_bytes, &filter))
        .collect())
}

/// A tool that has no file in the agent's folder has its built-in description as its text.
fn current_texts(
    files: Vec<String>,
    agent: &Agent,
    incumbent: &Harness,
) -> BTreeMap<String, String> {
    let mut descriptions = BTreeMap::new();
    for tool in &incumbent.tools {
        descriptions.insert(format!("tools/{}.md", tool.name), &tool.description);
    }
    let mut texts = BTreeMap::new();
    for file in files {
        let description = descriptions.get(&file).copied();
        if let Some(text) = agent.texts.get(&file).or(description) {
            texts.insert(file, text.clone());
        }
    }
    texts
}

/// Lists the scopes of memory, wider than a thread, that all the cited runs are in.
fn common_scopes(agent: &Agent, cited: &[&Trace], incumbent: &Harness) -> Vec<String> {
    let mut common = Vec::new();
    for kind in &agent.memory {
        let mut scopes = cited
            .iter()
            .map(|trace| Memory::scope_of(*kind, &trace.run, incumbent));
        if *kind != MemoryScope::Thread
            && let Some(Some(first)) = scopes.next()
            && scopes.all(|scope| scope.as_ref() == Some(&first))
        {
            common.push(first);
        }
    }
    common
}
