//! The NATS plumbing under the store: which streams exist, and how one is written and read safely.
//!
//! Nothing here knows what the messages mean. Start with [`JsonStream`].

mod format;
#[cfg(test)]
mod fuzz;
mod gaps;
mod high_water;
mod layout;
mod objects;
mod retry;
mod scan;
mod stream;

pub use format::parse;
pub use layout::{JOURNAL_SHARDS, Streams};
pub use objects::OBJECT_STREAM;
pub use retry::{retry_until, with_retry};
pub use scan::Payloads;
pub use stream::{JsonStream, RawMessage, Stored};
