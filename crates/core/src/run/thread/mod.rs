//! A thread's journal records, and the bookkeeping by which workers share the thread.

mod admission;
mod dead_letter;
mod effect;
mod grade_counts;
mod outline;
mod queue;
mod record;
mod signals;
mod standing;
mod state;

pub(super) use admission::Admission;
pub use dead_letter::{DeadItem, DeadLetter};
pub use effect::{Effect, Notes, Repeat};
pub use grade_counts::GradeCount;
pub use outline::{Outline, OutlineDetails};
pub use record::{OpenQuestion, Record};
pub use signals::SignalEffect;
pub use standing::Standing;
pub use state::{AwaitedAnswer, Claim, Head, RunRef};
