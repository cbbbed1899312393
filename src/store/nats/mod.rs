//! The NATS plumbing under the store: which streams exist, and how one is written and read safely.
//!
//! Nothing here knows what the messages mean. Start with [`JsonStream`].

mod format;
#[cfg(test)]
mod fuzz;
mod gaps;
mod high_water;
mod layout;
mod moving;
mod objects;
mod purge;
mod retry;
mod scan;
mod stream;

pub use format::{parse, serialize, serialize_as};
pub use layout::{JOURNAL_SHARDS, Streams};
pub use moving::Bundling;
pub use objects::OBJECT_STREAM;
pub use purge::Floor;
pub use retry::{retry_until, with_retry};
pub use scan::{Listed, Payloads};
pub use stream::{JsonStream, RawMessage, Stored};
