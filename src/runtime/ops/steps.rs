//! A run's journal as steps that nest by their paths, for the dashboard and for traces.
//!
//! The JSON fields are public: add to them, and never rename one.

use std::collections::VecDeque;

use ratchetd_core::conversation::{ToolCall, Usage};
use ratchetd_core::event::Timestamp;
use ratchetd_core::harness::{Api, Harness};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{
    CallStatus, EngineCall, EngineUpdate, Entry, Fact, ReportedCall, Run, Status,
};
use ratchetd_core::text::{clip, count, join, numbered};
use serde::Serialize;

use super::engine_trace::{EngineEntry, is_engine_work};
use super::model_calls::Call;
use super::{Missing, trace};
use crate::store::{Error, Store};

/// Each sub-agent adds this many numbers to a path: an attempt, a model call, and which sub-agent it is.
pub const PATH_LEN_PER_SUBAGENT: usize = 3;

const MAX_TITLE_LEN: usize = 300;
const MAX_TEXT_LEN: usize = 20_000;

#[derive(Serialize)]
pub struct Step {
    /// Its position among the run's steps, from 1.
    number: usize,
    /// The number of the model call that it tells of, by which that call's input is found.
    #[serde(rename = "call")]
    call_number: Option<usize>,
    pub path: Vec<u32>,
    /// The sub-agents that the step is within, from the outside in.
    pub within: Vec<String>,
    /// When the step ended.
    pub at: Timestamp,
    #[serde(rename = "duration_ms")]
    pub took_ms: u64,
    pub kind: Kind,
    pub title: String,
    pub text: String,
    /// Whether `text` is only the start of a longer one.
    is_cut: bool,
    pub is_error: bool,
    /// Only a tool call that an engine reported has one.
    status: Option<CallStatus>,
    /// The name of that tool. The title may hold its arguments too.
    #[serde(skip)]
    pub tool: Option<String>,
    model: Option<String>,
    tokens: u64,
    cost_usd: Option<f64>,
    #[serde(skip)]
    pub call: Option<ModelCall>,
}

pub struct ModelCall {
    pub api: Api,
    pub model: String,
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Model,
    Engine,
    Tool,
    Grade,
    Feedback,
    Note,
    Fault,
}

/// Returns the run's steps, with their titles and texts redacted, and long texts cut.
pub async fn of(store: &Store, run: &Run, redactor: &Redactor) -> Result<Vec<Step>, Error> {
    let mut steps = whole(store, run, redactor).await?;
    for step in &mut steps {
        if step.text.len() > MAX_TEXT_LEN {
            step.text = clip(&step.text, MAX_TEXT_LEN).into_owned();
            step.is_cut = true;
        }
    }
    Ok(steps)
}

/// Returns the step with this `number`, and all of its text.
pub async fn uncut(
    store: &Store,
    run: &Run,
    number: usize,
    redactor: &Redactor,
) -> anyhow::Result<Step> {
    let steps = whole(store, run, redactor).await?;
    let known = count(steps.len(), "step");
    let found = steps.into_iter().find(|step| step.number == number);
    let missing = || {
        Missing(format!(
            "run {} has no step {number}: it has {known}",
            run.id
        ))
    };
    Ok(found.ok_or_else(missing)?)
}

async fn whole(store: &Store, run: &Run, redactor: &Redactor) -> Result<Vec<Step>, Error> {
    match &run.harness {
        Some(id) => replay(run, &store.harnesses().get(id).await?, redactor),
        None => Ok(Vec::new()),
    }
}

/// Applies the run's entries again, because which model made a call depends on the state of the run at that time.
fn replay(run: &Run, harness: &Harness, redactor: &Redactor) -> Result<Vec<Step>, Error> {
    let clean = |text: &str, max_len| clip(redactor.redact(text).trim(), max_len).into_owned();
    let mut replayed = Run::new(run.request.clone());
    let mut steps = Vec::new();
    let mut reported_calls = UnshownCalls::of(run);
    let has_gateway = run
        .entries
        .iter()
        .any(|entry| matches!(entry.fact.innermost(), Fact::EngineCall(_)));
    let mut engine_ms = 0;
    let mut calls_seen = 0;
    for (index, entry) in run.entries.iter().enumerate() {
        let usage = entry.fact.usage().unwrap_or_default();
        let call = match replayed.charged_model(&entry.fact, harness) {
            Some(model) if usage != Usage::default() || is_engine_work(entry.fact.innermost()) => {
                Some(ModelCall {
                    api: model.api,
                    model: model.name.clone(),
                    usage,
                })
            }
            Some(_) | None => None,
        };
        let is_call = Call::of(&replayed, harness, entry).is_some();
        calls_seen += usize::from(is_call);
        replayed.apply(entry.clone())?;
        let model = call.as_ref().map(|call| call.model.clone());
        let context = EntryContext {
            run,
            entry,
            index,
            model: model.as_deref(),
            is_run_dead: replayed.status() == Status::Dead,
            has_gateway,
            redactor,
        };
        if is_engine_work(entry.fact.innermost()) {
            engine_ms += entry.took_ms;
        }
        let took_ms = match entry.fact.innermost() {
            Fact::EngineCall(call) => call.took_ms,
            // Each entry of an engine has only the time since the one before, and this step stands for them all.
            Fact::EngineRan { .. } => std::mem::take(&mut engine_ms),
            _ => entry.took_ms,
        };
        if let Fact::Faulted { .. } | Fact::Asked(_) = entry.fact {
            engine_ms = 0;
        }
        let description = context.describe();
        let number = steps.len() + 1;
        steps.extend(description.map(|description| Step {
            number,
            call_number: is_call.then_some(calls_seen),
            path: entry.path.clone(),
            within: enclosing_subagents(run, &entry.fact),
            at: entry.at,
            took_ms,
            kind: description.kind,
            title: clean(&description.title, MAX_TITLE_LEN),
            text: redactor.redact(&description.text).trim().to_owned(),
            is_cut: false,
            is_error: description.is_error,
            status: None,
            tool: None,
            model,
            tokens: usage.tokens(),
            cost_usd: usage.cost_usd,
            call,
        }));
        while let Some(call) = reported_calls.next_begun_by(entry) {
            let number = steps.len() + 1;
            steps.push(Step {
                within: enclosing_subagents(run, &entry.fact),
                ..reported_step(number, &call, entry, clean)
            });
        }
    }
    Ok(steps)
}

/// The tool calls that have no step yet, of a run's engine and of its sub-agents' engines.
struct UnshownCalls<'a> {
    own: VecDeque<ReportedCall<'a>>,
    subagents: Vec<Self>,
}

impl<'a> UnshownCalls<'a> {
    fn of(run: &'a Run) -> Self {
        Self {
            own: run.reported_calls().into(),
            subagents: run.subagents.runs.iter().map(Self::of).collect(),
        }
    }

    fn next_begun_by(&mut self, entry: &Entry) -> Option<ReportedCall<'a>> {
        match &entry.fact {
            Fact::InSubagent { child, entry } => {
                self.subagents.get_mut(*child)?.next_begun_by(entry)
            }
            _ => self.own.pop_front_if(|call| call.began_at == entry.at),
        }
    }
}

/// An engine's tool call is one step, which stands where the call began and has its latest state.
fn reported_step(
    number: usize,
    call: &ReportedCall<'_>,
    first: &Entry,
    clean: impl Fn(&str, usize) -> String,
) -> Step {
    let took = (call.updated_at - call.began_at).num_milliseconds();
    // The input is cut by itself, so that a long one leaves room for the output.
    let input = clean(call.input, MAX_TEXT_LEN / 2);
    Step {
        number,
        call_number: None,
        path: first.path.clone(),
        within: Vec::new(),
        at: call.updated_at,
        took_ms: took.try_into().unwrap_or(0),
        kind: Kind::Tool,
        title: clean(call.title, MAX_TITLE_LEN),
        text: clean(&format!("{input}\n{}", call.output), MAX_TEXT_LEN),
        is_cut: false,
        is_error: call.status == CallStatus::Failed,
        status: Some(call.status),
        tool: Some(clean(call.tool, MAX_TITLE_LEN)),
        model: None,
        tokens: 0,
        cost_usd: None,
        call: None,
    }
}

/// The part of a step that depends on the kind of its entry.
struct Description {
    kind: Kind,
    title: String,
    text: String,
    is_error: bool,
}

impl Description {
    fn new(kind: Kind, title: &str, text: &str) -> Self {
        Self {
            kind,
            title: title.to_owned(),
            text: text.to_owned(),
            is_error: false,
        }
    }

    fn error_if(self, is_error: bool) -> Self {
        Self { is_error, ..self }
    }
}

/// An entry, with all that is needed to describe it.
struct EntryContext<'a> {
    run: &'a Run,
    entry: &'a Entry,
    index: usize,
    model: Option<&'a str>,
    /// Whether the run was dead just after this entry.
    is_run_dead: bool,
    /// Whether the engine's model calls are in the journal.
    has_gateway: bool,
    redactor: &'a Redactor,
}

impl EntryContext<'_> {
    /// Returns `None` for an entry that is only bookkeeping.
    fn describe(&self) -> Option<Description> {
        Some(match self.entry.fact.innermost() {
            Fact::Replied(reply) => self.reply(&reply.text, &reply.calls),
            Fact::EngineCallBegan { .. } => return None,
            Fact::EngineCall(call) => self.engine_call(call),
            Fact::EngineUpdate(update) => return self.engine_update(update),
            Fact::IntentChecked { reason, .. } => {
                Description::new(Kind::Model, "Is it a request?", reason)
            }
            Fact::Drafted { criteria, .. } => {
                Description::new(Kind::Model, "What does done mean?", &numbered(criteria))
                    .error_if(criteria.is_empty())
            }
            Fact::Compacted { summary, .. } => {
                Description::new(Kind::Model, "Summary for a new conversation", summary)
            }
            Fact::Voted { vote, .. } => Description::new(
                Kind::Grade,
                &format!("vote of {}", vote.judge),
                &self.trace(),
            ),
            Fact::EngineRan { answer, .. } => {
                let (Ok(text) | Err(text)) = answer;
                Description::new(Kind::Engine, "engine", text).error_if(answer.is_err())
            }
            Fact::ToolReturned { result, .. } => {
                Description::new(Kind::Tool, &result.tool, result.in_full())
                    .error_if(result.is_error)
            }
            Fact::Graded { grades, .. } => {
                let ids = join(grades.iter().map(|grade| &grade.id), ", ");
                let has_failed = grades.iter().any(|grade| grade.outcome.is_failure());
                Description::new(Kind::Grade, &ids, &self.trace()).error_if(has_failed)
            }
            Fact::VerdictUnreadable { problem, .. } => {
                Description::new(Kind::Grade, "no verdict", problem).error_if(true)
            }
            Fact::Reviewed { .. } => {
                let trace = Some(self.trace()).filter(|trace| !trace.is_empty())?;
                Description::new(Kind::Grade, "review", &trace)
            }
            Fact::Told { text, .. } => Description::new(Kind::Feedback, "told the agent", text),
            Fact::Faulted { .. } | Fact::CallLost(_) | Fact::FellBack { .. } => {
                Description::new(Kind::Fault, "fault", &self.trace()).error_if(true)
            }
            // A new kind of fact needs no arm here: `trace::lines` already forces a decision on how it is shown.
            _ => return self.note(),
        })
    }

    fn engine_call(&self, call: &EngineCall) -> Description {
        let mut description = self.reply(&call.text, &call.calls);
        if let Some(error) = &call.error {
            description.text = format!("{error}\n{}", description.text);
        }
        description.error_if(call.error.is_some())
    }

    fn engine_update(&self, update: &EngineUpdate) -> Option<Description> {
        match update {
            // A tool call has one step for all of its updates.
            EngineUpdate::Tool(_) => None,
            // The model's replies hold the same words.
            EngineUpdate::Text(_) if self.has_gateway => None,
            EngineUpdate::Text(_) => self.engine_message(),
            EngineUpdate::Plan(_)
            | EngineUpdate::Requested(_)
            | EngineUpdate::Decided { .. }
            | EngineUpdate::Paused { .. } => {
                let entry = EngineEntry {
                    run: self.run,
                    entry: self.entry,
                    harness: None,
                    redactor: self.redactor,
                };
                let lines = entry.update(update);
                let (title, rest) = lines.split_first()?;
                Some(Description::new(Kind::Note, title, &rest.join("\n")))
            }
        }
    }

    /// A long message comes in pieces, and the step of the first holds them all.
    fn engine_message(&self) -> Option<Description> {
        let (earlier, rest) = self.run.entries.split_at(self.index);
        if earlier.last().and_then(engine_text).is_some() {
            return None;
        }
        let text: String = rest.iter().map_while(engine_text).collect();
        Some(Description::new(Kind::Note, "the engine said", &text))
    }

    fn reply(&self, text: &str, calls: &[ToolCall]) -> Description {
        let mut lines = vec![text.to_owned()];
        for call in calls {
            lines.push(format!("{} {}", call.name, call.arguments));
        }
        Description::new(
            Kind::Model,
            self.model.unwrap_or_default(),
            &lines.join("\n"),
        )
    }

    /// The first line of the entry's trace is the title, and the rest is the text.
    fn note(&self) -> Option<Description> {
        let trace = self.trace();
        if trace.is_empty() {
            return None;
        }
        let (title, text) = trace.split_once('\n').unwrap_or((&trace, ""));
        Some(Description::new(Kind::Note, title, text).error_if(self.is_run_dead))
    }

    fn trace(&self) -> String {
        let lines = trace::lines(self.run, self.entry, self.redactor);
        join(lines.iter().map(|line| line.trim()), "\n")
    }
}

fn engine_text(entry: &Entry) -> Option<&str> {
    match entry.fact.innermost() {
        Fact::EngineUpdate(update) => match update.as_ref() {
            EngineUpdate::Text(text) => Some(text),
            _ => None,
        },
        _ => None,
    }
}

fn enclosing_subagents(run: &Run, fact: &Fact) -> Vec<String> {
    let Fact::InSubagent { child, entry } = fact else {
        return Vec::new();
    };
    let subagent = &run.subagents.runs[*child];
    let mut names = vec![subagent.agent.clone()];
    names.extend(enclosing_subagents(subagent, &entry.fact));
    names
}
