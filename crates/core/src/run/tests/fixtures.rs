//! A plain harness, and short ways to write facts.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::controller::{Policy, Weighing};
use crate::conversation::{Finish, Reply, ToolCall, ToolResult, Usage};
use crate::event::{Request, Timestamp};
use crate::harness::{Api, Harness, Limits, ModelSettings, Rubric};
use crate::id::HarnessId;
use crate::run::{Changes, Fact, Grade, GradeOutcome, Run};

pub const NOW: Timestamp = Timestamp::UNIX_EPOCH;

pub fn harness() -> Harness {
    let model = ModelSettings {
        cloud: None,
        reasoning_effort: None,
        alias: "main".into(),
        api: Api::Anthropic,
        name: "m".into(),
        base_url: Api::Anthropic.vendor_url(),
        price: None,
        timeout: Duration::from_secs(600),
        stream: false,
        images: true,
        context_tokens: None,
        max_output_tokens: None,
        max_tokens_field: Default::default(),
        temperature: None,
        extra: Default::default(),
    };
    Harness {
        agent: "docs".into(),
        rubric: Some(Rubric {
            judge_model: Some(model.clone()),
            judge_prompt: String::new(),
            skip_judge_on_failure: false,
            ..Rubric::default()
        }),
        model: Some(model),
        engine: None,
        engine_model: None,
        fallback: None,
        system: String::new(),
        tools: Vec::new(),
        reaches: Default::default(),
        extensions: Default::default(),
        descriptions: Default::default(),
        skills: Default::default(),
        subagents: Default::default(),
        memory: Vec::new(),
        approvals: Default::default(),
        follow_up: Default::default(),
        progress_after: Duration::MAX,
        forge_command: None,
        other_forge_commands: Default::default(),
        texts: Default::default(),
        sources: Default::default(),
        workspace_config: Default::default(),
        policy: Policy::Fixed,
        max_attempts: 3.try_into().unwrap(),
        limits: Limits::default(),
    }
}

pub fn request(text: &str) -> Request {
    Request::direct("docs", "terminal", "1", text.to_owned(), false, NOW)
}

/// Reads a value from its stored form, which is shorter than writing it out.
pub fn stored<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

/// A run that was admitted, and then recorded `facts`.
pub fn run(facts: impl IntoIterator<Item = Fact>) -> Run {
    let mut run = Run::new(request("task"));
    let start = [
        run.starting_fact(HarnessId::of(""), Vec::new(), None),
        Fact::Authorized,
        Fact::Admitted,
    ];
    for fact in start.into_iter().chain(facts) {
        run.record(&[], fact, NOW, Duration::ZERO).unwrap();
    }
    run
}

pub fn reply(text: &str, calls: usize, finish: Finish) -> Fact {
    let call = |index| ToolCall {
        id: Some(format!("c{index}")),
        name: "f".into(),
        arguments: json!([index]).to_string(),
    };
    Fact::Replied(Reply {
        raw: Vec::new(),
        text: text.into(),
        calls: (0..calls).map(call).collect(),
        finish,
        usage: Usage::default(),
    })
}

pub fn returned() -> Fact {
    Fact::ToolReturned {
        memory: None,
        result: ToolResult {
            finding: None,
            call_id: None,
            tool: "f".into(),
            output: "same".into(),
            is_error: false,
            gaps: Vec::new(),
            full_output: None,
            image: None,
            conventions: Vec::new(),
        },
        changes: Changes::new(),
        commands: Vec::new(),
    }
}

pub fn told() -> Fact {
    Fact::Told {
        conventions: Vec::new(),
        text: "hint".into(),
        restored: None,
    }
}

pub fn go_on() -> [Fact; 2] {
    [Fact::ControllerDecided(Weighing::default()), told()]
}

/// The facts of one graded attempt with no change.
pub fn attempt(answer: &str, failures: usize) -> [Fact; 3] {
    let grades = vec![
        Grade {
            id: "a".into(),
            outcome: GradeOutcome::Failed,
            error: 1.0,
            reason: String::new(),
            output: String::new(),
            base_was_red: false,
            by: None,
            proof: Vec::new(),
            is_uncounted: false,
            category: None
        };
        failures
    ];
    [
        reply(answer, 0, Finish::Complete),
        Fact::Attempted {
            diff: String::new(),
        },
        Fact::Graded {
            grades,
            commands: Vec::new(),
            usage: Usage::default(),
            is_last: true,
        },
    ]
}
