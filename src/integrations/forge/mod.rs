//! The rules that every forge shares. Nothing here knows a wire format or calls a service.
//!
//! A forge's own folder parses its webhooks into an [`Event`] and hands that to a [`Dispatcher`]. The dispatcher asks
//! [`requests`] what the event means for each agent, and stores the result.

pub mod checks;
mod closing;
mod command;
mod dispatch;
mod events;
#[cfg(test)]
mod fuzz;
mod interest;
pub mod marker;
mod merges;
mod requests;
mod triggers;

pub use closing::closed_issues;
pub use dispatch::Dispatcher;
pub use events::{Action, DiffHunk, Event, FailedCheck, Merge, UserEvent};
pub use interest::Interest;
pub use triggers::ForgeKind;
