//! Slack: the Events API coming in, and the Web API going out.

mod client;
mod directory;
mod events;
mod files;
mod history;
mod inspect;
mod markup;
mod post;
mod socket;

pub use client::Client;
pub use directory::Identity;
pub use events::{Command, Delivery, Message, Press, verify};
pub use inspect::{Visibility, scopes};
pub use markup::{mentions, plain_text};
pub use post::parts;
pub use socket::{Frame, Socket};
