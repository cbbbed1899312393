//! The `ask_user` tool.

use ratchetd_core::event::Verdict;
use ratchetd_core::run::Subject;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// Asks the people in the thread, and waits for their answer, which can take hours. Use it only for what you
/// cannot find out and must not guess.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// In Markdown. It must make sense by itself.
    question: String,
}

impl Tool for tool::AskUser {
    type Arguments = Arguments;

    /// The run asks the question and waits before this is called, so this only reports the answer.
    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        match context.run.ruling(|subject| *subject == Subject::User) {
            Some(answer) if !arguments.question.trim().is_empty() => match answer.verdict {
                Verdict::Expired => refuse("nobody answered in time; do not guess at what matters"),
                Verdict::Approved | Verdict::Rejected | Verdict::Said => {
                    Ok(format!("It was {}", answer.describe()).into())
                }
            },
            _ => refuse("the question is empty"),
        }
    }
}
