//! A run as a trace, by OpenTelemetry's conventions for generative AI: the run, its attempts, and their steps.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use ratchetd_core::event::Timestamp;
use ratchetd_core::harness::Api;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Run, Status};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::otlp::{self, Attribute, Span, Value, attribute, text};
use crate::runtime::ops::steps::{Kind, ModelCall, PATH_LEN_PER_SUBAGENT, Step};

const OPERATION: &str = "gen_ai.operation.name";
const RUN_KEY: &str = "run";
const TRACE_ID_LEN: usize = 16;
const SPAN_ID_LEN: usize = 8;

/// Requests, answers and results are in the spans only if `include_content` is set.
pub fn of(run: &Run, steps: &[Step], include_content: bool, redactor: &Redactor) -> Vec<Span> {
    let trace = Trace {
        run,
        steps,
        include_content,
        redactor,
    };
    let mut spans = vec![trace.run_span()];
    spans.extend(trace.attempt_spans());
    spans.extend(trace.subagent_spans());
    for (index, step) in steps.iter().enumerate() {
        spans.extend(trace.step_spans(index, step));
    }
    spans
}

/// Builds the spans of one run. Each span has a key, which is unique in the run and from which its ID is derived.
struct Trace<'a> {
    run: &'a Run,
    steps: &'a [Step],
    include_content: bool,
    redactor: &'a Redactor,
}

#[derive(Clone, Copy)]
struct Interval {
    start: Timestamp,
    end: Timestamp,
}

impl Trace<'_> {
    fn run_span(&self) -> Span {
        let run = self.run;
        let start = run.request.received_at;
        let end = run.entries.last().map_or(start, |entry| entry.at);
        let mut span = self.span(RUN_KEY, None, Interval { start, end });
        span.name = format!("invoke_agent {}", run.request.agent());
        span.attributes = run_attributes(run);
        if self.include_content {
            let task = self.redactor.redact(&run.task());
            span.attributes
                .push(messages("gen_ai.input.messages", "user", &task));
        }
        if run.status() == Status::Dead {
            span.status = Some(otlp::STATUS_ERROR);
        }
        span
    }

    fn attempt_spans(&self) -> Vec<Span> {
        let numbers = self.steps.iter().filter_map(|step| step.path.first());
        let last_number = numbers.copied().max().unwrap_or(0);
        let mut spans = Vec::new();
        for number in 1..=last_number {
            let Some(interval) = self.interval_under(&[number]) else {
                continue;
            };
            let mut span = self.span(&attempt_key(number), Some(RUN_KEY), interval);
            span.name = format!("attempt {number}");
            if let Some(attempt) = self.run.attempts.get(number as usize - 1)
                && let Some(error) = attempt.error
            {
                span.attributes = vec![attribute("ratchetd.attempt.error", Value::Double(error))];
            }
            spans.push(span);
        }
        spans
    }

    fn subagent_spans(&self) -> Vec<Span> {
        let mut subagents = BTreeMap::new();
        for step in self.steps {
            for (depth, agent) in step.within.iter().enumerate() {
                let path = &step.path[..PATH_LEN_PER_SUBAGENT * (depth + 1)];
                subagents.insert(path, (depth, agent));
            }
        }
        let mut spans = Vec::new();
        for (path, (depth, agent)) in subagents {
            let Some(interval) = self.interval_under(path) else {
                continue;
            };
            let parent = parent_key(path, depth);
            let mut span = self.span(&subagent_key(path), Some(&parent), interval);
            span.name = format!("invoke_agent {agent}");
            span.attributes = vec![
                text(OPERATION, "invoke_agent"),
                text("gen_ai.agent.name", agent),
            ];
            spans.push(span);
        }
        spans
    }

    /// A note or feedback has no span. A grade that called a judge has a second one, for that call.
    fn step_spans(&self, index: usize, step: &Step) -> Vec<Span> {
        let key = index.to_string();
        let parent = parent_key(&step.path, step.within.len());
        let mut span = self.span(&key, Some(&parent), Interval::of(step));
        span.name = step.title.clone();
        let mut content = text("ratchetd.text", &step.text);
        let mut judge_span = None;
        match step.kind {
            Kind::Note | Kind::Feedback => return Vec::new(),
            Kind::Engine | Kind::Fault => {}
            Kind::Model => {
                span.kind = otlp::KIND_CLIENT;
                if let Some(call) = &step.call {
                    span.name = format!("chat {}", call.model);
                    span.attributes = call_attributes(call);
                    content = messages("gen_ai.output.messages", "assistant", &step.text);
                }
            }
            Kind::Tool => {
                // An engine's title for a call holds its command or path, which is content.
                let tool = step.tool.as_ref().unwrap_or(&step.title);
                span.name = format!("execute_tool {tool}");
                span.attributes = vec![
                    text(OPERATION, "execute_tool"),
                    text("gen_ai.tool.name", tool),
                ];
                content = text("gen_ai.tool.call.result", &step.text);
            }
            Kind::Grade => {
                span.name = format!("grade {}", step.title);
                if let Some(call) = &step.call {
                    judge_span = Some(self.judge_span(&key, step, call));
                }
            }
        }
        if self.include_content {
            span.attributes.push(content);
        }
        // A criterion that fails is a result of grading, and not an error in it.
        if step.is_error && step.kind != Kind::Grade {
            span.status = Some(otlp::STATUS_ERROR);
        }
        let mut spans = vec![span];
        spans.extend(judge_span);
        spans
    }

    fn judge_span(&self, grade_key: &str, step: &Step, call: &ModelCall) -> Span {
        let key = format!("{grade_key} judge");
        Span {
            name: format!("chat {}", call.model),
            kind: otlp::KIND_CLIENT,
            attributes: call_attributes(call),
            ..self.span(&key, Some(grade_key), Interval::of(step))
        }
    }

    /// Returns an internal span with no name or attributes yet.
    fn span(&self, key: &str, parent_key: Option<&str>, interval: Interval) -> Span {
        Span {
            trace_id: self.id("trace", TRACE_ID_LEN),
            span_id: self.id(key, SPAN_ID_LEN),
            parent_span_id: match parent_key {
                Some(key) => self.id(key, SPAN_ID_LEN),
                None => Vec::new(),
            },
            kind: otlp::KIND_INTERNAL,
            start_unix_nanos: unix_nanos(interval.start),
            end_unix_nanos: unix_nanos(interval.end),
            ..Span::default()
        }
    }

    /// The same ending always gives the same IDs, so that a receiver can tell a repeat.
    fn id(&self, key: &str, len: usize) -> Vec<u8> {
        let input = format!("{}/{}/{key}", self.run.id, self.run.generation);
        Sha256::digest(input)[..len].to_vec()
    }

    /// Returns the time that the steps under `path` cover, if there are any.
    fn interval_under(&self, path: &[u32]) -> Option<Interval> {
        self.steps
            .iter()
            .filter(|step| step.path.starts_with(path))
            .map(Interval::of)
            .reduce(Interval::union)
    }
}

impl Interval {
    fn of(step: &Step) -> Self {
        Self {
            start: step.at - TimeDelta::milliseconds(step.took_ms as i64),
            end: step.at,
        }
    }

    fn union(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }
}

fn attempt_key(number: u32) -> String {
    format!("attempt {number}")
}

fn subagent_key(path: &[u32]) -> String {
    format!("{path:?}")
}

/// Returns the key of the span that holds what is at `path`, within `depth` sub-agents.
fn parent_key(path: &[u32], depth: usize) -> String {
    match path.first() {
        None => RUN_KEY.to_owned(),
        Some(number) if depth == 0 => attempt_key(*number),
        Some(_) => subagent_key(&path[..PATH_LEN_PER_SUBAGENT * depth]),
    }
}

fn unix_nanos(time: Timestamp) -> u64 {
    time.timestamp_nanos_opt()
        .unwrap_or_default()
        .unsigned_abs()
}

fn run_attributes(run: &Run) -> Vec<Attribute> {
    let mut attributes = vec![
        text(OPERATION, "invoke_agent"),
        text("gen_ai.agent.name", run.request.agent()),
        text("gen_ai.conversation.id", &run.request.thread),
        text("ratchetd.run.id", &run.id),
        text("ratchetd.run.status", run.status()),
    ];
    if let Some(ending) = &run.ending {
        attributes.push(text("ratchetd.run.stop", ending.stop.name()));
    }
    if let Some(cost) = run.usage.cost_usd {
        attributes.push(attribute("ratchetd.cost_usd", Value::Double(cost)));
    }
    attributes
}

fn call_attributes(ModelCall { api, model, usage }: &ModelCall) -> Vec<Attribute> {
    let tokens = |key, count: u64| attribute(key, Value::Int(count.try_into().unwrap_or(i64::MAX)));
    let provider = match api {
        Api::Anthropic => "anthropic",
        Api::OpenaiChat | Api::OpenaiResponses => "openai",
    };
    let input_tokens = usage.tokens().saturating_sub(usage.output);
    vec![
        text(OPERATION, "chat"),
        text("gen_ai.provider.name", provider),
        text("gen_ai.request.model", model),
        tokens("gen_ai.usage.input_tokens", input_tokens),
        tokens("gen_ai.usage.cache_read.input_tokens", usage.cached_input),
        tokens("gen_ai.usage.output_tokens", usage.output),
    ]
}

fn messages(key: &str, role: &str, content: &str) -> Attribute {
    let part = json!({ "type": "text", "content": content });
    text(key, json!([{ "role": role, "parts": [part] }]))
}
