//! OpenAI's Chat Completions API, which many servers imitate.

mod reply;
mod request;
mod stream;

pub use reply::{parse_reply, usage_in};
pub use request::request_body;
pub use stream::assemble;
