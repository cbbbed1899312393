//! The way of one tool call: through its hooks, then its approval, then to the tool, and back as a result.

use std::collections::BTreeSet;

use serde_json::Value;

use super::hooks::has_hooks;
use super::phase::{CallState, PendingCalls};
use super::{Action, Fact, Halt, Notice, Phase, Run, Step, Stop, Subject, repeats};
use crate::conversation::{ToolCall, ToolResult};
use crate::event::Verdict;
use crate::harness::{Harness, Point, Reach, ToolName};

const MAX_READS_AT_ONCE: usize = 8;
const CUT_OFF: &str =
    "this call was not run, because your reply was cut off; try again with a shorter one";
const OUTCOME_UNKNOWN: &str = "the worker was lost while this ran, so its outcome is unknown. Any change that it made to \
                               files is gone. Run it again if that is safe";
pub(super) const DRY_RUN: &str =
    "this call was not run, because this is a dry run. Go on without it";

/// What the run keeps from its tool calls, beside their results.
#[derive(Clone, Debug, Default)]
pub struct ToolUse {
    /// The agent's to-do list, as people see it.
    pub plan: String,
    /// The tools that the model was warned about repeating.
    pub repeated: BTreeSet<String>,
    gaps: Vec<Gap>,
}

/// Something that a tool could not read. Making the same call again can close the gap.
#[derive(Clone, Debug)]
struct Gap {
    call_identity: String,
    description: String,
}

impl Run {
    /// The calls that have no result yet, or else the one that an engine waits for permission to make.
    pub fn pending_calls(&self) -> impl Iterator<Item = &ToolCall> {
        let calls = match &self.phase {
            Phase::Calling(pending) => Some(&pending.calls),
            _ => None,
        };
        calls.into_iter().flatten().chain(self.engine.requested())
    }

    pub fn results(&self) -> impl DoubleEndedIterator<Item = &ToolResult> {
        self.facts().filter_map(|fact| match fact {
            Fact::ToolReturned { result, .. } => Some(result),
            _ => None,
        })
    }

    /// Each call that has a result, paired with that result.
    pub fn exchanges(&self) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
        let calls = self.facts().flat_map(|fact| match fact {
            Fact::Replied(reply) => reply.calls.as_slice(),
            _ => &[],
        });
        calls.zip(self.results())
    }

    /// What could not be read of the discussion, or by the run's tools.
    pub fn gaps(&self) -> BTreeSet<&str> {
        let gaps = self.tool_use.gaps.iter();
        let of_discussion = self
            .context
            .discussion
            .iter()
            .flat_map(|discussion| &discussion.gaps);
        gaps.map(|gap| &gap.description)
            .chain(of_discussion)
            .map(String::as_str)
            .collect()
    }

    /// The next step for the first of the pending calls.
    pub(super) fn call_step<'h>(&self, pending: &PendingCalls, harness: &Harness) -> Step<'h> {
        let call = &pending.calls[0];
        let refusal = self.hooks.call_refusal.as_deref();
        match pending.state {
            CallState::Refused => return deny(call, refusal.unwrap_or(CUT_OFF)),
            CallState::Begun => return deny(call, OUTCOME_UNKNOWN),
            CallState::Ready => {}
        }
        if self.open_children().next().is_some() {
            return Step::Do(Action::CollectSubagent(call.clone()));
        }
        if let Some(why) = refusal {
            return deny(call, why);
        }
        if self.hooks.are_due_before_call(&call.name, harness) {
            return Step::Do(Action::RunHooks(Point::BeforeTool));
        }
        if let Some(calls) = self.reads_to_make_together(harness) {
            return Step::Do(Action::ReadTogether(calls));
        }
        if self.request.is_trial() && harness.is_recorded(&call.name) {
            return Step::Do(Action::ReadSource(call.clone()));
        }
        self.permission_step(call, harness)
            .unwrap_or_else(|| self.tool_step(call, harness))
    }

    /// Returns the next calls, if there are several that can be made together.
    ///
    /// A call that has a hook or a gate is made by itself, so that it goes through them as any other call does.
    fn reads_to_make_together(&self, harness: &Harness) -> Option<Vec<ToolCall>> {
        let is_free = |call: &&ToolCall| {
            let is_hooked = |point| has_hooks(harness, point, Some(&call.name));
            let needs_files = harness.reaches.get(&call.name) == Some(&Reach::Workspace);
            let is_held = is_hooked(Point::BeforeTool)
                || is_hooked(Point::AfterTool)
                || harness.approvals.gate(call)
                || (needs_files && self.needs_pin(harness));
            harness.is_independent_read(&call.name) && !is_held
        };
        let free = self
            .pending_calls()
            .take(MAX_READS_AT_ONCE)
            .take_while(is_free);
        let calls = Vec::from_iter(free.cloned());
        (calls.len() > 1).then_some(calls)
    }

    /// Returns `None` once `call` needs nothing more from people, and may run.
    fn permission_step<'h>(&self, call: &ToolCall, harness: &Harness) -> Option<Step<'h>> {
        let reach = harness.reaches.get(&call.name);
        let is_known = reach.is_some();
        // In a dry run, a call that stays within the run needs no approval.
        let is_exempt = self.request.is_dry
            && matches!(reach, Some(Reach::Workspace | Reach::Run))
            && call.name != ToolName::REPORT_FINDING;
        let needs_approval = is_known && !is_exempt && harness.approvals.gate(call);
        let asks_user =
            is_known && call.name == ToolName::ASK_USER && call.text("question").is_some();
        // A dry run may run sandboxed commands, but nothing could hold back the effects of the operator's tools.
        let is_unconfined = reach == Some(&Reach::Anywhere) && call.name != ToolName::RunCmd.name();
        if self.request.is_dry && (needs_approval || asks_user || is_unconfined) {
            return Some(deny(call, DRY_RUN));
        }
        match self.ruling(|subject| *subject == Subject::Tool) {
            None if needs_approval => Some(Step::Ask(Subject::Tool)),
            Some(answer) if answer.verdict != Verdict::Approved => {
                Some(deny(call, &format!("this call was {}", answer.describe())))
            }
            _ if asks_user && self.ruling(|subject| *subject == Subject::User).is_none() => {
                Some(Step::Ask(Subject::User))
            }
            _ => None,
        }
    }

    fn tool_step<'h>(&self, call: &ToolCall, harness: &Harness) -> Step<'h> {
        let reach = harness.reaches.get(&call.name);
        let needs_files = match reach {
            _ if harness.extensions.mcp_tool(&call.name).is_some() => false,
            None | Some(Reach::Run) => false,
            Some(Reach::Sources) => harness.extensions.custom_tool(&call.name).is_some(),
            Some(Reach::Workspace | Reach::Anywhere) => true,
        };
        if needs_files && self.needs_pin(harness) {
            return Step::Do(Action::PinCommit);
        }
        match reach {
            Some(Reach::Anywhere) => Step::Do(Action::RunCommand(call.clone())),
            Some(Reach::Sources) => Step::Do(Action::ReadSource(call.clone())),
            Some(Reach::Run | Reach::Workspace) | None => match self.tasks_to_spawn(harness) {
                Some(tasks) => Step::Spawn(tasks),
                None => Step::Do(Action::CallTool(call.clone())),
            },
        }
    }

    pub(super) fn fold_call(&mut self, fact: &Fact, phase: Phase) -> Option<Phase> {
        let Phase::Calling(mut pending) = phase else {
            return None;
        };
        match fact {
            Fact::CallBegan if pending.state == CallState::Ready => {
                pending.state = CallState::Begun;
                Some(Phase::Calling(pending))
            }
            Fact::ToolReturned {
                result,
                changes,
                commands,
                memory,
            } => {
                let call = pending.calls.pop_front()?;
                self.changes.extend(changes.clone());
                self.commands.extend_from_slice(commands);
                self.memory
                    .note_result(&call, result, commands, memory.as_deref());
                self.tool_use.note_result(&call, result);
                if let Some(finding) = result.finding.as_deref().filter(|_| !result.is_error) {
                    self.reviewing.report(finding.clone());
                }
                self.context
                    .conventions
                    .due
                    .extend(result.conventions.iter().cloned());
                self.subagents.note_result();
                self.questions.discard_answers();
                self.hooks.rearm(Point::BeforeTool);
                // The reason for refusing a whole reply is given to each of its calls.
                if pending.state != CallState::Refused || pending.calls.is_empty() {
                    self.hooks.call_refusal = None;
                }
                self.check_for_repeat(&call, result, !changes.is_empty(), &mut pending.then);
                if pending.calls.is_empty() {
                    return Some(*pending.then);
                }
                Some(Phase::Calling(pending).with_no_call_begun())
            }
            _ => None,
        }
    }

    /// Replaces `then` with a warning for a call that keeps giving the same result, and after that with a stop.
    fn check_for_repeat(
        &mut self,
        call: &ToolCall,
        result: &ToolResult,
        has_changed_files: bool,
        then: &mut Phase,
    ) {
        let attempt = &mut self.current_attempt;
        let times = attempt
            .repeats
            .note(attempt.turns, call, result, has_changed_files);
        let is_ending_anyway = matches!(then, Phase::Stopping(_) | Phase::Answering(_));
        if times < repeats::WARN_AT || is_ending_anyway {
            return;
        }
        let tool = call.name.clone();
        if times == repeats::WARN_AT {
            self.tool_use.repeated.insert(tool.clone());
            *then = Phase::Warning(Notice::Repeating { tool });
        } else {
            *then = Phase::Stopping(Stop::Halted(Halt::RepeatedCall { tool }));
        }
    }
}

impl ToolUse {
    fn note_result(&mut self, call: &ToolCall, result: &ToolResult) {
        if call.name == ToolName::TODO && !result.is_error {
            self.plan = result.output.to_string();
        }
        let identity = repeats::identity(call);
        self.gaps.retain(|gap| gap.call_identity != identity);
        self.gaps.extend(result.gaps.iter().map(|description| Gap {
            call_identity: identity.clone(),
            description: description.clone(),
        }));
    }
}

impl ToolCall {
    /// The argument with this name, if it is text and is not blank.
    pub fn text(&self, name: &str) -> Option<String> {
        let arguments: Value = self.arguments.parse().ok()?;
        let text = arguments[name].as_str()?;
        (!text.trim().is_empty()).then(|| text.to_owned())
    }
}

fn deny<'h>(call: &ToolCall, why: &str) -> Step<'h> {
    Step::Do(Action::DenyCall(call.clone(), why.to_owned()))
}
