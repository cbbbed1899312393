//! What an outside program is told, and how what it prints is read. Both are public: see `docs/engines.md`.

use ratchetd_core::conversation::{Content, Turn, Usage};
use ratchetd_core::harness::{EngineInput, Harness};
use ratchetd_core::run::{Fact, Run};
use ratchetd_core::text::join;
use serde::Serialize;
use serde_json::{Value, json};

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
        let mut task = join([run.task()].iter().chain(&run.steers), "\n\n");
        for attachment in &run.attachments {
            let name = &attachment.name;
            task += &match &attachment.content {
                Content::Text(text) => {
                    format!("\n\n<attachment name={name:?}>\n{text}\n</attachment>")
                }
                Content::Image(_) | Content::Unreadable(_) => {
                    format!("\n\nThe file {name:?} was attached, and cannot be passed on.")
                }
            };
        }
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
            task,
            earlier: &run.earlier,
            attempt: run.attempts.len() + 1,
            max_attempts: harness.max_attempts.get(),
            previous_answer: run.attempts.last().map(|attempt| attempt.answer.as_str()),
            feedback,
        }
    }

    pub fn written(&self, form: EngineInput) -> String {
        let tagged = |tag: &str, text: &str| format!("<{tag}>\n{text}\n</{tag}>\n\n");
        let earlier = self.earlier.iter().map(|Turn { request, reply }| {
            tagged("earlier_request", request) + &tagged("earlier_answer", reply)
        });
        let prompt: String = earlier
            .chain([format!("{}\n\n", self.task)])
            .chain(
                self.previous_answer
                    .map(|answer| tagged("your_last_answer", answer)),
            )
            .chain(self.feedback.map(str::to_owned))
            .collect();
        match form {
            EngineInput::Prompt => {
                format!("{}\n", format!("{}\n\n{prompt}", self.instructions).trim())
            }
            EngineInput::Json => {
                let mut all = json!(self);
                all["prompt"] = json!(prompt.trim_end());
                format!("{all}\n")
            }
        }
    }
}

/// The answer, and the usage if it was given. Anything but a report in JSON, alone or on the last line, is the answer.
pub fn read(output: &str) -> (String, Option<Usage>) {
    let output = output.trim_start_matches('\u{feff}').trim();
    let report = |text: &str| {
        let report: Value = serde_json::from_str(text).ok()?;
        let is_ours = report
            .as_object()?
            .keys()
            .all(|key| key == "answer" || key == "usage")
            || report["usage"].is_object();
        // The second form is Claude Code's.
        let answer = match (is_ours, report["type"] == "result") {
            (_, true) => report["result"].as_str(),
            (true, false) => report["answer"].as_str(),
            (false, false) => return None,
        };
        let usage = usage(&report);
        (answer.is_some() || usage.is_some())
            .then(|| (answer.unwrap_or(output).trim().to_owned(), usage))
    };
    report(output)
        .or_else(|| report(output.lines().last()?))
        .unwrap_or_else(|| (output.to_owned(), None))
}

/// Whether it is Claude Code's report of a fault that will pass.
pub fn is_passing_fault(output: &str) -> bool {
    let report: Value = serde_json::from_str(output).unwrap_or_default();
    matches!(report["api_error_status"].as_u64(), Some(429 | 500..600))
}

fn usage(report: &Value) -> Option<Usage> {
    let tokens = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| report["usage"][name].as_u64())
            .unwrap_or(0)
    };
    let cost = report["usage"]["cost_usd"]
        .as_f64()
        .or(report["total_cost_usd"].as_f64());
    let usage = Usage {
        input: tokens(&["input_tokens", "prompt_tokens"]),
        cached_input: tokens(&["cached_input_tokens", "cache_read_input_tokens"]),
        cache_write: tokens(&["cache_write_tokens", "cache_creation_input_tokens"]),
        output: tokens(&["output_tokens", "completion_tokens"]),
        // It must not be able to pay a budget back, or to overflow a sum.
        cost_usd: cost.filter(|cost| *cost >= 0.0).map(|cost| cost.min(1e9)),
        estimated: false,
    };
    (usage != Usage::default()).then_some(usage)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_read_and_other_json_is_an_answer() {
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
