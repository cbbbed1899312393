//! A thread's journal records, and the bookkeeping by which workers share the thread.

mod admission;
mod dead_letter;
mod effect;
mod outline;
mod queue;
mod record;
mod signals;
mod state;

pub(super) use admission::Admission;
pub use dead_letter::{DeadItem, DeadLetter};
pub use effect::{Effect, Notes, Repeat};
pub use outline::Outline;
pub use record::{OpenQuestion, Record};
pub use signals::SignalEffect;
pub use state::{AwaitedAnswer, Claim, Head, RunRef};
