//! GitHub: webhooks coming in, and the REST API going out.

mod auth;
mod client;
mod command;
mod comments;
mod events;

pub use client::Client;
pub use command::task;
pub use comments::{is_marked, parts};
pub use events::{Comment, verify};
