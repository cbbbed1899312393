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
use crate::runtime::ops::steps::{Kind, ModelCall, Step};

const OPERATION: &str = "gen_ai.operation.name";

/// `content` is given if requests, answers and results belong in it.
pub fn of(run: &Run, steps: &[Step], content: Option<&Redactor>) -> Vec<Span> {
    // The same for the same ending, so that a receiver can tell a repeat.
    let id = |name: &str, bytes| {
        Sha256::digest(format!("{}/{}/{name}", run.id, run.generation))[..bytes].to_vec()
    };
    let nanos = |time: Timestamp| {
        time.timestamp_nanos_opt()
            .unwrap_or_default()
            .unsigned_abs()
    };
    let span = |own: &str, parent: Option<&str>, name, (start, end), attributes| Span {
        trace_id: id("trace", 16),
        span_id: id(own, 8),
        parent_span_id: parent.map(|parent| id(parent, 8)).unwrap_or_default(),
        name,
        kind: otlp::INTERNAL,
        start_unix_nanos: nanos(start),
        end_unix_nanos: nanos(end),
        attributes,
        status: None,
    };
    let began = |step: &Step| step.at - TimeDelta::milliseconds(step.took_ms as i64);

    let times = (
        run.request.received_at,
        run.entries
            .last()
            .map_or(run.request.received_at, |entry| entry.at),
    );
    let root = span(
        "run",
        None,
        format!("invoke_agent {}", run.request.agent()),
        times,
        of_run(run, content),
    );
    let mut spans = vec![Span {
        status: (run.status() == Status::Dead).then_some(otlp::ERROR),
        ..root
    }];
    for number in 1..=steps
        .iter()
        .filter_map(|step| step.path.first().copied())
        .max()
        .unwrap_or(0)
    {
        let own = || {
            steps
                .iter()
                .filter(|step| step.path.first() == Some(&number))
        };
        let Some(times) = own().map(began).min().zip(own().map(|step| step.at).max()) else {
            continue;
        };
        let error = run
            .attempts
            .get(number as usize - 1)
            .and_then(|attempt| attempt.error);
        let attributes = error
            .map(|error| attribute("ratchetd.attempt.error", Value::Real(error)))
            .into_iter()
            .collect();
        spans.push(span(
            &format!("attempt {number}"),
            Some("run"),
            format!("attempt {number}"),
            times,
            attributes,
        ));
    }
    let nests = steps.iter().flat_map(|step| {
        step.within
            .iter()
            .enumerate()
            .map(|(depth, agent)| (&step.path[..3 * (depth + 1)], agent))
    });
    for (path, agent) in nests.collect::<BTreeMap<_, _>>() {
        let own = || steps.iter().filter(|step| step.path.starts_with(path));
        let Some(times) = own().map(began).min().zip(own().map(|step| step.at).max()) else {
            continue;
        };
        let (name, attributes) = (
            format!("invoke_agent {agent}"),
            vec![
                text(OPERATION, "invoke_agent"),
                text("gen_ai.agent.name", agent),
            ],
        );
        spans.push(span(
            &format!("{path:?}"),
            Some(&holder(path, path.len() / 3 - 1)),
            name,
            times,
            attributes,
        ));
    }
    for (index, step) in steps
        .iter()
        .enumerate()
        .filter(|(_, step)| !matches!(step.kind, Kind::Note | Kind::Feedback))
    {
        let (own, times) = (index.to_string(), (began(step), step.at));
        let parent = holder(&step.path, step.within.len());
        let said = |key| content.map(|_| text(key, &step.text));
        let (name, attributes) = match (step.kind, &step.call) {
            (Kind::Model, Some(call)) => {
                let answer =
                    content.map(|_| messages("gen_ai.output.messages", "assistant", &step.text));
                (
                    format!("chat {}", call.model),
                    of_call(call).into_iter().chain(answer).collect(),
                )
            }
            (Kind::Tool, _) => {
                let named = [
                    text(OPERATION, "execute_tool"),
                    text("gen_ai.tool.name", &step.title),
                ];
                (
                    format!("execute_tool {}", step.title),
                    named
                        .into_iter()
                        .chain(said("gen_ai.tool.call.result"))
                        .collect(),
                )
            }
            (Kind::Grade, _) => (
                format!("grade {}", step.title),
                said("ratchetd.text").into_iter().collect(),
            ),
            _ => (
                step.title.clone(),
                said("ratchetd.text").into_iter().collect(),
            ),
        };
        let status = (step.is_error && step.kind != Kind::Grade).then_some(otlp::ERROR);
        let kind = if step.kind == Kind::Model {
            otlp::CLIENT
        } else {
            otlp::INTERNAL
        };
        spans.push(Span {
            kind,
            status,
            ..span(&own, Some(&parent), name, times, attributes)
        });
        if let (Kind::Grade, Some(call)) = (step.kind, &step.call) {
            let judge = span(
                &format!("{own} judge"),
                Some(&own),
                format!("chat {}", call.model),
                times,
                of_call(call),
            );
            spans.push(Span {
                kind: otlp::CLIENT,
                ..judge
            });
        }
    }
    spans
}

/// The name of the span that holds what is at `path`, within `depth` sub-agents.
fn holder(path: &[u32], depth: usize) -> String {
    match (path.first(), depth) {
        (None, _) => "run".to_owned(),
        (Some(number), 0) => format!("attempt {number}"),
        _ => format!("{:?}", &path[..3 * depth]),
    }
}

fn of_run(run: &Run, content: Option<&Redactor>) -> Vec<Attribute> {
    let mut all = vec![
        text(OPERATION, "invoke_agent"),
        text("gen_ai.agent.name", run.request.agent()),
        text("gen_ai.conversation.id", &run.request.thread),
        text("ratchetd.run.id", &run.id),
        text("ratchetd.run.status", run.status()),
    ];
    all.extend(
        run.ending
            .iter()
            .map(|ending| text("ratchetd.run.stop", ending.stop.name())),
    );
    all.extend(
        run.usage
            .cost_usd
            .map(|cost| attribute("ratchetd.cost_usd", Value::Real(cost))),
    );
    all.extend(content.map(|redactor| {
        messages(
            "gen_ai.input.messages",
            "user",
            &redactor.redact(&run.task()),
        )
    }));
    all
}

fn of_call(ModelCall { api, model, usage }: &ModelCall) -> Vec<Attribute> {
    let tokens =
        |key, count: u64| attribute(key, Value::Whole(count.try_into().unwrap_or(i64::MAX)));
    vec![
        text(OPERATION, "chat"),
        text(
            "gen_ai.provider.name",
            if *api == Api::Anthropic {
                "anthropic"
            } else {
                "openai"
            },
        ),
        text("gen_ai.request.model", model),
        tokens(
            "gen_ai.usage.input_tokens",
            usage.tokens().saturating_sub(usage.output),
        ),
        tokens("gen_ai.usage.cache_read.input_tokens", usage.cached_input),
        tokens("gen_ai.usage.output_tokens", usage.output),
    ]
}

fn messages(key: &str, role: &str, words: &str) -> Attribute {
    text(
        key,
        json!([{ "role": role, "parts": [{ "type": "text", "content": words }] }]),
    )
}
