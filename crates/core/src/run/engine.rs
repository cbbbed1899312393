//! What a run keeps of an engine's attempt while it is being made, and what the engine may do next.
//!
//! An attempt is one step, but its calls and updates are recorded as they come. None of them changes the run's phase,
//! so an attempt that is cut off is simply begun again, and what it had spent still counts.

use std::collections::BTreeMap;

use super::{EngineCall, EngineTool, EngineUpdate, Fact, Halt, Phase, PlanItem, Run, WorkStatus};
use crate::conversation::{ToolCall, Usage};
use crate::event::{Answer, Verdict};
use crate::harness::{Harness, Reach};
use crate::text::{excerpt, join};

/// The most that one attempt's updates may add to the journal. Later ones are dropped.
const MAX_UPDATES: usize = 2_000;
const MAX_UPDATE_BYTES: usize = 2 << 20;
const CUT_OFF: &str = "the call was cut off, so its usage is an estimate";

#[derive(Clone, Debug, Default)]
pub struct EngineState {
    /// How many model calls have begun in the whole run, which numbers the next.
    calls_begun: u64,
    /// The model and the estimate of each call that has begun and not ended, by its number.
    open_calls: BTreeMap<u64, (String, Usage)>,
    attempt: AttemptState,
}

#[derive(Clone, Debug, Default)]
struct AttemptState {
    has_taken_steps: bool,
    updates: usize,
    update_bytes: usize,
    /// The call that people are being asked about.
    requested: Option<ToolCall>,
    /// The decisions that the engine has not been given yet. Each holds once, and only for the same call.
    decisions: Vec<(ToolCall, Answer)>,
}

/// What becomes of a call that an engine wants to make.
#[derive(Clone, Debug, PartialEq)]
pub enum Clearance {
    /// No gate covers it.
    Free,
    /// It is refused for this reason, and nobody is asked.
    Barred(Refusal),
    /// People must decide.
    Ask,
    /// People have decided. Recording [`EngineUpdate::Decided`] uses the decision up.
    Decided { refusal: Option<Refusal> },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub reason: String,
    /// Whether `reason` quotes a person, who may have said what to do instead.
    pub has_note: bool,
}

impl EngineState {
    pub fn next_call_number(&self) -> u64 {
        self.calls_begun + 1
    }

    /// The decisions that were taken on the engine's requests, and that it has not been given yet.
    pub fn unused_decisions(&self) -> &[(ToolCall, Answer)] {
        &self.attempt.decisions
    }

    /// Whether the journal takes `update`. What the run's own decisions rest on is always taken.
    pub fn has_room_for(&self, update: &EngineUpdate) -> bool {
        let is_full =
            self.attempt.updates >= MAX_UPDATES || self.attempt.update_bytes >= MAX_UPDATE_BYTES;
        match update {
            EngineUpdate::Tool(tool) if tool.kind == EngineTool::MCP => true,
            EngineUpdate::Plan(_) | EngineUpdate::Tool(_) | EngineUpdate::Text(_) => !is_full,
            EngineUpdate::Requested(_)
            | EngineUpdate::Decided { .. }
            | EngineUpdate::Paused { .. } => true,
        }
    }

    pub(super) fn requested(&self) -> Option<&ToolCall> {
        self.attempt.requested.as_ref()
    }

    /// Keeps `answer` for the call that the engine had requested. Returns false if it had requested none.
    pub(super) fn take_answer(&mut self, answer: &Answer) -> bool {
        let Some(call) = self.attempt.requested.take() else {
            return false;
        };
        self.attempt.decisions.push((call, answer.clone()));
        true
    }

    /// Forgets the attempt. Returns whether its model calls were counted as steps.
    pub(super) fn end_attempt(&mut self) -> bool {
        std::mem::take(&mut self.attempt).has_taken_steps
    }
}

impl Run {
    /// Why the engine may begin no more model calls, as far as its steps go. Calls in flight count as steps.
    pub fn engine_step_limit(&self, harness: &Harness) -> Option<Halt> {
        let steps = self.consumed.steps as usize + self.engine.open_calls.len();
        (steps >= harness.limits.steps.get() as usize).then_some(Halt::StepLimit)
    }

    /// Decides on a call of one of the engine's own tools, or of one of the agent's MCP tools.
    pub fn clearance(&self, call: &ToolCall, harness: &Harness) -> Clearance {
        let is_gated = harness.approvals.gate_for_engine(call);
        // Nothing could hold back the effects of the operator's tools.
        let is_unconfined = harness.reaches.get(&call.name) == Some(&Reach::Anywhere);
        if self.request.is_dry && (is_gated || is_unconfined) {
            return Clearance::Barred(Refusal {
                reason: super::calls::DRY_RUN.to_owned(),
                has_note: false,
            });
        }
        if !is_gated {
            return Clearance::Free;
        }
        let mut decisions = self.engine.attempt.decisions.iter();
        match decisions.find(|(decided, _)| decided == call) {
            None => Clearance::Ask,
            Some((_, answer)) => Clearance::Decided {
                refusal: (answer.verdict != Verdict::Approved).then(|| Refusal {
                    reason: format!("this call was {}", answer.describe()),
                    has_note: !answer.note.is_empty(),
                }),
            },
        }
    }

    /// Ends, by estimate, each model call that an engine of this run or of a sub-agent began and that has no end.
    ///
    /// Record these whenever no engine is at work. Each fact comes with the lineage of the run that it is for.
    pub fn cut_engine_calls(&self) -> Vec<(Vec<usize>, Fact)> {
        let mut facts = Vec::new();
        for (number, (model, estimate)) in &self.engine.open_calls {
            let call = EngineCall {
                number: *number,
                model: model.clone(),
                usage: *estimate,
                error: Some(CUT_OFF.to_owned()),
                ..EngineCall::default()
            };
            facts.push((Vec::new(), Fact::EngineCall(Box::new(call))));
        }
        for (index, child) in self.subagents.runs.iter().enumerate() {
            for (mut lineage, fact) in child.cut_engine_calls() {
                lineage.insert(0, index);
                facts.push((lineage, fact));
            }
        }
        facts
    }

    pub(super) fn fold_engine(&mut self, fact: &Fact, phase: Phase) -> Option<Phase> {
        match (fact, &phase) {
            (
                Fact::EngineCallBegan {
                    number,
                    model,
                    estimate,
                },
                Phase::Thinking,
            ) => {
                self.engine.calls_begun += 1;
                let call = (model.clone(), *estimate);
                self.engine.open_calls.insert(*number, call);
            }
            // What was spent counts, whatever has become of the attempt.
            (Fact::EngineCall(call), _) => {
                self.engine.open_calls.remove(&call.number);
                if call.error.is_none() {
                    self.consumed.steps += 1;
                    self.current_attempt.turns += 1;
                    self.engine.attempt.has_taken_steps = true;
                }
            }
            (Fact::EngineUpdate(update), Phase::Thinking) => self.fold_engine_update(update),
            _ => return None,
        }
        self.memory.note_engine_work(&[]);
        Some(phase)
    }

    fn fold_engine_update(&mut self, update: &EngineUpdate) {
        let attempt = &mut self.engine.attempt;
        attempt.updates += 1;
        match update {
            EngineUpdate::Plan(items) => {
                self.tool_use.plan = join(items.iter().map(plan_line), "\n");
                attempt.update_bytes += items.iter().map(|item| item.text.len()).sum::<usize>();
            }
            EngineUpdate::Tool(tool) => {
                attempt.update_bytes += tool.title.len() + tool.input.len() + tool.output.len();
                // Somebody outside the team may have written what an MCP server returns.
                self.memory.is_tainted |= tool.kind == EngineTool::MCP;
            }
            EngineUpdate::Text(text) => attempt.update_bytes += text.len(),
            EngineUpdate::Requested(call) => attempt.requested = Some(call.clone()),
            EngineUpdate::Decided { call, .. } => {
                let mut decided_calls = attempt.decisions.iter().map(|(decided, _)| decided);
                if let Some(index) = decided_calls.position(|decided| decided == call) {
                    attempt.decisions.remove(index);
                }
            }
            EngineUpdate::Paused {
                changes, commands, ..
            } => {
                self.changes.extend(changes.clone());
                self.commands.extend_from_slice(commands);
                self.memory.note_engine_work(commands);
            }
        }
    }
}

impl Fact {
    /// Whether it comes from the middle of an engine's attempt.
    pub fn is_engine_at_work(&self) -> bool {
        matches!(
            self.innermost(),
            Self::EngineCallBegan { .. } | Self::EngineCall(_) | Self::EngineUpdate(_)
        )
    }
}

/// Writes an item as the `todo` tool does.
fn plan_line(item: &PlanItem) -> String {
    let text = excerpt(&item.text, 200);
    match item.status {
        WorkStatus::Pending | WorkStatus::Failed => format!("- [ ] {text}"),
        WorkStatus::InProgress => format!("- [ ] {text} (now)"),
        WorkStatus::Completed => format!("- [x] {text}"),
    }
}
