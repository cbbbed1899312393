//! OpenAI's Responses API. Nothing is stored with the vendor, so every output item is sent back as input.

mod reply;
mod request;

pub use reply::{assemble, parse_reply, usage_in};
pub use request::request_body;
