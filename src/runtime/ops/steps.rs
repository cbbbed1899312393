//! A run's journal as steps that nest by their paths, for the dashboard and for traces. These fields are public.

use ratchetd_core::conversation::Usage;
use ratchetd_core::event::Timestamp;
use ratchetd_core::harness::{Api, Harness};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Fact, Run, Status};
use ratchetd_core::text::{clip, join, numbered};
use serde::Serialize;

use super::trace;
use crate::store::{Error, Store};

const MAX_TEXT_LEN: usize = 20_000;

#[derive(Serialize)]
pub struct Step {
    pub path: Vec<u32>,
    /// The sub-agents that it is within, from the outside in. Each takes three numbers of the path.
    pub within: Vec<String>,
    /// When it ended.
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

/// Their text is redacted.
pub async fn of(store: &Store, run: &Run, redactor: &Redactor) -> Result<Vec<Step>, Error> {
    match &run.harness {
        Some(id) => fold(run, &store.harnesses().get(id).await?, redactor),
        None => Ok(Vec::new()),
    }
}

fn fold(whole: &Run, harness: &Harness, redactor: &Redactor) -> Result<Vec<Step>, Error> {
    let (mut run, mut steps) = (Run::new(whole.request.clone()), Vec::new());
    for entry in &whole.entries {
        let usage = entry.fact.usage().unwrap_or_default();
        let charged_model = run
            .charged_model(&entry.fact, harness)
            .filter(|_| usage != Usage::default());
        run.apply(entry.clone())?;
        let model = charged_model.map(|model| model.name.clone());
        let told = || {
            join(
                trace::lines(whole, entry, redactor)
                    .iter()
                    .map(|line| line.trim()),
                "\n",
            )
        };
        let (kind, title, text, is_error) = match entry.fact.innermost() {
            Fact::Replied(reply) => {
                let calls = reply
                    .calls
                    .iter()
                    .map(|call| format!("{} {}", call.name, call.arguments));
                let text = join([reply.text.clone()].into_iter().chain(calls), "\n");
                (Kind::Model, model.clone().unwrap_or_default(), text, false)
            }
            Fact::Screened { reason, .. } => (
                Kind::Model,
                "Is it a request?".to_owned(),
                reason.clone(),
                false,
            ),
            Fact::Drafted { criteria, .. } => (
                Kind::Model,
                "What does done mean?".to_owned(),
                numbered(criteria),
                criteria.is_empty(),
            ),
            Fact::Compacted { summary, .. } => (
                Kind::Model,
                "Summary for a new conversation".to_owned(),
                summary.clone(),
                false,
            ),
            Fact::Voted { vote, .. } => (
                Kind::Grade,
                format!("vote of {}", vote.judge),
                told(),
                false,
            ),
            Fact::EngineRan {
                answer: answer @ (Ok(text) | Err(text)),
                ..
            } => (
                Kind::Engine,
                "engine".to_owned(),
                text.clone(),
                answer.is_err(),
            ),
            Fact::ToolReturned { result, .. } => (
                Kind::Tool,
                result.tool.clone(),
                result.in_full().to_owned(),
                result.is_error,
            ),
            Fact::Graded { grades, .. } => {
                let has_failed = grades.iter().any(|grade| grade.outcome.is_failure());
                (
                    Kind::Grade,
                    join(grades.iter().map(|grade| &grade.id), ", "),
                    told(),
                    has_failed,
                )
            }
            Fact::Misgraded { problem, .. } => {
                (Kind::Grade, "no verdict".to_owned(), problem.clone(), true)
            }
            Fact::Told { text, .. } => (
                Kind::Feedback,
                "told the agent".to_owned(),
                text.clone(),
                false,
            ),
            Fact::Faulted { .. } | Fact::FellBack { .. } => {
                (Kind::Fault, "fault".to_owned(), told(), true)
            }
            _ => match told() {
                nothing if nothing.is_empty() => continue,
                lines => {
                    let (first, rest) = lines.split_once('\n').unwrap_or((&lines, ""));
                    (
                        Kind::Note,
                        first.to_owned(),
                        rest.to_owned(),
                        run.status() == Status::Dead,
                    )
                }
            },
        };
        let [title, text] = [(title, 300), (text, MAX_TEXT_LEN)]
            .map(|(words, most)| clip(redactor.redact(&words).trim(), most).into_owned());
        steps.push(Step {
            path: entry.path.clone(),
            within: within(whole, &entry.fact),
            at: entry.at,
            took_ms: entry.took_ms,
            kind,
            title,
            text,
            is_error,
            model,
            tokens: usage.tokens(),
            cost_usd: usage.cost_usd,
            call: charged_model.map(|model| ModelCall {
                api: model.api,
                model: model.name.clone(),
                usage,
            }),
        });
    }
    Ok(steps)
}

fn within(run: &Run, fact: &Fact) -> Vec<String> {
    let Fact::Within { child, entry } = fact else {
        return Vec::new();
    };
    let child = &run.subagents.runs[*child];
    [vec![child.agent.clone()], within(child, &entry.fact)].concat()
}
