use ratchetd_core::event::Verdict;
use ratchetd_core::run::Subject;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Context;
use crate::workspace::{Error, refuse};

/// Asks the people in the thread, and waits for their answer, which can take hours. Use it only for what you
/// cannot find out and must not guess.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskUser {
    /// In Markdown. It must make sense by itself.
    question: String,
}

impl AskUser {
    /// By now the run has asked it, and waited.
    pub(super) fn run(self, context: &Context<'_>) -> Result<String, Error> {
        match context
            .run
            .ruling(|subject| *subject == Subject::User)
            .filter(|_| !self.question.trim().is_empty())
        {
            Some(answer) if answer.verdict == Verdict::Expired => {
                refuse("nobody answered in time; do not guess at what matters")
            }
            Some(answer) => Ok(format!("It was {}", answer.story())),
            None => refuse("the question is empty"),
        }
    }
}
