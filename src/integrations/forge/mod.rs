//! The rules that every forge shares. They reach a forge only through traits.
//!
//! A forge's own folder parses its webhooks into an [`Event`] and hands that to a [`Dispatcher`]. The dispatcher asks
//! [`addressees`] whom the event is for and [`requests`] what it means for each, and stores the result.
//!
//! Only [`rest`] knows a wire format: the part of GitHub's REST API that Gitea has too.

pub mod access;
mod addressees;
pub mod checks;
pub mod checks_tool;
mod closing;
mod command;
pub mod connection;
mod dispatch;
mod events;
#[cfg(test)]
mod fuzz;
pub mod intake;
mod interest;
pub mod marker;
mod merges;
pub mod needs;
pub mod ratings;
mod requests;
pub mod rest;
pub mod review_parts;
mod triggers;

pub use dispatch::Dispatcher;
pub use events::{Action, DiffHunk, Event, FailedCheck, Merge, UserEvent};
pub use interest::Interest;
pub use triggers::ForgeKind;
