//! A run's journal as steps that nest by their paths, for the dashboard and for traces.
//!
//! The JSON fields are public: add to them, and never rename one.

use ratchetd_core::conversation::{Reply, Usage};
use ratchetd_core::event::Timestamp;
use ratchetd_core::harness::{Api, Harness};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Entry, Fact, Run, Status};
use ratchetd_core::text::{clip, join, numbered};
use serde::Serialize;

use super::trace;
use crate::store::{Error, Store};

/// Each sub-agent adds this many numbers to a path: an attempt, a model call, and which sub-agent it is.
pub const PATH_LEN_PER_SUBAGENT: usize = 3;
const MAX_TITLE_LEN: usize = 300;
const MAX_TEXT_LEN: usize = 20_000;

#[derive(Serialize)]
pub struct Step {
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
    pub is_error: bool,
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

/// Returns the run's steps, with their titles and texts redacted.
pub async fn of(store: &Store, run: &Run, redactor: &Redactor) -> Result<Vec<Step>, Error> {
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
    for entry in &run.entries {
        let usage = entry.fact.usage().unwrap_or_default();
        let call = match replayed.charged_model(&entry.fact, harness) {
            Some(model) if usage != Usage::default() => Some(ModelCall {
                api: model.api,
                model: model.name.clone(),
                usage,
            }),
            Some(_) | None => None,
        };
        replayed.apply(entry.clone())?;
        let model = call.as_ref().map(|call| call.model.clone());
        let context = EntryContext {
            run,
            entry,
            model: model.as_deref(),
            is_run_dead: replayed.status() == Status::Dead,
            redactor,
        };
        let Some(description) = context.describe() else {
            continue;
        };
        steps.push(Step {
            path: entry.path.clone(),
            within: enclosing_subagents(run, &entry.fact),
            at: entry.at,
            took_ms: entry.took_ms,
            kind: description.kind,
            title: clean(&description.title, MAX_TITLE_LEN),
            text: clean(&description.text, MAX_TEXT_LEN),
            is_error: description.is_error,
            model,
            tokens: usage.tokens(),
            cost_usd: usage.cost_usd,
            call,
        });
    }
    Ok(steps)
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
    model: Option<&'a str>,
    /// Whether the run was dead just after this entry.
    is_run_dead: bool,
    redactor: &'a Redactor,
}

impl EntryContext<'_> {
    /// Returns `None` for an entry that is only bookkeeping.
    fn describe(&self) -> Option<Description> {
        Some(match self.entry.fact.innermost() {
            Fact::Replied(reply) => self.reply(reply),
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

    fn reply(&self, reply: &Reply) -> Description {
        let mut lines = vec![reply.text.clone()];
        for call in &reply.calls {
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

fn enclosing_subagents(run: &Run, fact: &Fact) -> Vec<String> {
    let Fact::InSubagent { child, entry } = fact else {
        return Vec::new();
    };
    let subagent = &run.subagents.runs[*child];
    let mut names = vec![subagent.agent.clone()];
    names.extend(enclosing_subagents(subagent, &entry.fact));
    names
}
