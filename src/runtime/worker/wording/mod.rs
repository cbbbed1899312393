//! Everything that the daemon says in a thread.

mod ending;
mod engine;
mod questions;
mod review_replies;
mod status;

pub use ending::reply;
pub use questions::{
    NOTHING_TO_DECIDE, WITHDRAWN, decided, how_to_answer, not_counted, posted, question,
};
use ratchetd_core::text::excerpt;
pub use review_replies::review_replies;
pub use status::{
    LEFT_ALONE, NOTHING_TO_STOP, REPEAT_GIVEN_UP, delayed, last_progress, progress, status,
};

const MAX_INLINE_BYTES: usize = 600;

/// Makes someone else's words fit into our sentence: on one line, and unable to open an HTML comment.
fn inline(words: impl ToString) -> String {
    excerpt(&words.to_string(), MAX_INLINE_BYTES).replace("<!--", "<! --")
}
