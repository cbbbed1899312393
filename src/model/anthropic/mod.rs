//! Anthropic's Messages API.

mod reply;
mod request;
mod stream;

pub use reply::parse_reply;
pub use request::request_body;
pub use stream::{assemble, usage_in};

/// The version that other servers imitate, and that still takes a temperature.
pub const VERSION: &str = "2023-06-01";
