//! How much of its model's context a run may fill.

use super::{Fact, Run};
use crate::harness::Harness;

const LARGEST_RESULT: usize = 110_000;
const SMALLEST_RESULT: usize = 600;

impl Run {
    /// The tokens that a request may have, if that is known.
    pub fn context_limit(&self, harness: &Harness) -> Option<usize> {
        let stated = self.model(harness).and_then(|model| {
            let window = model.context_tokens?.get() as usize;
            Some(
                window
                    - model
                        .max_output_tokens
                        .map_or(window / 8, |most| (most.get() as usize).min(window / 2)),
            )
        });
        stated.into_iter().chain(self.context_tokens).min()
    }

    /// In bytes. One result gets about an eighth of the context, and all those of one reply a quarter.
    pub fn room_for_result(&self, harness: &Harness) -> usize {
        let Some(tokens) = self.context_limit(harness) else {
            return LARGEST_RESULT;
        };
        let this_turn = self
            .entries
            .iter()
            .rev()
            .take_while(|entry| !matches!(entry.fact, Fact::Replied(_)));
        let used: usize = this_turn
            .map(|entry| {
                if let Fact::ToolReturned { result, .. } = &entry.fact {
                    result.output.len()
                } else {
                    0
                }
            })
            .sum();
        tokens
            .saturating_sub(used)
            .min(tokens / 2)
            .clamp(SMALLEST_RESULT, LARGEST_RESULT)
    }

    /// The index of the first entry of the conversation that the model is in.
    pub fn conversation_start(&self) -> usize {
        self.compacted_at.or(self.fell_back_at).unwrap_or(0)
    }
}
