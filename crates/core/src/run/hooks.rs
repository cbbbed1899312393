//! When the operator's hooks are due, and what their decisions do to a run.

use std::collections::BTreeSet;

use super::phase::{CallState, PendingCalls};
use super::{Halt, HookRuling, Phase, Run, Stop};
use crate::harness::{Harness, Point};

#[derive(Clone, Debug, Default)]
pub struct HookState {
    /// What hooks have added for the next model call.
    pub notes: Vec<String>,
    /// Why a hook refused the next tool call.
    pub(super) call_refusal: Option<String>,
    /// Why a hook failed the current attempt.
    pub(super) attempt_failure: Option<String>,
    /// The points whose hooks have run for the step at hand.
    done: BTreeSet<Point>,
}

impl HookState {
    /// Whether the hooks at `point` have yet to run. None does once a hook has failed the attempt.
    pub(super) fn are_due(&self, point: Point, harness: &Harness) -> bool {
        self.attempt_failure.is_none()
            && !self.done.contains(&point)
            && has_hooks(harness, point, None)
    }

    pub(super) fn are_due_before_call(&self, tool: &str, harness: &Harness) -> bool {
        !self.done.contains(&Point::BeforeTool) && has_hooks(harness, Point::BeforeTool, Some(tool))
    }

    /// Makes the hooks at `point` run again when the run next gets there.
    pub(super) fn rearm(&mut self, point: Point) {
        self.done.remove(&point);
    }

    fn apply_to_calls(&mut self, point: Point, decision: &HookRuling, pending: &mut PendingCalls) {
        if let Some(why) = &decision.failure {
            self.call_refusal = Some(format!("a hook stopped this attempt: {why}"));
            self.attempt_failure = Some(why.clone());
            pending.state = CallState::Refused;
            *pending.then = stopped_attempt(why);
            return;
        }
        if let Some(arguments) = &decision.arguments {
            pending.calls[0].arguments.clone_from(arguments);
        }
        let refusal = decision.refusal.as_ref();
        self.call_refusal = refusal.map(|why| format!("a hook refused this call: {why}"));
        // Refusing the model's reply refuses all of its calls.
        if refusal.is_some() && point == Point::AfterModel {
            pending.state = CallState::Refused;
        }
    }

    fn fail_attempt(&mut self, why: &str, phase: Phase) -> Phase {
        self.rearm(Point::BeforeModel);
        self.attempt_failure = Some(why.to_owned());
        match phase {
            Phase::Answering(_) | Phase::Grading { .. } => phase,
            _ => stopped_attempt(why),
        }
    }
}

impl Run {
    pub(super) fn fold_hooks(
        &mut self,
        point: Point,
        decision: &HookRuling,
        phase: Phase,
    ) -> Phase {
        self.hooks.done.insert(point);
        if point == Point::BeforeRun {
            // What is said before the run must outlast any one conversation.
            self.context.background.extend_from_slice(&decision.context);
        } else {
            self.hooks.notes.extend_from_slice(&decision.context);
        }
        match (phase, &decision.failure, &decision.refusal) {
            (Phase::Calling(mut pending), ..) => {
                self.hooks.apply_to_calls(point, decision, &mut pending);
                Phase::Calling(pending)
            }
            (phase, None, None) => phase,
            (Phase::Thinking, None, Some(why)) => {
                Phase::Stopping(Stop::Halted(Halt::Hook { why: why.clone() }))
            }
            (phase, Some(why), _) | (phase, None, Some(why)) => self.hooks.fail_attempt(why, phase),
        }
    }
}

pub(super) fn has_hooks(harness: &Harness, point: Point, tool: Option<&str>) -> bool {
    harness.extensions.hooks_at(point, tool).next().is_some()
}

/// An attempt that a hook stops early still needs an answer, so that it can be graded.
fn stopped_attempt(why: &str) -> Phase {
    Phase::Answering(format!("This attempt was stopped: {why}"))
}
