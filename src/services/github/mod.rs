//! GitHub: webhooks coming in, and the REST API going out.

mod auth;
mod checks;
mod client;
mod command;
mod comments;
mod edits;
mod events;
mod failures;
mod graphql;
mod listing;
mod missed;
mod paging;
mod pulls;
mod pushes;
mod repositories;

pub use checks::{Check, State as CheckState};
pub use client::Client;
pub use command::task;
pub use comments::{is_marked, parts};
pub use events::{Comment, Event, verify};
pub use failures::Failure;
pub use listing::Interest;
pub use pulls::Proposal;
