//! Reads the reason that a server gives for the end of a reply.

use ratchetd_core::conversation::Finish;

use super::error::Failure;

/// A reason that is not known here does not show that the answer is whole, so it counts as broken off.
pub fn read(reason: &str) -> Result<Finish, Failure> {
    known(reason).ok_or_else(|| Failure::BrokenOff(reason.to_owned()))
}

fn known(reason: &str) -> Option<Finish> {
    // Gemini adds its own reason after a colon.
    let name = reason.split(':').next()?.trim().to_lowercase();
    match name.as_str() {
        // Some servers give no reason for a whole answer.
        "" | "null" | "stop" | "stop_sequence" | "end" | "end_turn" | "end_of_turn" | "eos"
        | "eos_token" | "complete" | "completed" | "normal" | "tool_calls" | "tool_call"
        | "tool_use" | "function_call" => Some(Finish::Complete),
        "length"
        | "model_length"
        | "max_tokens"
        | "max_output_tokens"
        | "model_context_window_exceeded"
        | "repetition" => Some(Finish::CutOff),
        "content_filter"
        | "content_filtered"
        | "refusal"
        | "safety"
        | "sensitive"
        | "recitation"
        | "prohibited_content"
        | "guardrail_intervened" => Some(Finish::Declined),
        "pause_turn" => Some(Finish::Paused),
        _ => None,
    }
}
