//! What a model was sent in one call. No request is stored, so the functions that built it build it again, from the
//! journal and the run's harness.
//!
//! The JSON fields are public: add to them, and never rename one.

use std::sync::Arc;

use ratchetd_core::conversation::{Image, Message, Prompt, Reply, ToolCall};
use ratchetd_core::harness::ModelSettings;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Action, EngineMessage, Fact, Run, Step};
use ratchetd_core::text::count;
use serde::Serialize;
use serde_json::{Value, json};

use super::Missing;
use super::model_calls::{Call, CallSummary, Purpose};
use crate::runtime::worker::harness_for_run;
use crate::store::{Error, Store};
use crate::{agent, grade};

const ABOUT_ENGINE: &str = "An engine builds its own requests, so this one cannot be rebuilt. The journal keeps only \
    the messages that came after the model's last turn, and shortens long ones.";
const ABOUT_REVIEW: &str = "This input cannot be rebuilt. The judge of a finding is shown files of the repository, \
    which the journal does not hold.";
const ABOUT_PULL_REQUEST: &str = "The judge also got the diff of the whole pull request, as `whole_pull_request`. The \
    journal does not hold it, so it is missing here, with any criterion that applied only because of it.";
const ABOUT_UNKNOWN: &str =
    "This input cannot be rebuilt, because the journal does not show what was asked.";

/// One call's input, with secrets redacted.
#[derive(Serialize)]
pub struct Input {
    #[serde(flatten)]
    pub summary: CallSummary,
    pub model: Option<String>,
    /// What could not be rebuilt, and why. It is `None` if the input is whole.
    pub missing: Option<&'static str>,
    pub system: Option<String>,
    /// Each has a `name`, a `description` and `parameters`.
    pub tools: Vec<Value>,
    pub messages: Vec<SentMessage>,
    /// The JSON schema that the reply had to follow.
    pub schema: Option<Value>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    Tool,
}

#[derive(Serialize)]
pub struct SentMessage {
    pub role: Role,
    pub text: String,
    /// The tools that the model's turn called.
    pub calls: Vec<ToolCall>,
    /// The call that a tool's result answers.
    pub call_id: Option<String>,
    pub tool: Option<String>,
    /// An image is described, and its bytes are left out.
    pub image: Option<String>,
    /// The model's turn as the vendor wrote it, with any reasoning. This is the form in which it was sent back.
    raw: Vec<Value>,
}

impl Input {
    /// Rebuilds the input of the run's call `number`, counted from 1.
    pub async fn of(
        store: &Store,
        run: &Run,
        number: usize,
        redactor: &Redactor,
    ) -> anyhow::Result<Self> {
        let mut calls_seen = 0;
        if let Some(id) = &run.harness {
            let harness = Arc::new(store.harnesses().get(id).await?);
            let mut replayed = Run::new(run.request.clone());
            for entry in &run.entries {
                if let Some(call) = Call::of(&replayed, &harness, entry) {
                    calls_seen += 1;
                    if calls_seen == number {
                        // A thread's goal adds criteria, and a long discussion adds a tool.
                        let harness = harness_for_run(&harness, &replayed);
                        let call = Call::of(&replayed, &harness, entry).unwrap_or(call);
                        let summary = call.summary(number, &entry.path);
                        return Ok(Self::rebuild(&call, summary, redactor));
                    }
                }
                replayed.apply(entry.clone()).map_err(Error::from)?;
            }
        }
        let id = &run.id;
        let calls = count(calls_seen, "model call");
        Err(Missing(format!(
            "run {id} has no call {number}: it has made {calls}; `ratchetd runs show {id} --calls` lists them"
        ))
        .into())
    }

    fn rebuild(call: &Call<'_>, summary: CallSummary, redactor: &Redactor) -> Self {
        let mut input = Self {
            summary,
            model: None,
            missing: None,
            system: None,
            tools: Vec::new(),
            messages: Vec::new(),
            schema: None,
        };
        if let Some((model, prompt)) = prompt_of(call, redactor) {
            input.fill(model, &prompt, redactor);
            if call.purpose == Purpose::Judge && grade::needs_whole_diff(call.run) {
                input.missing = Some(ABOUT_PULL_REQUEST);
            }
            return input;
        }
        let model = call.run.charged_model(&call.entry.fact, call.harness);
        input.model = model.map(|model| model.name.clone());
        input.missing = Some(match &call.entry.fact {
            Fact::EngineCall(made) => {
                let messages = made.input.iter();
                input.messages = messages
                    .map(|message| SentMessage::by_engine(message, redactor))
                    .collect();
                ABOUT_ENGINE
            }
            Fact::Reviewed { .. } => ABOUT_REVIEW,
            _ => ABOUT_UNKNOWN,
        });
        input
    }

    fn fill(&mut self, model: &ModelSettings, prompt: &Prompt<'_>, redactor: &Redactor) {
        self.model = Some(model.name.clone());
        self.system = Some(redactor.redact(prompt.system));
        for tool in prompt.tools.iter() {
            self.tools.push(redacted(json!(tool), redactor));
        }
        for message in &prompt.messages {
            self.messages.push(match message {
                // A question that is answered in JSON is asked in JSON too.
                Message::User(text) if prompt.schema.is_some() => {
                    SentMessage::new(Role::User, redact_json_text(text, redactor))
                }
                _ => SentMessage::of(message, redactor),
            });
        }
        let schema = prompt.schema.clone();
        self.schema = schema.map(|schema| redacted(schema, redactor));
    }
}

/// Returns the model that was called and its prompt, or `None` if the journal lacks what the prompt was made from.
fn prompt_of<'a>(call: &Call<'a>, redactor: &Redactor) -> Option<(&'a ModelSettings, Prompt<'a>)> {
    let Call {
        purpose,
        run,
        harness,
        entry,
    } = *call;
    match purpose {
        Purpose::Turn => Some((run.model(harness)?, agent::prompt(run, harness))),
        Purpose::Summary => {
            // After an overflow, the entry has the limit for which the summary was asked.
            let learned_limit = match entry.fact {
                Fact::Compacted { context_tokens, .. } => context_tokens,
                _ => None,
            };
            let limit = learned_limit.or(run.context_limit(harness))?;
            let prompt = agent::context::summarising(&agent::prompt(run, harness), limit);
            Some((run.model(harness)?, prompt))
        }
        Purpose::Intent => Some((run.intent_model(harness)?, agent::intent::prompt(run))),
        Purpose::Goal => {
            let prompt = agent::goal::prompt(run, &harness.system);
            Some((run.intent_model(harness)?, prompt))
        }
        Purpose::Judge => match run.next(harness, entry.at) {
            Step::Do(Action::Grade {
                rubric,
                last_problem,
            }) => grade::next_judge_prompt(run, harness, rubric, last_problem.as_deref(), redactor),
            _ => None,
        },
        Purpose::Review | Purpose::Engine => None,
    }
}

impl SentMessage {
    fn new(role: Role, text: String) -> Self {
        Self {
            role,
            text,
            calls: Vec::new(),
            call_id: None,
            tool: None,
            image: None,
            raw: Vec::new(),
        }
    }

    fn of(message: &Message<'_>, redactor: &Redactor) -> Self {
        match message {
            Message::User(text) => Self::new(Role::User, redactor.redact(text)),
            Message::Image(image) => Self {
                image: Some(describe(image)),
                ..Self::new(Role::User, String::new())
            },
            Message::EarlierAnswer(text) => Self::new(Role::Assistant, redactor.redact(text)),
            Message::Assistant(reply) => Self::turn(reply, redactor),
            Message::Tool(result) => Self {
                call_id: result.call_id.clone(),
                tool: Some(result.tool.clone()),
                image: result.image.as_ref().map(describe),
                ..Self::new(Role::Tool, redactor.redact(&result.output))
            },
        }
    }

    fn turn(reply: &Reply, redactor: &Redactor) -> Self {
        let mut message = Self::new(Role::Assistant, redactor.redact(&reply.text));
        for call in &reply.calls {
            message.calls.push(ToolCall {
                arguments: redact_json_text(&call.arguments, redactor),
                ..call.clone()
            });
        }
        for item in &reply.raw {
            if let Ok(mut item) = serde_json::from_str(item.get()) {
                redact_nested(&mut item, redactor);
                message.raw.push(item);
            }
        }
        message
    }

    fn by_engine(message: &EngineMessage, redactor: &Redactor) -> Self {
        match message {
            EngineMessage::User(text) => Self::new(Role::User, redactor.redact(text)),
            EngineMessage::ToolResult { call_id, output } => Self {
                call_id: call_id.clone(),
                ..Self::new(Role::Tool, redactor.redact(output))
            },
        }
    }
}

fn describe(image: &Image) -> String {
    let bytes = image.base64.trim_end_matches('=').len() * 3 / 4;
    format!("{}, {bytes} bytes", image.media_type)
}

fn redacted(mut value: Value, redactor: &Redactor) -> Value {
    redactor.redact_json(&mut value);
    value
}

/// Redacts a text that may start with JSON. Its escaped quotes would hide a credential's label.
fn redact_json_text(text: &str, redactor: &Redactor) -> String {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    if let Some(Ok(original)) = values.next() {
        let mut masked = original.clone();
        redact_nested(&mut masked, redactor);
        if masked != original {
            let rest = &text[values.byte_offset()..];
            return redactor.redact(&format!("{masked:#}{rest}"));
        }
    }
    redactor.redact(text)
}

/// Redacts each string of `value`, where a string may be JSON itself, as a tool call's arguments are.
fn redact_nested(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) if text.starts_with('{') => *text = redact_json_text(text, redactor),
        Value::String(text) => *text = redactor.redact(text),
        Value::Array(items) => {
            for item in items {
                redact_nested(item, redactor);
            }
        }
        Value::Object(members) => {
            for (name, member) in members {
                redact_nested(member, redactor);
                if let Value::String(text) = member {
                    redact_by_label(name, text, redactor);
                }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Some credentials are known only by their label, which in an object is the member's name.
fn redact_by_label(name: &str, text: &mut String, redactor: &Redactor) {
    let label = format!("{name}: ");
    let labelled = redactor.redact(&format!("{label}{text}"));
    if let Some(value) = labelled.strip_prefix(label.as_str()) {
        *text = value.to_owned();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_known_by_its_members_name() {
        let mut turn = json!({ "input": { "user": "ada", "password": "hunter2hunter2" } });
        redact_nested(&mut turn, &Redactor::default());
        let expected = json!({ "user": "ada", "password": "[redacted]" });
        assert_eq!(turn["input"], expected);
    }
}
