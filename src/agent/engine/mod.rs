//! Writes the input of an engine, which is an outside program that does the agent's work, and reads its output.
//!
//! Both formats are public: see `docs/engines.md`.

mod invocation;
pub mod story;

pub use invocation::Invocation;

use ratchetd_core::conversation::{Content, Turn, Usage};
use ratchetd_core::harness::{EngineInput, Harness};
use ratchetd_core::run::{Fact, Run};
use ratchetd_core::text::join;
use serde::Serialize;
use serde_json::{Value, json};

/// A reported cost is capped, so that it cannot overflow a sum.
const MAX_COST_USD: f64 = 1e9;
/// How a Python traceback names a busy or unreachable model, with OpenAI's library, LangChain and CrewAI.
const BUSY_MODEL_ERRORS: [&str; 9] = [
    "openai.RateLimitError:",
    "openai.InternalServerError:",
    "openai.APIConnectionError:",
    "openai.APITimeoutError:",
    "langchain_openai.chat_models.base.OpenAIRateLimitError:",
    "langchain_openai.chat_models.base.OpenAIAPIError:",
    "langchain_openai.chat_models.base.OpenAIConnectionError:",
    "langchain_openai.chat_models.base.OpenAITimeoutError:",
    "ConnectionError: Failed to connect to OpenAI",
];

/// What an engine is told for one attempt.
#[derive(Serialize)]
pub struct Briefing<'a> {
    pub instructions: &'a str,
    pub task: String,
    pub earlier: &'a [Turn],
    pub attempt: usize,
    pub max_attempts: u32,
    pub previous_answer: Option<&'a str>,
    pub feedback: Option<&'a str>,
}

impl<'a> Briefing<'a> {
    pub fn of(run: &'a Run, harness: &'a Harness) -> Self {
        let feedback = run
            .entries
            .iter()
            .rev()
            .find_map(|entry| match &entry.fact {
                Fact::Told { text, .. } => Some(text.as_str()),
                _ => None,
            });
        Self {
            instructions: &harness.system,
            task: task_of(run, false),
            earlier: &run.context.earlier_turns,
            attempt: run.attempts.len() + 1,
            max_attempts: harness.max_attempts.get(),
            previous_answer: run.attempts.last().map(|attempt| attempt.answer.as_str()),
            feedback,
        }
    }

    /// Writes the text for the engine's standard input.
    pub fn written(&self, format: EngineInput) -> String {
        let prompt = self.prompt();
        match format {
            EngineInput::Prompt => {
                let text = format!("{}\n\n{prompt}", self.instructions);
                format!("{}\n", text.trim())
            }
            EngineInput::Json => {
                let mut input = json!(self);
                input["prompt"] = json!(prompt.trim_end());
                format!("{input}\n")
            }
        }
    }

    /// Joins everything but the instructions into one text.
    fn prompt(&self) -> String {
        let mut prompt = String::new();
        for Turn { request, reply } in self.earlier {
            prompt += &tagged("earlier_request", request);
            prompt += &tagged("earlier_answer", reply);
        }
        prompt += &format!("{}\n\n", self.task);
        if let Some(answer) = self.previous_answer {
            prompt += &tagged("your_last_answer", answer);
        }
        prompt + self.feedback.unwrap_or_default()
    }
}

/// Writes the request with all that came with it. `sends_images` says that images go with the text.
fn task_of(run: &Run, sends_images: bool) -> String {
    let follow_ups = run
        .context
        .follow_ups
        .iter()
        .map(|text| run.with_names(text));
    let mut task = join([run.task()].into_iter().chain(follow_ups), "\n\n");
    if let Some(discussion) = &run.context.discussion {
        task += &format!("\n\n{}", discussion.describe(false));
    }
    for attachment in &run.context.attachments {
        let name = &attachment.name;
        task += &match &attachment.content {
            Content::Text(text) => {
                format!("\n\n<attachment name={name:?}>\n{text}\n</attachment>")
            }
            Content::Image(_) if sends_images => format!("\n\nThe image {name:?} is attached."),
            Content::Image(_) | Content::Unreadable(_) => {
                format!("\n\nThe file {name:?} was attached, and cannot be passed on.")
            }
        };
    }
    task
}

fn tagged(tag: &str, text: &str) -> String {
    format!("<{tag}>\n{text}\n</{tag}>\n\n")
}

/// Reads an engine's answer, and its usage if it gave one.
///
/// The output may be a report in JSON, or have one on its last line. Any other output is itself the answer.
pub fn read(output: &str) -> (String, Option<Usage>) {
    let output = output.trim_start_matches('\u{feff}').trim();
    let last_line = output.lines().last().unwrap_or_default();
    match Report::parse(output).or_else(|| Report::parse(last_line)) {
        Some(Report { answer, usage }) => (answer.unwrap_or_else(|| output.to_owned()), usage),
        None => (output.to_owned(), None),
    }
}

/// Says whether `output` is Claude Code's report of a transient error, which is worth a retry.
pub fn is_transient_fault(output: &str) -> bool {
    let report: Value = serde_json::from_str(output).unwrap_or_default();
    matches!(report["api_error_status"].as_u64(), Some(429 | 500..600))
}

/// Returns the line of `stderr` that shows a busy model. Without the gateway, that is an adapter's only sign of one.
pub fn busy_model_error(stderr: &str) -> Option<&str> {
    let is_busy = |line: &&str| BUSY_MODEL_ERRORS.iter().any(|name| line.starts_with(name));
    stderr.lines().rfind(is_busy)
}

/// An engine's report in JSON, which has an answer, a usage or both.
struct Report {
    answer: Option<String>,
    usage: Option<Usage>,
}

impl Report {
    /// Accepts the documented format and Claude Code's. Any other JSON may be the answer itself.
    fn parse(text: &str) -> Option<Self> {
        let json: Value = serde_json::from_str(text).ok()?;
        let has_only_known_keys = json
            .as_object()?
            .keys()
            .all(|key| key == "answer" || key == "usage");
        let is_from_claude_code = json["type"] == "result";
        let answer_key = if is_from_claude_code {
            "result"
        } else if has_only_known_keys || json["usage"].is_object() {
            "answer"
        } else {
            return None;
        };
        let answer = json[answer_key]
            .as_str()
            .map(|answer| answer.trim().to_owned());
        let usage = parse_usage(&json);
        (answer.is_some() || usage.is_some()).then_some(Self { answer, usage })
    }
}

fn parse_usage(report: &Value) -> Option<Usage> {
    let tokens = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| report["usage"][name].as_u64())
            .unwrap_or(0)
    };
    let cost = report["usage"]["cost_usd"]
        .as_f64()
        .or(report["total_cost_usd"].as_f64());
    let cost_usd = match cost {
        Some(cost) if cost >= 0.0 => Some(cost.min(MAX_COST_USD)),
        // A negative cost would pay a budget back.
        Some(_) | None => None,
    };
    let usage = Usage {
        input: tokens(&["input_tokens", "prompt_tokens"]),
        cached_input: tokens(&["cached_input_tokens", "cache_read_input_tokens"]),
        cache_write: tokens(&["cache_write_tokens", "cache_creation_input_tokens"]),
        output: tokens(&["output_tokens", "completion_tokens"]),
        cost_usd,
        estimated: false,
    };
    (usage != Usage::default()).then_some(usage)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_report_is_parsed_and_other_json_is_an_answer() {
        let used = Usage {
            input: 5,
            cached_input: 3,
            cost_usd: Some(0.5),
            ..Usage::default()
        };
        for output in [
            "working\r\n{\"answer\":\"Done.\",\"usage\":{\"input_tokens\":5,\"cached_input_tokens\":3,\"cost_usd\":0.5}}\r\n",
            "{\n\"type\":\"result\",\"result\":\"Done.\",\"total_cost_usd\":0.5,\n\"usage\":{\"input_tokens\":5,\"cache_read_input_tokens\":3}}",
        ] {
            assert_eq!(read(output), ("Done.".to_owned(), Some(used)));
        }
        assert_eq!(
            read(r#"{"answer":"42","sources":[]}"#).0,
            r#"{"answer":"42","sources":[]}"#
        );
        assert_eq!(
            read(r#"{"type":"result","is_error":true,"total_cost_usd":7.5}"#)
                .1
                .unwrap()
                .cost_usd,
            Some(7.5)
        );
        assert_eq!(
            read(r#"{"result":"yes"}"#),
            (r#"{"result":"yes"}"#.to_owned(), None)
        );
        assert_eq!(
            read(r#"{"answer":"a","usage":{"cost_usd":-9,"input_tokens":-1}}"#),
            ("a".to_owned(), None)
        );
    }
}
