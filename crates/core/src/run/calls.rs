//! The way of one tool call: through its hooks, then its gate, and only then to the tool.

use serde_json::Value;

use super::{Action, Calls, Run, Step, Subject};
use crate::conversation::ToolCall;
use crate::event::Verdict;
use crate::harness::{Harness, Point, Reach, ToolName};

const CUT_OFF: &str =
    "this call was not run, because your reply was cut off; try again with a shorter one";
const OUTCOME_UNKNOWN: &str = "the worker was lost while this ran, so its outcome is unknown. Any change that it made to \
                               files is gone. Run it again if that is safe";
const DRY: &str = "this call was not run, because this is a dry run. Go on without it";

impl ToolCall {
    /// An argument that is text, and not blank.
    pub fn text(&self, name: &str) -> Option<String> {
        let arguments: Value = self.arguments.parse().ok()?;
        arguments[name]
            .as_str()
            .filter(|text| !text.trim().is_empty())
            .map(str::to_owned)
    }
}

impl Run {
    pub(super) fn call_step<'h>(
        &self,
        call: &ToolCall,
        state: Calls,
        harness: &'h Harness,
    ) -> Step<'h> {
        let deny = |why: &str| Step::Do(Action::Deny(call.clone(), why.to_owned()));
        let (reach, call) = (harness.reaches.get(&call.name), call.clone());
        match (state, &self.denial) {
            (Calls::Refused, why) => return deny(why.as_deref().unwrap_or(CUT_OFF)),
            (Calls::Begun, _) => return deny(OUTCOME_UNKNOWN),
            (Calls::Ready, _) if self.open_children().next().is_some() => {
                return Step::Do(Action::Collect(call));
            }
            (Calls::Ready, Some(why)) => return deny(why),
            (Calls::Ready, None) => {}
        }
        if self.owes_hook(Point::BeforeTool, Some(&call.name), harness) {
            return Step::Do(Action::Hook(Point::BeforeTool));
        }
        if self.request.is_trial() && harness.is_recorded(&call.name) {
            return Step::Do(Action::Read(call));
        }
        // In a dry run, a call that stays within the run needs nobody's leave.
        let is_harmless =
            self.request.is_dry && matches!(reach, Some(Reach::Workspace | Reach::Run));
        let is_gated = reach.is_some() && !is_harmless && harness.approvals.gate(&call);
        let asks_user =
            reach.is_some() && call.name == ToolName::ASK_USER && call.text("question").is_some();
        // A sandboxed command is what a dry run is for. The others' effects are not ours to hold back.
        let is_unconfined = reach == Some(&Reach::Anywhere) && call.name != ToolName::RunCmd.name();
        if self.request.is_dry && (is_gated || asks_user || is_unconfined) {
            return deny(DRY);
        }
        match self.ruling(|subject| *subject == Subject::Tool) {
            None if is_gated => return Step::Ask(Subject::Tool),
            Some(answer) if answer.verdict != Verdict::Approved => {
                return deny(&format!("this call was {}", answer.story()));
            }
            _ if asks_user && self.ruling(|subject| *subject == Subject::User).is_none() => {
                return Step::Ask(Subject::User);
            }
            _ => {}
        }
        let has_no_files = matches!(reach, None | Some(Reach::Run))
            || harness.extensions.mcp_tool(&call.name).is_some();
        let needs_files = !has_no_files
            && (reach != Some(&Reach::Sources)
                || harness.extensions.custom_tool(&call.name).is_some());
        match reach {
            _ if needs_files && self.needs_pin(harness) => Step::Do(Action::Pin),
            Some(Reach::Anywhere) => Step::Do(Action::Run(call)),
            Some(Reach::Sources) => Step::Do(Action::Read(call)),
            _ => self
                .spawning(harness)
                .map_or(Step::Do(Action::Call(call)), Step::Spawn),
        }
    }

    pub(super) fn owes_hook(&self, point: Point, tool: Option<&str>, harness: &Harness) -> bool {
        !self.hooked.contains(&point) && harness.extensions.hooks_at(point, tool).next().is_some()
    }
}
