//! Runs an agent's hooks, in order. A hook that fails, or whose output cannot be read, counts as refusing.

use ratchetd_core::conversation::ToolCall;
use ratchetd_core::harness::{Harness, Hook, Point, ToolName, command_as_list};
use ratchetd_core::run::{Fact, HookRuling, Run};
use ratchetd_core::text::shell_line;
use ratchetd_core::text::{clip, excerpt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent;
use crate::runtime::worker::Worker;
use crate::workspace::Program;

const MAX_CONTEXT_BYTES: usize = 20_000;

/// What a hook prints. Empty output lets the step through.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct HookOutput {
    context: Option<String>,
    arguments: Option<serde_json::Map<String, Value>>,
    result: Option<String>,
    refuse: Option<String>,
    fail: Option<String>,
}

fn describe_call(call: &ToolCall) -> Value {
    let mut arguments = call
        .arguments
        .parse()
        .unwrap_or_else(|_| json!(call.arguments));
    // A hook that checks commands needs to understand only one form of them.
    if call.name == ToolName::RunCmd.name() {
        command_as_list(&mut arguments);
    }
    json!({ "name": call.name, "arguments": arguments })
}

impl Worker {
    pub(super) async fn run_hooks_at(&self, point: Point, run: &Run, harness: &Harness) -> Fact {
        let last_reply = || {
            run.entries.iter().rev().find_map(|entry| {
                if let Fact::Replied(reply) = &entry.fact {
                    Some(reply)
                } else {
                    None
                }
            })
        };
        let details = match point {
            Point::BeforeRun => json!({}),
            Point::BeforeModel => {
                json!({ "model": run.model(harness).map(|model| &model.name), "tokens_used": run.usage.tokens() })
            }
            Point::AfterModel => {
                json!({ "text": last_reply().map(|reply| &reply.text), "calls": run.pending_calls().map(describe_call).collect::<Value>() })
            }
            Point::BeforeTool | Point::AfterTool => {
                json!({ "tool": run.pending_calls().next().map(describe_call) })
            }
            Point::AfterRun => run.attempts.last().map_or(
                json!({}),
                |attempt| json!({ "answer": attempt.answer, "diff": attempt.diff }),
            ),
        };
        let (mut ruling, _) = self.run_hooks(point, details, run, harness).await;
        if point == Point::BeforeRun {
            // This hook runs only once, so a later attempt would get past it.
            ruling.refusal = ruling.refusal.or(ruling.failure.take());
        }
        Fact::Hooked { point, ruling }
    }

    /// Runs the `after_tool` hooks on a call's result, before the journal sees it. Returns the facts to store: the
    /// result, which they may have changed, and what they ruled.
    pub(in crate::runtime::worker) async fn after_tool(
        &self,
        call: &ToolCall,
        mut fact: Fact,
        run: &Run,
        harness: &Harness,
    ) -> Vec<Fact> {
        let Fact::ToolReturned {
            result,
            changes,
            commands,
            ..
        } = &mut fact
        else {
            return vec![fact];
        };
        let point = Point::AfterTool;
        if harness
            .extensions
            .hooks_at(point, Some(&call.name))
            .next()
            .is_none()
        {
            agent::fit_result(result, run, harness, &[]);
            return vec![fact];
        }
        let details = json!({ "tool": describe_call(call), "result": result.output, "is_error": result.is_error });
        let (mut ruling, mut replacement) =
            Box::pin(self.run_hooks(point, details, run, harness)).await;
        if let Some(why) = ruling.refusal.take().or(ruling.failure.clone()) {
            replacement = Some(format!(
                "Error: the call was made, and a hook refused its result: {why}"
            ));
            result.is_error = true;
            changes.clear();
        }
        if let Some(output) = replacement {
            result.output = output.into();
            result.image = None;
            // The command's record would otherwise keep what the hook took out.
            for record in commands {
                record.stdout_tail.clear();
                record.stderr_tail.clear();
            }
        }
        agent::fit_result(result, run, harness, &[]);
        vec![fact, Fact::Hooked { point, ruling }]
    }

    /// Each hook sees what the one before it changed. Also returns the tool's new result, if they replaced it.
    async fn run_hooks(
        &self,
        point: Point,
        mut input: Value,
        run: &Run,
        harness: &Harness,
    ) -> (HookRuling, Option<String>) {
        let request = &run.request;
        let tool = input["tool"]["name"].as_str().map(str::to_owned);
        input["hook"] = json!(point);
        input["run"] = json!({
            "id": run.id, "agent": run.agent, "thread": request.thread, "requester": request.requester(),
            "request": request.text, "attempt": run.attempts.len() + usize::from(point != Point::AfterRun), "dry_run": request.is_dry,
        });
        let mut ruling = HookRuling::default();
        let mut result = None;
        for hook in harness.extensions.hooks_at(point, tool.as_deref()) {
            let output = self.run_hook(hook, &input, harness).await;
            let output = output.unwrap_or_else(|why| HookOutput {
                refuse: Some(format!("`{}` {why}", shell_line(&hook.command.0))),
                ..HookOutput::default()
            });
            let redact = |text: String| self.redactor.redact(&text);
            if let Some(text) = output.context.map(redact)
                && !text.trim().is_empty()
            {
                ruling
                    .context
                    .push(clip(&text, MAX_CONTEXT_BYTES).into_owned());
            }
            if let Some(arguments) = output.arguments {
                input["tool"]["arguments"] = arguments.into();
                ruling.arguments = Some(input["tool"]["arguments"].to_string());
            }
            if let Some(text) = output.result.map(redact) {
                input["result"] = json!(text);
                result = Some(text);
            }
            let reason = |why: String| excerpt(&redact(why), 2_000);
            ruling.refusal = output.refuse.map(reason);
            ruling.failure = output.fail.map(reason);
            if ruling.refusal.is_some() || ruling.failure.is_some() {
                break;
            }
        }
        (ruling, result)
    }

    async fn run_hook(
        &self,
        hook: &Hook,
        input: &Value,
        harness: &Harness,
    ) -> Result<HookOutput, String> {
        let program = Program {
            command: hook.command.clone(),
            note: "hook",
            grants: hook.grants(),
            limits: harness.workspace_config.commands.clone(),
            timeout: hook.timeout,
        };
        let ran = self
            .shells
            .run_standalone(&program, input.to_string())
            .await
            .map_err(|fault| format!("could not be run: {fault}"))?;
        let output: HookOutput = match ran.answer.as_deref().map(str::trim) {
            _ if !ran.record.succeeded() => {
                return Err(format!("failed, with {}", ran.record.failure_summary()));
            }
            None => return Err("printed too much".to_owned()),
            Some("") => HookOutput::default(),
            Some(json) => serde_json::from_str(json)
                .map_err(|error| format!("printed what is not a hook's JSON: {error}"))?,
        };
        match hook.on {
            on if output.arguments.is_some() && on != Point::BeforeTool => {
                Err("gave `arguments`, which only before_tool can".to_owned())
            }
            on if output.result.is_some() && on != Point::AfterTool => {
                Err("gave `result`, which only after_tool can".to_owned())
            }
            _ => Ok(output),
        }
    }
}
