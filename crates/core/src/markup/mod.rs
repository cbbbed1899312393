//! Separates a model's answer from the reasoning, tool calls and special tokens that its server left in the text.
//!
//! A server does that when it has no parser for the model's chat template. [`formats`] lists the markers, [`prose`]
//! decides whether an answer only talks about one, [`fences`] finds where code blocks end, and [`scan`] reads the text
//! from left to right.

mod calls;
mod fences;
mod formats;
mod literal;
mod prose;
mod scan;
#[cfg(test)]
pub(crate) mod tests;
mod xml;

use crate::conversation::{ToolCall, ToolSpec};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Separated {
    /// The text without reasoning, call markup or special tokens. Text that had none is unchanged.
    pub answer: String,
    /// The calls that were written as text. One that must not run has the words of its [`refusal`] as its arguments.
    pub calls: Vec<ToolCall>,
}

/// Returns what to tell the model, if `call` was written as text and is broken or may be only an example.
pub fn refusal(call: &ToolCall) -> Option<&'static str> {
    call.arguments
        .starts_with(calls::REFUSAL)
        .then_some(calls::REFUSAL)
}

/// Takes the markup out of `text`. `tools` gives XML parameters their types, and tells a bare call from other JSON.
pub fn separate(text: &str, tools: &[ToolSpec]) -> Separated {
    scan::Scanner::new(text, tools).run()
}
