//! Runs an agent's hooks, in order. One that fails, or whose answer cannot be read, refuses.

use ratchetd_core::conversation::ToolCall;
use ratchetd_core::harness::{Harness, Hook, Point};
use ratchetd_core::run::{Fact, HookRuling, Run};
use ratchetd_core::text::{clip, excerpt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Worker;
use crate::agent;
use crate::workspace::Program;

const LONGEST_CONTEXT: usize = 20_000;

/// What a hook prints. Nothing at all lets the step through.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Said {
    context: Option<String>,
    arguments: Option<serde_json::Map<String, Value>>,
    result: Option<String>,
    refuse: Option<String>,
    fail: Option<String>,
}

fn about_call(call: &ToolCall) -> Value {
    json!({ "name": call.name, "arguments": call.arguments.parse().unwrap_or_else(|_| json!(call.arguments)) })
}

impl Worker {
    pub(super) async fn hook(&self, point: Point, run: &Run, harness: &Harness) -> Fact {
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
                json!({ "text": last_reply().map(|reply| &reply.text), "calls": run.pending_calls().map(about_call).collect::<Value>() })
            }
            Point::BeforeTool | Point::AfterTool => {
                json!({ "tool": run.pending_calls().next().map(about_call) })
            }
            Point::AfterRun => run.attempts.last().map_or(
                json!({}),
                |attempt| json!({ "answer": attempt.answer, "diff": attempt.diff }),
            ),
        };
        let (mut ruling, _) = self.run_hooks(point, details, run, harness).await;
        if point == Point::BeforeRun {
            // It is not asked again, so a later attempt would get past it.
            ruling.refusal = ruling.refusal.or(ruling.failure.take());
        }
        Fact::Hooked { point, ruling }
    }

    /// `fact` as it is to be stored, and what follows from its hooks. They see a result before the journal does.
    pub(super) async fn after_tool(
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
        let mut hooked = None;
        if harness
            .extensions
            .hooks_at(Point::AfterTool, Some(&call.name))
            .next()
            .is_some()
        {
            let details = json!({ "tool": about_call(call), "result": result.output, "is_error": result.is_error });
            let (mut ruling, replacement) =
                Box::pin(self.run_hooks(Point::AfterTool, details, run, harness)).await;
            let refusal = ruling.refusal.take().or(ruling.failure.clone()).map(|why| {
                format!("Error: the call was made, and a hook refused its result: {why}")
            });
            if refusal.is_some() {
                (result.is_error, *changes) = (true, Default::default());
            }
            if let Some(output) = refusal.or(replacement) {
                result.output = output.into();
                commands.iter_mut().for_each(|record| {
                    (record.stdout_tail, record.stderr_tail) = Default::default()
                });
            }
            hooked = Some(Fact::Hooked {
                point: Point::AfterTool,
                ruling,
            });
        }
        agent::context::shorten(result, run, harness);
        [fact].into_iter().chain(hooked).collect()
    }

    /// Each sees what the one before it changed. With the new result, if they changed that.
    async fn run_hooks(
        &self,
        point: Point,
        mut input: Value,
        run: &Run,
        harness: &Harness,
    ) -> (HookRuling, Option<String>) {
        let (request, tool) = (
            &run.request,
            input["tool"]["name"].as_str().map(str::to_owned),
        );
        input["hook"] = json!(point);
        input["run"] = json!({
            "id": run.id, "agent": run.agent, "thread": request.thread, "requester": request.requester(),
            "request": request.text, "attempt": run.attempts.len() + usize::from(point != Point::AfterRun), "dry_run": request.is_dry,
        });
        let (mut ruling, mut result) = (HookRuling::default(), None);
        for hook in harness.extensions.hooks_at(point, tool.as_deref()) {
            let said = self.ask_hook(hook, &input, harness).await;
            let said = said.unwrap_or_else(|why| Said {
                refuse: Some(format!("`{}` {why}", hook.command.0.join(" "))),
                ..Said::default()
            });
            let redact = |text: String| self.redactor.redact(&text);
            ruling.context.extend(
                said.context
                    .map(redact)
                    .filter(|text| !text.trim().is_empty())
                    .map(|text| clip(&text, LONGEST_CONTEXT).into_owned()),
            );
            if let Some(arguments) = said.arguments {
                input["tool"]["arguments"] = arguments.into();
                ruling.arguments = Some(input["tool"]["arguments"].to_string());
            }
            if let Some(text) = said.result.map(redact) {
                (input["result"], result) = (json!(text), Some(text));
            }
            [ruling.refusal, ruling.failure] =
                [said.refuse, said.fail].map(|why| why.map(|why| excerpt(&redact(why), 2_000)));
            if ruling.refusal.is_some() || ruling.failure.is_some() {
                break;
            }
        }
        (ruling, result)
    }

    async fn ask_hook(
        &self,
        hook: &Hook,
        input: &Value,
        harness: &Harness,
    ) -> Result<Said, String> {
        let (command, limits) = (hook.command.clone(), harness.workplace.commands.clone());
        let program = Program {
            command,
            note: "hook",
            grants: hook.grants(),
            limits,
            timeout: hook.timeout,
        };
        let ran = self
            .shells
            .run_apart(&program, input.to_string())
            .await
            .map_err(|fault| format!("could not be run: {fault}"))?;
        let said: Said = match ran.answer.as_deref().map(str::trim) {
            _ if !ran.record.succeeded() => {
                return Err(format!("failed, with {}", ran.record.complaint()));
            }
            None => return Err("printed too much".to_owned()),
            Some("") => Said::default(),
            Some(json) => serde_json::from_str(json)
                .map_err(|error| format!("printed what is not a hook's JSON: {error}"))?,
        };
        match hook.on {
            on if said.arguments.is_some() && on != Point::BeforeTool => {
                Err("gave `arguments`, which only before_tool can".to_owned())
            }
            on if said.result.is_some() && on != Point::AfterTool => {
                Err("gave `result`, which only after_tool can".to_owned())
            }
            _ => Ok(said),
        }
    }
}
